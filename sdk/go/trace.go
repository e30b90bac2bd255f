package hutch

import (
	"context"
	"net/http"

	"hutch.dev/hutch/internal/traceparent"
)

type traceparentKey struct{}

// WithTraceparent makes the calls under ctx parts of a trace. The value is a W3C traceparent, and one that is not valid is ignored.
// Importing hutch.dev/hutch/sdk/go/otel does the same for a context's OpenTelemetry span, which then comes first.
func WithTraceparent(ctx context.Context, value string) context.Context {
	if parent := traceparent.Parse(value); parent.Valid() {
		return context.WithValue(ctx, traceparentKey{}, parent)
	}
	return ctx
}

func markTrace(req *http.Request) {
	parent := traceparent.Active(req.Context())
	if !parent.Valid() {
		parent, _ = req.Context().Value(traceparentKey{}).(traceparent.Parent)
	}
	if parent.Valid() {
		req.Header.Set(traceparent.Header, parent.String())
	}
}
