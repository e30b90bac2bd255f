package https

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"github.com/coder/websocket"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// appVariable makes the tests' own binary the app in a sandbox.
const appVariable = "HUTCH_TEST_APP"

const shoutProcedure = "/test.App/Shout"

type word = wrapperspb.StringValue

func serveApp() {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "by ", r.Header.Get("X-Forwarded-Proto")) })
	mux.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"echo"}}); err == nil {
			stream := websocket.NetConn(r.Context(), conn, websocket.MessageText)
			_, _ = io.Copy(stream, stream)
		}
	})
	mux.Handle(shoutProcedure, connect.NewBidiStreamHandler(shoutProcedure, func(_ context.Context, stream *connect.BidiStream[word, word]) error {
		for {
			got, err := stream.Receive()
			if err != nil {
				return connect.NewError(connect.CodeOutOfRange, nil) // It travels in the trailers.
			} else if err := stream.Send(&word{Value: strings.ToUpper(got.Value)}); err != nil {
				return err
			}
		}
	}))
	server := &http.Server{Addr: "127.0.0.1:3000", Handler: mux, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	panic(server.ListenAndServe())
}
