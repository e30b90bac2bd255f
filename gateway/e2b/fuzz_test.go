package e2b

import (
	"net/url"
	"testing"

	"hutch.dev/hutch/internal/fault"
)

func FuzzRequests(f *testing.F) {
	for _, seed := range []string{"\uFEFF{\"timeout\": 1, \"metadata\": {\"a\": \"b\"}}", `{"mcp": {}} {}`, "::ffff:10.0.0.0/104", "*.Example.com", "a=b%2520c&d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var body struct {
			Timeout  *int32
			Metadata map[string]string
		}
		_, filterErr := metadataFilter(text)
		for _, err := range []error{decode([]byte(text), &body), filterErr} {
			if err != nil && !fault.Is(err, fault.InvalidArgument) {
				t.Fatal(err)
			}
		}
		if filter, err := metadataFilter("k=" + url.QueryEscape(url.PathEscape(text))); err != nil || filter["k"] != text {
			t.Fatalf("a client's %q is read as %q, %v", text, filter, err)
		}
		if r, ok := parseRange(text); ok && (!r.IsValid() || r.Addr().Is4In6() || r != r.Masked()) {
			t.Fatalf("%q is the range %v", text, r)
		}
		if name, ok := parseDomain(text); ok {
			if again, ok := parseDomain(name); !ok || again != name {
				t.Fatalf("%q is %q, and that is %q", text, name, again)
			}
		}
	})
}
