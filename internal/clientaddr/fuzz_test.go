package clientaddr

import (
	"net/http"
	"testing"
)

func FuzzForwardedFor(f *testing.F) {
	f.Add("203.0.113.9, [2001:db8::1]:80,")
	f.Fuzz(func(t *testing.T, claimed string) {
		r := &http.Request{RemoteAddr: "192.0.2.1:5", Header: http.Header{"X-Forwarded-For": {claimed, claimed + ", 198.51.100.7"}}}
		if direct, proxied := Of(r, 0).String(), Of(r, 1).String(); direct != "192.0.2.1" || proxied != "198.51.100.7" || !Of(r, 2).IsValid() {
			t.Fatalf("a client that says %q is taken for %s, and behind a proxy for %s", claimed, direct, proxied)
		}
	})
}
