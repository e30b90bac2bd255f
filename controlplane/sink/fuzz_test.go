package sink

import (
	"net/url"
	"testing"

	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// The host that is judged and shown must be the one that is sent to.
func FuzzDestination(f *testing.F) {
	f.Add("HTTPS://Hooks.Example:8443/a?token=b")
	f.Add("https://a.example\\@b.example/")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse(Webhook, &hutchv1.SinkDestination{Url: text})
		if err != nil {
			if fault.From(err).Code == fault.Internal {
				t.Fatal(err)
			}
			return
		}
		sent, err := url.Parse(c.URL.Reveal())
		if host, port := c.Host(); err != nil || sent.Scheme != "https" || sent.User != nil || host != sent.Hostname() || port == 0 {
			t.Fatalf("%q is judged as %s:%d, and goes to %v, %v", text, host, port, sent, err)
		}
	})
}
