package preview

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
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

func TestARequestWhoseBodyIsNotReadEndsItsConnection(t *testing.T) {
	Parallel(t)
	open, guarded := expose(t, hutch.ExposeOptions{Share: "public"}), expose(t, hutch.ExposeOptions{})
	closed := Must(shared.Expose(t.Context(), 5001, hutch.ExposeOptions{Share: "public"}))
	const head = "POST /%s HTTP/1.1\r\nHost: %s\r\nContent-Length: 5\r\n\r\n"
	Equal(t, "one that is read ends it", nobody(t).send(fmt.Sprintf(head+"whole", "", host(open))).Close, false)
	var all sync.WaitGroup
	for status, request := range map[string]string{
		"401": fmt.Sprintf(head, "", host(guarded)), "502": fmt.Sprintf(head+"whole", "", host(closed)),
		"200": fmt.Sprintf(head+"a", "raw?answer=HTTP/1.0+200+OK%0D%0A%0D%0A", host(open)),
	} {
		all.Go(func() {
			conn := Must(net.Dial("tcp", nobody(t).replica))
			defer conn.Close()
			Must(io.WriteString(conn, request))
			_ = conn.SetReadDeadline(time.Now().Add(testhost.Slow(30 * time.Second)))
			got, err := io.ReadAll(conn)
			if !strings.HasPrefix(string(got), "HTTP/1.1 "+status) || !strings.Contains(string(got), "Connection: close") || errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("for %s: %v after %.300q", status, err, got)
			}
		})
	}
	all.Wait()
}

func TestAnUpgradeThatIsRefusedLeavesNoConnection(t *testing.T) {
	Parallel(t)
	p := expose(t, hutch.ExposeOptions{Share: "public"})
	established := fmt.Sprintf(`grep -c ':%04X [0-9A-F:]* 01' /proc/net/tcp || true`, p.Port)
	conn, _ := nobody(t).socket(p)
	Equal(t, "one that is taken is seen", Sh(t, shared, established) != "0", true)
	_ = conn.CloseNow()
	answer := url.QueryEscape("HTTP/1.1 101 x\r\nConnection: Upgrade\r\nUpgrade: other\r\n\r\n")
	Equal(t, "the status", nobody(t).open("POST", p.Url+"raw?stay&answer="+answer, nil).StatusCode, 502)
	Eventually(t, "the app's connection has ended", func() bool { return Sh(t, shared, established) == "0" })
}
