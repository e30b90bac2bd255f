package preview

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"hutch.dev/hutch/controlplane"
)

// An app must get none of a visitor's passes, however it reads what it is sent.
func FuzzVisitor(f *testing.F) {
	f.Add("a=b; __Host-hutch_preview_link=x;HUTCH_PREVIEW_person = y", "a=1&"+controlplane.LinkParameter+"=z&b")
	f.Fuzz(func(t *testing.T, cookies, query string) {
		v := &visit{door: &door{}, in: &http.Request{Header: http.Header{"Cookie": {cookies}}, URL: &url.URL{RawQuery: query}}}
		v.readPasses()
		for _, cookie := range (&http.Request{Header: http.Header{"Cookie": {strings.Join(v.cookies, "; ")}}}).Cookies() {
			if strings.HasPrefix(strings.TrimPrefix(cookie.Name, hostOnly), cookiePrefix) {
				t.Fatalf("the app gets %v", cookie)
			}
		}
		if left, _ := url.ParseQuery(v.query); v.inQuery && left.Has(controlplane.LinkParameter) || strings.Count(v.passes, " ") >= mostPasses {
			t.Fatalf("the app gets %q, and the passes are %q", v.query, v.passes)
		}
	})
}

func FuzzApp(f *testing.F) {
	f.Add("a=b; Path=/; dOmain =preview.example", "http://localhost:3000/a")
	f.Add("=__Host-hutch_preview_link=x", "//127.0.0.1:3000@evil.example")
	f.Fuzz(func(t *testing.T, setCookie, location string) {
		for _, line := range confineCookies([]string{setCookie}) {
			if cookie, err := http.ParseSetCookie(line); err == nil && (cookie.Domain != "" || strings.HasPrefix(strings.TrimPrefix(cookie.Name, hostOnly), cookiePrefix)) {
				t.Fatalf("the app sets %q", line)
			}
		}
		v := &visit{route: &controlplane.Route{Local: "localhost:3000", Origin: "https://app.preview.example"}}
		if public := v.publicLocation(location); public != location {
			if u, err := url.Parse(public); err == nil && u.Host != "app.preview.example" {
				t.Fatalf("%q leads to %q", location, public)
			}
		}
	})
}
