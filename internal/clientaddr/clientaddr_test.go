package clientaddr

import (
	"net/http"
	"testing"
)

func TestOnlyTrustedProxiesAreBelieved(t *testing.T) {
	const peer = "192.0.2.1"
	for _, c := range []struct {
		proxies int
		headers []string
		want    string
	}{
		{0, []string{"198.51.100.7"}, peer},
		{1, []string{"198.51.100.7"}, "198.51.100.7"},
		{1, []string{"203.0.113.9, 198.51.100.7"}, "198.51.100.7"},
		{1, []string{"203.0.113.9", "198.51.100.7:4000"}, "198.51.100.7"},
		{2, []string{"203.0.113.9,198.51.100.7 , 192.0.2.2"}, "198.51.100.7"},
		{2, []string{"198.51.100.7"}, peer},
		{1, nil, peer},
		{1, []string{"198.51.100.7, unknown"}, peer},
		{1, []string{"::ffff:198.51.100.7"}, "198.51.100.7"},
		{1, []string{"[2001:db8:1:2:3::4]:443"}, "2001:db8:1:2::/64"},
		{1, []string{"[2001:db8:1:2:5::6]"}, "2001:db8:1:2::/64"},
	} {
		r := &http.Request{RemoteAddr: peer + ":1234", Header: http.Header{"X-Forwarded-For": c.headers}}
		if got := Bucket(Of(r, c.proxies)); got != c.want {
			t.Errorf("%q behind %d proxies: %s, want %s", c.headers, c.proxies, got, c.want)
		}
	}
}
