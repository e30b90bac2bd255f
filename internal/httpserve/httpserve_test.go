package httpserve

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/net/http2"

	"hutch.dev/hutch/internal/limits"
)

// start serves handler with TLS and without, and returns both addresses and what trusts the first.
func start(t *testing.T, handler http.HandlerFunc) (secure, plain string, trust *tls.Config) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	certificates := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &donor.TLS.Certificates[0], nil } //nolint:unparam // The form that it takes.
	ctx, stop := context.WithCancel(context.Background())
	var servers sync.WaitGroup
	t.Cleanup(func() { stop(); servers.Wait() })
	first, second := must(net.Listen("tcp", "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
	servers.Go(func() { _ = ServeTLS(ctx, first, certificates, handler, slog.Default()) })
	servers.Go(func() { _ = Serve(ctx, second, handler, slog.Default()) })
	return first.Addr().String(), second.Addr().String(), &tls.Config{RootCAs: donor.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
}

func TestHandshakes(t *testing.T) {
	address, _, trust := start(t, nil)
	for name, c := range map[string]struct {
		change func(*tls.Config)
		want   tls.CurveID
	}{
		"a client of today":  {func(*tls.Config) {}, tls.X25519MLKEM768},
		"one without ML-KEM": {func(c *tls.Config) { c.CurvePreferences = []tls.CurveID{tls.X25519} }, tls.X25519},
		"one of TLS 1.2":     {func(c *tls.Config) { c.MaxVersion = tls.VersionTLS12 }, tls.X25519},
		"one of TLS 1.1":     {func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS11, tls.VersionTLS11 }, 0},
	} {
		config, got := trust.Clone(), tls.CurveID(0)
		c.change(config)
		if conn, err := tls.Dial("tcp", address, config); err == nil {
			got = conn.ConnectionState().CurveID
			conn.Close()
		}
		if got != c.want {
			t.Errorf("%s agreed on %v, want %v", name, got, c.want)
		}
	}
}

func TestHTTP2OffersLargeWindows(t *testing.T) {
	address, _, trust := start(t, nil)
	trust.NextProtos = []string{"h2", "http/1.1"}
	conn := must(tls.Dial("tcp", address, trust))
	defer conn.Close()
	must(0, conn.SetDeadline(time.Now().Add(time.Minute)))
	must(io.WriteString(conn, http2.ClientPreface))
	framer := http2.NewFramer(conn, conn)
	must(0, framer.WriteSettings())
	var stream, connection uint32
	for stream == 0 || connection == 0 {
		switch frame := must(framer.ReadFrame()).(type) {
		case *http2.SettingsFrame:
			if size, ok := frame.Value(http2.SettingInitialWindowSize); ok {
				stream = size
			}
		case *http2.WindowUpdateFrame:
			connection = 65535 + frame.Increment
		}
	}
	if stream != limits.StreamWindow || connection != limits.ConnectionWindow {
		t.Errorf("a stream may send %d bytes, and the connection %d", stream, connection)
	}
}

func TestTimeoutsSpareOpenStreams(t *testing.T) {
	defer func(header, idle time.Duration) { headerPatience, idlePatience = header, idle }(headerPatience, idlePatience)
	headerPatience, idlePatience = time.Second, time.Second
	secure, plain, trust := start(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			if conn, err := websocket.Accept(w, r, nil); err == nil {
				defer conn.CloseNow() //nolint:errcheck // The client has gone.
				stream := websocket.NetConn(r.Context(), conn, websocket.MessageText)
				_, _ = io.Copy(stream, stream)
			}
			return
		}
		_ = http.NewResponseController(w).EnableFullDuplex()
		fmt.Fprint(w, r.Proto)
		w.(http.Flusher).Flush()
		_, _ = io.Copy(w, r.Body)
	})
	client := func(set func(*http.Protocols, bool)) *http.Client {
		transport := &http.Transport{TLSClientConfig: trust.Clone(), Protocols: new(http.Protocols)}
		set(transport.Protocols, true)
		t.Cleanup(transport.CloseIdleConnections)
		return &http.Client{Transport: transport}
	}
	var finishes []func()
	for _, c := range []struct {
		url, proto string
		set        func(*http.Protocols, bool)
	}{
		{"https://" + secure, "HTTP/1.1", (*http.Protocols).SetHTTP1}, {"https://" + secure, "HTTP/2.0", (*http.Protocols).SetHTTP2},
		{"http://" + plain, "HTTP/1.1", (*http.Protocols).SetHTTP1}, {"http://" + plain, "HTTP/2.0", (*http.Protocols).SetUnencryptedHTTP2},
	} {
		body, send := io.Pipe()
		res := must(client(c.set).Post(c.url, "text/plain", body))
		finishes = append(finishes, func() {
			defer res.Body.Close()
			fmt.Fprint(send, " late")
			send.Close()
			if got, err := io.ReadAll(res.Body); string(got) != c.proto+" late" {
				t.Errorf("%s at %s gave %q, %v", c.proto, c.url, got, err)
			}
		})
	}
	socket, _, err := websocket.Dial(t.Context(), "wss://"+secure, &websocket.DialOptions{HTTPClient: client((*http.Protocols).SetHTTP1)})
	must(0, err)
	defer socket.CloseNow() //nolint:errcheck // The test is over.

	// Connections without a request are ended meanwhile, one after the other.
	for range 2 {
		silent := must(net.Dial("tcp", secure))
		must(0, silent.SetDeadline(time.Now().Add(time.Minute)))
		must(io.ReadAll(silent))
		silent.Close()
	}
	for _, finish := range finishes {
		finish()
	}
	must(0, socket.Write(t.Context(), websocket.MessageText, []byte("late")))
	if _, got, err := socket.Read(t.Context()); string(got) != "late" {
		t.Errorf("the WebSocket gave %q, %v", got, err)
	}
}

func TestRedirect(t *testing.T) {
	handler := Redirect(must(url.Parse("https://hutch.test")), must(url.Parse("https://preview.test:8443")))
	for from, want := range map[string]string{
		"hutch.test:80 /a%2Fb?c=d":     "https://hutch.test/a%2Fb?c=d",
		"App.Preview.test.:8080 /x":    "https://app.preview.test:8443/x",
		"elsewhere.test /x":            "https://hutch.test/x",
		"a.b.preview.test /":           "https://hutch.test/",
		"a.preview.test.other.test /":  "https://hutch.test/",
		"hutch.test //elsewhere.test/": "https://hutch.test//elsewhere.test/",
	} {
		host, path, _ := strings.Cut(from, " ")
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "http://"+host+path, nil))
		if got := w.Header().Get("Location"); w.Code != http.StatusPermanentRedirect || got != want {
			t.Errorf("%s: %d to %s, want %s", from, w.Code, got, want)
		}
	}
}

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}
