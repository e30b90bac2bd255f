package world

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/websocket"
)

// addAPI adds what every host has. Much of it hands the Authorization header back, as a careless server would.
func (w *World) addAPI(mux *http.ServeMux) {
	mux.HandleFunc("/", func(out http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(out, "%s %s%s", r.Method, r.Host, r.RequestURI)
	})
	mux.HandleFunc("/sum", func(out http.ResponseWriter, r *http.Request) {
		sum := sha256.New()
		_, _ = io.Copy(sum, r.Body)
		fmt.Fprintf(out, "%x", sum.Sum(nil))
	})
	mux.HandleFunc("/reflect", func(out http.ResponseWriter, r *http.Request) {
		given := r.Header.Get("Authorization")
		out.Header().Set("Link", "</"+given+">")
		out.WriteHeader(http.StatusEarlyHints)
		out.Header().Set("X-Given", given)
		out.Header().Set("Trailer", "X-Given-Late")
		var body io.Writer = out
		if coding := r.URL.Query().Get("coding"); coding != "" {
			out.Header().Set("Content-Encoding", coding)
			zip := gzip.NewWriter(out)
			defer zip.Close()
			body = zip
		}
		// In two pieces, each of which reaches the proxy alone.
		fmt.Fprint(body, "given ", given[:len(given)/2])
		out.(http.Flusher).Flush()
		time.Sleep(20 * time.Millisecond)
		fmt.Fprint(body, given[len(given)/2:], " encoded ", base64.StdEncoding.EncodeToString([]byte(given)), " end")
		out.Header().Set("X-Given-Late", given)
	})
	mux.HandleFunc("/broken", func(out http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(out, "half")
		out.(http.Flusher).Flush()
		time.Sleep(20 * time.Millisecond)
		panic(http.ErrAbortHandler)
	})
	// An event stream sends its second event only once /release has been called with the same id.
	var gates sync.Map
	gate := func(r *http.Request) chan struct{} {
		c, _ := gates.LoadOrStore(r.URL.Query().Get("id"), make(chan struct{}))
		return c.(chan struct{})
	}
	mux.HandleFunc("/release", func(_ http.ResponseWriter, r *http.Request) { close(gate(r)) })
	mux.HandleFunc("/events", func(out http.ResponseWriter, r *http.Request) {
		out.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(out, "data: first\n\n")
		out.(http.Flusher).Flush()
		select {
		case <-gate(r):
			fmt.Fprint(out, "data: second\n\n")
		case <-r.Context().Done():
		}
	})
	mux.Handle("/socket", websocket.Server{Handler: func(conn *websocket.Conn) {
		defer w.own(conn)()
		for text := conn.Request().Header.Get("Authorization"); websocket.Message.Send(conn, "got "+text) == nil && websocket.Message.Receive(conn, &text) == nil; {
			text = strings.ToUpper(text)
		}
	}})
}
