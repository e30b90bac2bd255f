// Package otel makes each call of the Go client a part of its context's OpenTelemetry span. It is apart so that other programs don't link that.
//
//	import _ "hutch.dev/hutch/sdk/go/otel"
package otel

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"hutch.dev/hutch/internal/traceparent"
)

func init() {
	traceparent.Active = func(ctx context.Context) traceparent.Parent {
		span := trace.SpanContextFromContext(ctx)
		return traceparent.Parent{Trace: span.TraceID(), Span: span.SpanID(), Flags: byte(span.TraceFlags())}
	}
}
