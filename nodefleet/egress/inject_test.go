package egress

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"hutch.dev/hutch/internal/netpolicy"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

func TestAHeaderIsSetWholeOrRemoved(t *testing.T) {
	lent := func(name, value, host string) *nodev1.Loan {
		return &nodev1.Loan{Name: name, Value: value, Injected: true, Hosts: []string{host}, Headers: []string{"X-Key"}}
	}
	for second, want := range map[*nodev1.Loan]string{
		lent("b", "two", "api.test"): "<one:two>", lent("b", "two", "other.test"): "", lent("b", "two", "api.test:8443"): "",
		lent("b", "two\nlines", "api.test"): "", lent("b", "", "api.test"): "", lent("another", "two", "api.test"): "",
		{Name: "b", Placeholder: "a variable's", Value: "two", Hosts: []string{"api.test"}, Headers: []string{"X-Key"}}: "",
	} {
		b := must(parseBundle(&nodev1.Bundle{
			Loans:      []*nodev1.Loan{lent("a", "one", "api.test"), second},
			Injections: []*nodev1.Injection{{Host: "api.test", Header: "x-key", Texts: []string{"<", ":", ">"}, Loans: []string{"a", "b"}}},
		}))
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("X-Key", "the sandbox's own")
		n := lend(b, netpolicy.Target{Name: "api.test", Port: 443}, true, r)
		if got := r.Header.Get("X-Key"); got != want {
			t.Errorf("with %v the header is %q, want %q", second, got, want)
		} else if want != "" && !slices.Equal(n.names(), []string{"a", "b"}) || want == "" && (len(n.used) > 0 || len(n.withheld) != 1) {
			t.Errorf("with %v it used %v and withheld %v", second, n.used, n.withheld)
		}
	}
}
