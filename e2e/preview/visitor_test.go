package preview

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"hutch.dev/hutch/e2e/app"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// visitor is a client for which every name leads to one replica.
type visitor struct {
	t       *testing.T
	replica string
	header  http.Header
	jar     http.CookieJar
	h2      bool
}

func nobody(t *testing.T) visitor {
	return visitor{t: t, replica: strings.TrimPrefix(dev.URL, "http://"), header: http.Header{}}
}

func holder(t *testing.T, token string) visitor {
	return nobody(t).with(hutch.PreviewTokenHeader, token)
}

// with adds headers, by names and values, as they are written.
func (v visitor) with(pairs ...string) visitor {
	v.header = v.header.Clone()
	for i := 0; i < len(pairs); i += 2 {
		v.header[pairs[i]] = append(v.header[pairs[i]], pairs[i+1])
	}
	return v
}

// browsing keeps cookies, and says what a browser says when it goes to a page.
func (v visitor) browsing(jar http.CookieJar) visitor {
	v.jar = cmp.Or(jar, http.CookieJar(Must(cookiejar.New(nil))))
	return v.with("Sec-Fetch-Mode", "navigate", "Sec-Fetch-Site", "none", "Sec-Fetch-Dest", "document")
}

// via comes through the second replica's proxy.
func (v visitor) via(forwardedFor string) visitor {
	if v.replica = secondReplica(); forwardedFor != "" {
		return v.with("X-Forwarded-For", forwardedFor)
	}
	return v
}

func (v visitor) client() *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", v.replica)
	}}
	transport.Protocols.SetHTTP1(!v.h2)
	transport.Protocols.SetUnencryptedHTTP2(v.h2)
	v.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Jar: v.jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func (v visitor) open(method, address string, body io.Reader) *http.Response {
	v.t.Helper()
	req := Must(http.NewRequestWithContext(v.t.Context(), method, address, body))
	req.Header = v.header.Clone()
	res, err := v.client().Do(req)
	OK(v.t, err)
	v.t.Cleanup(func() { res.Body.Close() })
	return res
}

type answer struct {
	*http.Response
	text string
}

func (v visitor) get(address string) answer {
	v.t.Helper()
	res := v.open(http.MethodGet, address, nil)
	return answer{res, Page(res, nil)}
}

// follow returns the answer that isn't a redirect.
func (v visitor) follow(address string) answer {
	v.t.Helper()
	a := v.get(address)
	if to, err := a.Location(); err == nil {
		return v.follow(to.String())
	}
	return a
}

// verdict is the status, and Hutch's code if the answer is its own.
func (a answer) verdict() string {
	return strings.TrimSpace(fmt.Sprint(a.StatusCode, " ", a.Header.Get("Hutch-Preview-Error")))
}

const (
	admitted, unknown, denied = "200", "401 visitor_unknown", "403 visitor_denied"
	expired, absent, busy     = "401 preview_link_expired", "404 preview_not_found", "429 preview_busy"
)

func (v visitor) gets(what, address, verdict string) answer {
	v.t.Helper()
	a := v.get(address)
	if a.verdict() != verdict {
		v.t.Errorf("%s: got %s, want %s: %.400s", what, a.verdict(), verdict, a.text)
	}
	return a
}

// soonGets allows for the second in which a change spreads.
func (v visitor) soonGets(what, address, verdict string) {
	v.t.Helper()
	Eventually(v.t, what+" gets "+verdict, func() bool { return v.get(address).verdict() == verdict })
}

func (v visitor) seen(address string) (seen app.Seen) {
	v.t.Helper()
	OK(v.t, json.Unmarshal([]byte(v.gets("a visit", address, admitted).text), &seen))
	return seen
}

func (v visitor) dial(p *hutch.Preview, protocols ...string) (*websocket.Conn, *http.Response, error) {
	return websocket.Dial(v.t.Context(), home(p)+"socket", &websocket.DialOptions{HTTPClient: v.client(), HTTPHeader: v.header, Subprotocols: protocols})
}

func (v visitor) socket(p *hutch.Preview, protocols ...string) (conn *websocket.Conn, seen app.Seen) {
	v.t.Helper()
	conn, _, err := v.dial(p, protocols...)
	OK(v.t, err)
	v.t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	_, first, err := conn.Read(v.t.Context())
	OK(v.t, err)
	return conn, Must(seen, json.Unmarshal(first, &seen))
}

func echoes(t *testing.T, conn *websocket.Conn, text string) {
	t.Helper()
	OK(t, conn.Write(t.Context(), websocket.MessageBinary, []byte(text)))
	_, got, err := conn.Read(t.Context())
	OK(t, err)
	Equal(t, "the echo is the same", string(got) == text, true)
}

// hold opens a WebSocket and streams of both versions of HTTP, and returns a function that waits for the end of them all.
func (v visitor) hold(p *hutch.Preview) (awaitEnd func()) {
	v.t.Helper()
	conn, _ := v.socket(p)
	streams := []io.Reader{websocket.NetConn(v.t.Context(), conn, websocket.MessageText)}
	for _, h2 := range []bool{false, true} {
		v := v
		v.h2 = h2
		res := v.open(http.MethodGet, home(p)+"events", nil)
		Equal(v.t, "the stream's status", res.StatusCode, 200)
		streams = append(streams, res.Body)
	}
	var ended [3]chan struct{}
	for i, stream := range streams {
		ended[i] = make(chan struct{})
		go func() {
			defer close(ended[i])
			_, _ = io.Copy(io.Discard, stream)
		}()
	}
	v.gets("meanwhile", home(p), admitted)
	for _, end := range ended {
		select {
		case <-end:
			v.t.Fatal("a connection has ended by itself")
		default:
		}
	}
	return func() {
		v.t.Helper()
		for i, end := range ended {
			select {
			case <-end:
			case <-time.After(testhost.Slow(20 * time.Second)):
				v.t.Fatalf("connection %d is still open", i)
			}
		}
	}
}

// send writes a request as it is, and returns the first answer.
func (v visitor) send(request string) answer {
	v.t.Helper()
	conn := Must(net.Dial("tcp", v.replica))
	defer conn.Close()
	Must(io.WriteString(conn, request))
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	OK(v.t, err)
	return answer{res, Page(res, nil)}
}

// home is a preview's address without a token.
func home(p *hutch.Preview) string {
	address, _, _ := strings.Cut(p.Url, "?")
	return address
}

func origin(p *hutch.Preview) string { return strings.TrimSuffix(home(p), "/") }

func host(p *hutch.Preview) string { return strings.TrimPrefix(origin(p), "http://") }
