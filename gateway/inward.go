package gateway

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync/atomic"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
)

// outerRequest is the one that calls of inward are made for.
type outerRequest struct {
	*http.Request
	idTaken atomic.Bool
	// joinable means that a repeat may join what this request has started.
	joinable bool
}

type outerKey struct{}

// withRequestID lets a tool's first step keep the id that its caller is told. The others need their own, which pair their records.
func withRequestID(ctx context.Context) (context.Context, string) {
	if outer, ok := ctx.Value(outerKey{}).(*outerRequest); ok && !outer.idTaken.Swap(true) {
		return ctx, controlplane.RequestID(ctx)
	}
	return controlplane.WithRequestID(ctx)
}

// inward carries a client's calls to the API within the process, with the outer request's credential and address. Answers stream.
type inward struct{ api http.Handler }

func (in inward) RoundTrip(r *http.Request) (*http.Response, error) {
	outer := r.Context().Value(outerKey{}).(*outerRequest)
	if err := outer.Context().Err(); err != nil && outer.joinable { // This is the client's kill of what it takes to be abandoned.
		return nil, err
	}
	// With the outer request's route, chi would take this one for a part of it.
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), chi.RouteCtxKey, nil))
	inner := r.Clone(ctx)
	inner.RemoteAddr, inner.ProtoMajor, inner.ProtoMinor = outer.RemoteAddr, 2, 0 // There is no connection to drain after a refusal.
	for _, name := range []string{"Authorization", "X-Forwarded-For", "User-Agent", RepeatHeader} {
		if values := outer.Header[name]; values != nil {
			inner.Header[name] = values
		}
	}
	if inner.Body == nil {
		inner.Body = http.NoBody
	}
	body, sink := io.Pipe()
	w := &piped{PipeWriter: sink, header: http.Header{}, head: make(chan *http.Response, 1)}
	context.AfterFunc(ctx, func() { sink.CloseWithError(ctx.Err()) })
	go func() {
		defer cancel()
		defer inner.Body.Close()
		defer w.finish(ctx)
		in.api.ServeHTTP(w, inner)
	}()
	res := <-w.head
	res.Request, res.Body = r, closing{body, cancel}
	return res, nil
}

type piped struct {
	*io.PipeWriter
	header http.Header
	head   chan *http.Response
	begun  bool
}

func (p *piped) Header() http.Header { return p.header }
func (p *piped) Flush()              { p.WriteHeader(http.StatusOK) }

func (p *piped) WriteHeader(status int) {
	if !p.begun {
		p.begun = true
		p.head <- &http.Response{StatusCode: status, Status: http.StatusText(status), ProtoMajor: 2, Header: p.header.Clone(), ContentLength: -1}
	}
}

func (p *piped) Write(data []byte) (int, error) {
	p.Flush()
	return p.PipeWriter.Write(data)
}

// finish does for a panic what a server would: it breaks the answer off, and spares the process.
func (p *piped) finish(ctx context.Context) {
	var err error
	if cause := recover(); cause != nil {
		if err = fmt.Errorf("the answer broke off: %w", io.ErrUnexpectedEOF); cause != http.ErrAbortHandler { //nolint:errorlint // As net/http compares it.
			slog.ErrorContext(ctx, "a tool's request panicked", "cause", cause, "stack", string(debug.Stack()))
		}
	}
	p.Flush()
	p.CloseWithError(err)
}

type closing struct {
	io.Reader
	cancel func()
}

func (c closing) Close() error {
	c.cancel()
	return nil
}
