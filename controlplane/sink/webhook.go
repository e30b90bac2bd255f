package sink

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/secret"
)

// encodeForWebhook makes a string of a line, which any JSON parser gives back byte for byte.
func encodeForWebhook(_ *Sink, it item) []byte {
	if it.stream == Audit {
		return marshal(string(it.text))
	}
	return it.text
}

// sendWebhook sends one CloudEvent, signed as Standard Webhooks says. Lines of the audit trail go together in one.
func (s *Sink) sendWebhook(ctx context.Context, m Message) (string, error) {
	body := m.join(",")
	if first, last := m.Range(); m.Content() == Audit {
		body = s.cloudEvent(m.id(), "audit.records", audit.Record{Seq: last, At: m.items[m.Len()-1].At}, "",
			map[string]any{"first_seq": first, "last_seq": last, "lines": json.RawMessage("[" + string(body) + "]")})
	}
	now, secrets := time.Now(), []secret.String{s.Credential}
	if now.Before(s.OldUntil) {
		secrets = append(secrets, s.OldCredential)
	}
	signatures := make([]string, len(secrets))
	for i, key := range secrets {
		signer, err := webhooks.NewWebhook(key.Reveal())
		if err == nil {
			signatures[i], err = signer.Sign(m.id(), now, body)
		}
		if err != nil {
			return "", &Failure{why: "its signing secret is damaged"}
		}
	}
	header := http.Header{"Content-Type": {"application/cloudevents+json; charset=utf-8"}}
	header.Set(webhooks.HeaderWebhookID, m.id())
	header.Set(webhooks.HeaderWebhookTimestamp, fmt.Sprint(now.Unix()))
	header.Set(webhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	return "", s.post(ctx, m, header, body, nil)
}
