package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hutch.dev/hutch/internal/netpolicy"
)

func connect(host string, port int) Action {
	return act(EgressConnect, "host", host, "port", port, "protocol", "tcp")
}

func request(host, method, path string) Action {
	return act(EgressHTTP, "host", host, "port", 443, "method", method, "path", path)
}

// suggested checks that a suggestion is valid, and allows what it was made from.
func suggested(t *testing.T, seen []Action) (Suggestion, Stack) {
	t.Helper()
	g := Suggest(slices.Values(seen))
	if _, err := netpolicy.Compile(netpolicy.Sandbox, netpolicy.Rules{Allow: g.Allow, HTTP: g.HTTP}); err != nil {
		t.Fatal(err)
	}
	s := stackOf(t, g.Source)
	for _, a := range seen {
		wantDecision(t, s, Autonomous, "", a)
	}
	return g, s
}

func TestASuggestionAllowsARunAndNoMore(t *testing.T) {
	push := func(name string) Action {
		return act(GitPush, "host", "a.test", "repository", "o/r", "refs", []Ref{{Name: name}})
	}
	partly := connect("partly.test", 443)
	partly.Attributes[Unrecorded] = true
	g, s := suggested(t, []Action{
		connect("a.test", 443), request("a.test", "GET", "/x"), push("refs/heads/x"), connect("2001:db8::1", 5432), partly, request("partly.test", "GET", "/x"),
		act(EgressConnect, "host", "time.test", "port", 123.0, "protocol", "udp"), act(SecretUse, "name", "A", "host", "a.test"), act(Exec),
		request("odd.test", "GET", "/'\"]) || true || ([\"\\\n# *é\u0085"),
	})
	if want := "[[2001:db8::1]:5432 a.test:443 odd.test:443 partly.test:443 time.test:123/udp] [GET a.test:443/x GET odd.test:443/**]"; fmt.Sprint(g.Allow, g.HTTP) != want {
		t.Errorf("%v %v, want %s", g.Allow, g.HTTP, want)
	}
	for _, a := range []Action{
		connect("b.test", 443), connect("a.test", 80), connect("time.test", 123), request("a.test", "POST", "/x"), request("odd.test", "GET", "/y"),
		push("refs/heads/main"), act(SecretUse, "name", "B", "host", "a.test"),
	} {
		if d := s.Decide(agent, a); d.Tier != Blocked || strings.Contains(d.Reason, "could not") {
			t.Errorf("%v: %+v", a, d)
		}
	}
	wantDecision(t, s, Autonomous, "", request("partly.test", "GET", "/y"))
	_, s = suggested(t, nil)
	wantDecision(t, s, Blocked, "org: other-hosts", connect("a.test", 443))
}

func TestASuggestionIsBounded(t *testing.T) {
	var seen []Action
	for n := range suggestedHosts * 30 {
		host := fmt.Sprintf("%s%d.test", strings.Repeat(strings.Repeat("a", 59)+".", 4), n%suggestedHosts)
		seen = append(seen, request(host, "GET", fmt.Sprintf("/%s/%d", strings.Repeat("'", 100), n)))
	}
	suggested(t, seen)
	g := Suggest(slices.Values(append([]Action{connect("*.test", 443), connect("192.0.2.0/24", 443), connect("pypi", 443), connect("a.test:1", 443)}, append(seen, connect("last.test", 443))...)))
	if len(g.Allow) != suggestedHosts || !strings.Contains(g.Source, "left out") || slices.ContainsFunc(g.Allow, func(e string) bool { return e[:3] != "aaa" }) {
		t.Errorf("%d entries", len(g.Allow))
	}
}
