// Package app is the server that previews are tested and measured against. A program that calls Main can be it, in a sandbox.
package app

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strconv"

	"connectrpc.com/connect"
	"github.com/coder/websocket"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Argument comes first, and the addresses to listen on follow.
const Argument = "serve-app"

// Procedure is a gRPC stream that answers each string with itself, and ends with a trailer.
const Procedure = "/test.Echo/Each"

// Seen is what the app has seen of a request. It answers with that wherever it has nothing else to do.
type Seen struct {
	Method, Proto, Host, URI, Local, Body string
	Header, Trailer                       http.Header
}

// Main returns unless the program has been started as the app.
func Main() {
	if len(os.Args) < 2 || os.Args[1] != Argument {
		return
	}
	server := &http.Server{Handler: routes(), Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	for _, address := range os.Args[2:] {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
		if err != nil {
			panic(err)
		}
		go server.Serve(listener) //nolint:errcheck // It ends with the sandbox.
	}
	if err := os.WriteFile("listening", nil, 0o600); err != nil {
		panic(err)
	}
	select {}
}

// Bytes returns the same bytes each time.
func Bytes(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

// Digest returns that of all that can be read.
func Digest(from io.Reader) string {
	sum := sha256.New()
	size, err := io.Copy(sum, from)
	return fmt.Sprintf("%d %x %v", size, sum.Sum(nil), err)
}

func seen(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body)
	text, _ := json.Marshal(Seen{r.Method, r.Proto, r.Host, r.RequestURI, fmt.Sprint(r.Context().Value(http.LocalAddrContextKey)), string(body), r.Header, r.Trailer})
	return text
}

func routes() http.Handler {
	ticks := make(chan struct{})
	own := map[string]http.HandlerFunc{
		"/hello": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "Hello from a sandbox.\n") },
		"/headers": func(w http.ResponseWriter, r *http.Request) {
			for name, values := range r.URL.Query() {
				w.Header()[name] = values
			}
		},
		// The answer is the parameter, byte for byte, and the connection ends with it.
		"/raw": func(w http.ResponseWriter, r *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, r.URL.Query().Get("answer"))
			if r.URL.Query().Has("stay") {
				_, _ = io.Copy(io.Discard, conn)
			}
			conn.Close()
		},
		"/up": func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, Digest(r.Body)) },
		"/down": func(w http.ResponseWriter, r *http.Request) {
			size, _ := strconv.ParseInt(r.FormValue("size"), 10, 64)
			w.Header().Set("Content-Length", fmt.Sprint(size))
			_, _ = io.Copy(w, Bytes(size))
		},
		"/both": func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			_ = control.EnableFullDuplex()
			for buf, err := make([]byte, 1024), control.Flush(); err == nil; _ = control.Flush() {
				var n int
				n, err = r.Body.Read(buf)
				_, _ = w.Write(buf[:n])
			}
		},
		"/tick": func(http.ResponseWriter, *http.Request) { ticks <- struct{}{} },
		"/events": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			next := map[bool]chan struct{}{true: ticks}[r.URL.Query().Has("ticks")]
			for i := 0; ; i++ {
				fmt.Fprintf(w, "data: %d\n\n", i)
				_ = http.NewResponseController(w).Flush()
				select {
				case <-next:
				case <-r.Context().Done():
					return
				}
			}
		},
		"/socket": echoMessages,
		Procedure: connect.NewBidiStreamHandler(Procedure, echoStrings).ServeHTTP,
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler := own[r.URL.Path]; handler != nil {
			handler(w, r)
		} else {
			_, _ = w.Write(seen(r))
		}
	})
}

// echoMessages first says what it has seen. Like most libraries, it refuses an Origin that isn't its Host.
func echoMessages(w http.ResponseWriter, r *http.Request) {
	kind, message := websocket.MessageText, seen(r)
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"second"}})
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // Nobody is left to tell.
	for conn.SetReadLimit(-1); err == nil && conn.Write(r.Context(), kind, message) == nil; {
		kind, message, err = conn.Read(r.Context())
	}
}

func echoStrings(_ context.Context, stream *connect.BidiStream[wrapperspb.StringValue, wrapperspb.StringValue]) error {
	for count := 0; ; count++ {
		message, err := stream.Receive()
		if err != nil {
			stream.ResponseTrailer().Set("Count", fmt.Sprint(count))
			return nil //nolint:nilerr // The client has finished.
		} else if message.Value == "fail" {
			return connect.NewError(connect.CodeAborted, io.ErrShortWrite)
		} else if err := stream.Send(message); err != nil {
			return err
		}
	}
}
