package sink

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"

	"hutch.dev/hutch/internal/audit"
)

// datadogMemory is an hour short of the age at which Datadog takes no log.
const datadogMemory = 17 * time.Hour

// encodeForDatadog puts a word before the text. Datadog takes a message that is all JSON apart, and then its bytes are lost.
func encodeForDatadog(s *Sink, it item) []byte {
	it.Details = nil
	return marshal(struct {
		Source  string       `json:"ddsource"`
		Service string       `json:"service"`
		Tags    string       `json:"ddtags"`
		Message string       `json:"message"`
		Record  audit.Record `json:"hutch"`
	}{"hutch", "hutch", "hutch_org:" + s.OrgID + ",hutch_stream:" + it.stream, it.stream + " " + string(it.text), it.Record})
}

// sendDatadog gives an old record no timestamp, so that it is filed under now and not dropped.
func (s *Sink) sendDatadog(ctx context.Context, m Message) (string, error) {
	logs := make([][]byte, m.Len())
	for i, it := range m.items {
		if logs[i] = it.encoded; time.Since(it.At) < datadogMemory {
			logs[i] = fmt.Appendf(nil, `{"timestamp":%d,%s`, it.At.UnixMilli(), it.encoded[1:])
		}
	}
	header := http.Header{"Content-Type": {"application/json"}}
	header.Set("DD-API-KEY", s.Credential.Reveal())
	return "", s.post(ctx, m, header, fmt.Appendf(nil, "[%s]", bytes.Join(logs, []byte(","))), nil)
}
