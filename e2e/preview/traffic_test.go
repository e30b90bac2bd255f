package preview

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"hutch.dev/hutch/e2e/app"
	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

// inBothVersions runs a test as a user of the shared sandbox.
func inBothVersions(t *testing.T, test func(*testing.T, visitor)) {
	for name, h2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			v := holder(t, dev.Key)
			v.h2 = h2
			test(t, v)
		})
	}
}

func TestARequestArrivesAsItWasSent(t *testing.T) {
	Parallel(t)
	p, kept, h2 := expose(t, hutch.ExposeOptions{}), expose(t, hutch.ExposeOptions{KeepHost: true}), expose(t, hutch.ExposeOptions{HTTP2: true})
	Equal(t, "the URL", p.Url, fmt.Sprintf("http://%d-%s.preview.localhost:%s/", p.Port, shared.ID, Must(url.Parse(dev.URL)).Port()))
	inBothVersions(t, func(t *testing.T, v visitor) {
		const uri = "/a%2Fb//c/../%C3%A9?x=1;y=%zz&x=2"
		seen := v.with("X-Own", "1", "X-Own", "2", "User-Agent", "").seen(origin(p) + uri)
		Equal(t, "the request", fmt.Sprint(seen.Proto, " ", seen.Host, seen.URI), fmt.Sprint("HTTP/1.1 localhost:", p.Port, uri))
		Equal(t, "its headers", fmt.Sprint(seen.Header), fmt.Sprintf("map[X-Forwarded-For:[127.0.0.1] X-Forwarded-Host:[%s] X-Forwarded-Proto:[http] X-Own:[1 2]]", host(p)))
		Equal(t, "a kept Host", v.seen(kept.Url).Host, host(kept))
		Equal(t, "with the setting http2", v.seen(h2.Url).Proto, "HTTP/2.0")
		for _, method := range []string{"POST", "DELETE", "PROPFIND"} {
			Contains(t, Page(v.open(method, p.Url, strings.NewReader("sent")), nil), `"Method":"`+method, `"Body":"sent"`)
		}
		Contains(t, Page(v.open("POST", p.Url, nil), nil), `"Content-Length":["0"]`)
		Equal(t, "the length for HEAD", v.open("HEAD", p.Url+"down?size=7", nil).ContentLength, 7)
	})
	six := Must(shared.Expose(t.Context(), sixPort, hutch.ExposeOptions{}))
	Equal(t, "a server on ::1 alone", holder(t, dev.Key).seen(six.Url).Local, fmt.Sprint("[::1]:", sixPort))
}

func TestAnAnswerArrivesAsItWasSent(t *testing.T) {
	Parallel(t)
	p := expose(t, hutch.ExposeOptions{Share: "public"})
	// They take different ways to the app.
	for _, method := range []string{"GET", "OPTIONS"} {
		t.Run(method, func(t *testing.T) { testAnswers(t, p, method) })
	}
}

func testAnswers(t *testing.T, p *hutch.Preview, method string) {
	inBothVersions(t, func(t *testing.T, v visitor) {
		raw := func(text, more string) (string, error) {
			res, err := v.client().Do(Must(http.NewRequest(method, p.Url+"raw?answer="+url.QueryEscape(strings.ReplaceAll(text, "\n", "\r\n"))+more, nil)))
			if err != nil {
				return "", err
			}
			defer res.Body.Close()
			body, err := io.ReadAll(res.Body)
			res.Header.Del("Date")
			res.Header.Del("Content-Length")
			return fmt.Sprint(res.StatusCode, res.Header, string(body), res.Trailer), err
		}
		for sent, want := range map[string]string{
			"HTTP/1.0 200 OK\n\n<html>until the end":                                              "200 map[]<html>until the endmap[]",
			"HTTP/1.1 418 x\nContent-Length: 2\nConnection: x-hop\nX-Hop: 1\nKeep-Alive: 1\n\nok": "418 map[]okmap[]",
			"HTTP/1.1 103 Early Hints\nLink: </a>\n\nHTTP/1.1 204 No Content\nA: b\n\n":           "204 map[A:[b]]map[]",
			"HTTP/1.1 304 Not Modified\nEtag: x\nContent-Length: 9\n\n":                           "304 map[Etag:[x]]map[]",
			"HTTP/1.1 200 OK\nTransfer-Encoding: chunked\nTrailer: Sum\n\n2\nok\n0\nSum: 1\n\n":   "200 map[]okmap[Sum:[1]]",
		} {
			got, err := raw(sent, "")
			Equal(t, sent, fmt.Sprint(got, err), want+"<nil>")
		}
		for _, broken := range []string{"", "SSH-2.0\n", "HTTP/1.1 200 OK\nContent-Length: 1\nContent-Length: 2\n\nab", "HTTP/1.1 101 x\nUpgrade: h2c\nConnection: upgrade\n\n", "HTTP/1.1 099 x\n\n",
			"HTTP/1.1 101 x\n\n"} {
			Contains(t, fmt.Sprint(raw(broken, "")), "502", "app_failed")
		}
		for _, cut := range []string{"HTTP/1.1 200 OK\nContent-Length: 9\n\nshort", "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n2\nok\n"} {
			if got, err := raw(cut, ""); err == nil && !strings.HasPrefix(got, "502") {
				t.Errorf("an answer that was cut short passed for whole: %s", got)
			}
		}
		// An answer that nobody asked for must not go to the next visitor.
		Contains(t, fmt.Sprint(raw("HTTP/1.1 200 OK\nContent-Length: 1\n\naHTTP/1.1 200 OK\nContent-Length: 6\n\nforged", "&stay")), "]amap")
		Equal(t, "the next answer", Page(v.open(method, p.Url+"hello", nil), nil), "Hello from a sandbox.\n")
	})
}

func TestLargeBodiesGoBothWays(t *testing.T) {
	const size = 48 << 20
	p, want := expose(t, hutch.ExposeOptions{}), app.Digest(app.Bytes(size))
	inBothVersions(t, func(t *testing.T, v visitor) {
		Equal(t, "up", Page(v.with("Expect", "100-continue").open("PUT", p.Url+"up", app.Bytes(size)), nil), want)
		Equal(t, "down", app.Digest(v.open("GET", fmt.Sprint(p.Url, "down?size=", size), nil).Body), want)
	})
}

func TestNothingIsHeldBack(t *testing.T) {
	Parallel(t)
	p := expose(t, hutch.ExposeOptions{})
	inBothVersions(t, func(t *testing.T, v visitor) {
		// Each piece is sent only once the one before has arrived.
		from, to := io.Pipe()
		defer to.Close()
		go io.WriteString(to, "0\n") //nolint:errcheck // Its echo is checked.
		both := bufio.NewReader(v.open("POST", p.Url+"both", from).Body)
		for i := range 3 {
			Equal(t, "an echo during the upload", Must(both.ReadString('\n')), fmt.Sprintln(i))
			Must(fmt.Fprintln(to, i+1))
		}
	})
	v := holder(t, dev.Key)
	events := bufio.NewReader(v.open("GET", p.Url+"events?ticks", nil).Body)
	for i := range 3 {
		Equal(t, "an event", Must(events.ReadString('\n'))+Must(events.ReadString('\n')), fmt.Sprintf("data: %d\n\n", i))
		v.get(p.Url + "tick")
	}
}

func TestGRPC(t *testing.T) {
	Parallel(t)
	p, v := expose(t, hutch.ExposeOptions{}), nobody(t)
	v.h2 = true
	call := func(token string) *connect.BidiStreamForClient[wrapperspb.StringValue, wrapperspb.StringValue] {
		stream := connect.NewClient[wrapperspb.StringValue, wrapperspb.StringValue](v.client(), origin(p)+app.Procedure, connect.WithGRPC()).CallBidiStream(t.Context())
		stream.RequestHeader().Set(hutch.PreviewTokenHeader, token)
		t.Cleanup(func() { _, _ = stream.CloseRequest(), stream.CloseResponse() })
		return stream
	}
	stream := call(dev.Key)
	for _, text := range []string{"one", strings.Repeat("two", 100_000)} {
		OK(t, stream.Send(wrapperspb.String(text)))
		Equal(t, "the answer is the same", Must(stream.Receive()).Value == text, true)
	}
	OK(t, stream.CloseRequest())
	Equal(t, "the end", errors.Is(Err(stream.Receive()), io.EOF), true)
	Equal(t, "the trailer", stream.ResponseTrailer().Get("Count"), "2")
	for token, want := range map[string]connect.Code{dev.Key: connect.CodeAborted, "": connect.CodeUnauthenticated} {
		stream := call(token)
		_ = stream.Send(wrapperspb.String("fail"))
		Equal(t, "the code", connect.CodeOf(Err(stream.Receive())), want)
	}
}

func TestWebSockets(t *testing.T) {
	Parallel(t)
	for _, keep := range []bool{false, true} {
		p := expose(t, hutch.ExposeOptions{KeepHost: keep})
		v := holder(t, dev.Key).with("Origin", origin(p))
		conn, seen := v.socket(p, "first", "second")
		Equal(t, "the subprotocol", conn.Subprotocol(), "second")
		Equal(t, "Host", seen.Host, v.seen(p.Url).Host)
		Equal(t, "the token", seen.Header.Get(hutch.PreviewTokenHeader), "")
		echoes(t, conn, strings.Repeat("x", 1<<20))
		_, refusal, _ := nobody(t).dial(p)
		Equal(t, "without a token", refusal.StatusCode, http.StatusUnauthorized)
	}
}

// The longest timeout on the way is two minutes.
func TestConnectionsMayBeIdleForMinutes(t *testing.T) {
	Slow(t)
	t.Parallel()
	sb := serving(t, dev.Client, hutch.Options{Idle: time.Minute})
	p, v := Must(sb.Expose(t.Context(), firstPort, hutch.ExposeOptions{})), holder(t, dev.Key)
	conn, _ := v.socket(p)
	events := bufio.NewReader(v.open("GET", p.Url+"events?ticks", nil).Body)
	Must(events.Discard(len("data: 0\n\n")))
	time.Sleep(200 * time.Second)
	echoes(t, conn, "still here")
	v.get(p.Url + "tick")
	Equal(t, "the next event", Must(events.ReadString('\n')), "data: 1\n")
}

func TestTheTargetComesFromTheRouteAlone(t *testing.T) {
	Parallel(t)
	p, closed, v := expose(t, hutch.ExposeOptions{Share: "public"}), expose(t, hutch.ExposeOptions{}), nobody(t)
	own, other := fmt.Sprintf(`"Local":"127.0.0.1:%d"`, p.Port), fmt.Sprint("127.0.0.1:", closed.Port)
	name, _, _ := strings.Cut(host(p), ":")
	for _, head := range []string{
		fmt.Sprintf("GET / HTTP/1.1\r\nHost: %s.:%d", strings.ToUpper(name), closed.Port),
		"GET //" + other + "/ HTTP/1.1\r\nHost: " + name,
		"GET http://" + name + "/ HTTP/1.1\r\nHost: " + host(closed),
		"GET / HTTP/1.1\r\nHost: " + name + "\r\nX-Forwarded-Host: " + host(closed) + "\r\nForwarded: host=" + other,
	} {
		Contains(t, v.send(head+"\r\n\r\n").text, own)
	}
	Equal(t, "the other's address in the first line", v.send("GET "+closed.Url+" HTTP/1.1\r\nHost: "+name+"\r\n\r\n").verdict(), unknown)
	Equal(t, "CONNECT", v.send("CONNECT "+host(p)+" HTTP/1.1\r\nHost: "+name+"\r\n\r\n").verdict(), "400 invalid_argument")
	// After it, requests would pass unread.
	Equal(t, "an upgrade to h2c", v.with("Connection", "Upgrade", "Upgrade", "h2c").seen(p.Url).Header.Get("Upgrade"), "")
	// The API and the console are not on previews' hosts.
	Equal(t, "the console's path", v.seen(p.Url+"signin").URI, "/signin")
	v.gets("the domain itself", strings.Replace(p.Url, p.Label+".", "", 1)+"signin", absent)
}
