package preview

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coder/websocket"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

// The second replica allows a visitor 2 open requests, and one a second after a burst of 10.
func TestVisitorsAndSandboxesAreBounded(t *testing.T) {
	_, sb := newOwner(t)
	p, beside := Must(sb.Expose(t.Context(), firstPort, hutch.ExposeOptions{Share: "public"})), expose(t, hutch.ExposeOptions{Share: "public"})
	from := func(n int) visitor { return nobody(t).via(fmt.Sprint("198.51.100.", n)) }
	var open []*websocket.Conn
	for n := range 4 {
		from(n).soonGets("another visitor", p.Url, admitted)
		for range 2 {
			Eventually(t, "a socket opens", func() bool {
				conn, _, err := from(n).dial(p)
				if err == nil {
					open = append(open, conn)
				}
				return err == nil
			})
		}
		Contains(t, from(n).gets("a visitor's third", p.Url, busy).text, "you have too many requests open")
	}
	Contains(t, from(4).gets("the sandbox's ninth", p.Url, busy).text, "visitors have too many")
	from(0).gets("at another sandbox", beside.Url, admitted)
	for _, conn := range open {
		_ = conn.CloseNow()
	}
	from(0).soonGets("once they have closed", p.Url, admitted)

	until := func(text string, request func(i int) answer) {
		t.Helper()
		for i := range 5000 {
			if a := request(i); strings.Contains(a.text, text) {
				Equal(t, "the refusal", a.verdict()+a.Header.Get("Retry-After"), busy+"1")
				return
			}
		}
		t.Fatalf("no answer said %q", text)
	}
	until("you have sent requests too quickly", func(int) answer { return from(5).get(p.Url) })
	from(6).soonGets("a slower visitor", p.Url, admitted)
	until("visitors have sent requests too quickly", func(i int) answer { return from(10 + i%200).get(p.Url) })
	until("too many addresses", func(i int) answer { return from(7).get(strings.Replace(p.Url, p.Label, fmt.Sprint("guess", i), 1)) })
	from(8).gets("for another visitor", beside.Url, admitted)
	from(7).gets("a label that is in use", beside.Url, admitted)
}
