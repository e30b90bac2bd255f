package fleet

import (
	"io"
	"net/http"
	"strings"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/httpserve"
	"hutch.dev/hutch/internal/observe"
	"hutch.dev/hutch/internal/reqctx"
	"hutch.dev/hutch/internal/traceparent"
	"hutch.dev/hutch/internal/tracing"
)

// traced tells a node which request a call is for, and makes the call a span. It sets the headers in place, as the requests are this package's own.
type traced struct{ *Node }

func (t traced) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	if id := reqctx.ID(ctx); id != "" {
		req.Header[reqctx.IDHeader] = []string{id}
	}
	if httpserve.InStream(ctx) {
		req.Header.Set(httpserve.StreamHeader, "1")
	}
	var span *tracing.Span
	if tracing.Current(ctx) != nil {
		_, span = tracing.Call(ctx, "node "+callName(req.URL.Path))
		span.Set("hutch.node", t.Name)
	}
	parent := span.Parent()
	if r := reqctx.Of(ctx); r != nil && span == nil {
		// For the node's log. Whether it records is not the caller's to say.
		parent = r.Trace()
		parent.Flags = 0
	}
	if parent.Valid() {
		req.Header.Set(traceparent.Header, parent.String())
	}
	res, err := t.transport.RoundTrip(req)
	if err != nil {
		span.EndWith(fault.NodeUnavailable)
	} else if span != nil {
		span.SetNumber("http.response.status_code", res.StatusCode)
		res.Body = spanBody{res.Body, span}
	}
	return res, err
}

// callName returns a procedure's, or the first part of any other path, as the rest has ids.
func callName(path string) string {
	first, rest, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	if strings.Contains(first, ".") {
		return rest
	}
	return first
}

type spanBody struct {
	io.ReadCloser
	span *tracing.Span
}

func (b spanBody) Close() error {
	b.span.End(nil)
	return b.ReadCloser.Close()
}

// receive is guestproto.Receive. In a call that is traced, it also makes a span of what the agent says of its command.
func receive(res *http.Response, op guestproto.Op, sent time.Time, h guestproto.Handlers) error {
	body, ok := res.Body.(spanBody)
	if !ok {
		return guestproto.Receive(res.Body, h)
	}
	body.span.Set("hutch.agent.op", string(op))
	var command tracing.Command
	next := h.Reply
	h.Reply = func(reply *guestproto.Reply) error {
		if reply.Process != nil && op != guestproto.OpProcesses {
			command.Started = reply.Process.StartedAt
		}
		if exit := reply.Exit; exit != nil {
			command.Ended, command.Exited, command.ExitCode = exit.EndedAt, true, int(exit.Code)
		}
		if next == nil {
			return nil
		}
		return next(reply)
	}
	err := guestproto.Receive(res.Body, h)
	if command.Started != 0 {
		body.span.ReportCommand(traceparent.Parse(res.Header.Get(observe.SpanHeader)), sent, command)
	}
	return err
}
