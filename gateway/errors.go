package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/reqctx"
	"hutch.dev/hutch/internal/rpcerr"
)

// public returns what the caller may know of err, and logs the rest.
func (g *gateway) public(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	e, id := fault.From(err), controlplane.RequestID(ctx)
	if errors.Is(ctx.Err(), context.Canceled) {
		e = fault.New(fault.Canceled, "the call was cut short")
	} else if e.Code.Describe().Retryable() {
		g.log.ErrorContext(ctx, e.Message, "code", e.Code, "error", e.Unwrap())
	}
	reqctx.Fail(ctx, e.Code)
	return rpcerr.Encode(e, id)
}

// linger is how long the rest of a refused request is read. Closing on unread data resets
// the connection, and the reset can overtake the refusal.
const linger = 2 * time.Second

// refuse answers with err in the protocol that the request speaks, or as Connect's JSON.
func (g *gateway) refuse(w http.ResponseWriter, r *http.Request, err error) {
	if r.ContentLength == 0 || r.ProtoMajor > 1 {
		_ = g.errors.Write(w, r, g.public(r.Context(), err))
		return
	}
	// With its length, the answer is whole for the client before the rest of the request has been read.
	answer := &buffered{ResponseWriter: w, status: http.StatusOK}
	_ = g.errors.Write(answer, r, g.public(r.Context(), err))
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	w.Header().Set("Connection", "close")
	w.Header().Set("Content-Length", strconv.Itoa(answer.body.Len()))
	w.WriteHeader(answer.status)
	_, _ = answer.body.WriteTo(w)
	_ = control.Flush()
	_ = control.SetReadDeadline(time.Now().Add(linger))
	_, _ = io.Copy(io.Discard, r.Body)
}

type buffered struct {
	http.ResponseWriter
	status int
	body   bytes.Buffer
}

func (b *buffered) WriteHeader(status int)      { b.status = status }
func (b *buffered) Write(p []byte) (int, error) { return b.body.Write(p) }
