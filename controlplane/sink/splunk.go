package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
)

// encodeForSplunk makes the event a string, which Splunk keeps as it is in _raw. An object would be written anew.
func encodeForSplunk(s *Sink, it item) []byte {
	return marshal(struct {
		Time       json.Number `json:"time"`
		Source     string      `json:"source"`
		SourceType string      `json:"sourcetype"`
		Index      string      `json:"index,omitempty"`
		Event      string      `json:"event"`
	}{json.Number(fmt.Sprintf("%d.%03d", it.At.Unix(), it.At.Nanosecond()/1e6)), "hutch:" + s.OrgID, "hutch:" + it.stream, s.Index, string(it.text)})
}

// splunkErrors explain the collector's own codes.
var splunkErrors = map[int]string{
	1: "the token is disabled", 4: "the token is not valid", 7: "the token may not write to the index", 9: "the server is busy",
	10: "the token has indexer acknowledgment, which must be off",
}

func (s *Sink) sendSplunk(ctx context.Context, m Message) (string, error) {
	header := http.Header{"Content-Type": {"application/json"}, "Authorization": {"Splunk " + s.Credential.Reveal()}}
	return "", s.post(ctx, m, header, m.join("\n"), func(answer []byte) string {
		var reply struct{ Code *int }
		// Splunk's web port answers 200 too, with a page.
		if json.Unmarshal(answer, &reply) != nil || reply.Code == nil {
			return "the answer is not an HTTP Event Collector's"
		} else if *reply.Code != 0 {
			return cmp.Or(splunkErrors[*reply.Code], fmt.Sprint("the collector's code is ", *reply.Code))
		}
		return ""
	})
}
