// Package tracing records requests as OpenTelemetry spans. Outside a request that is being recorded, nothing in it does any work.
//
// A span has names, ids, codes and numbers, and never an error's message or other text that a caller chose.
package tracing

import (
	"context"
	"crypto/x509"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/metrics"
	"hutch.dev/hutch/internal/traceparent"
)

// The services that spans are of.
const (
	Replica = "hutch-replica"
	Node    = "hutch-node"
	Guest   = "hutch-guest"
)

const (
	// SpansPerRequest bounds those of one request at one server, however long it lasts.
	SpansPerRequest = 128
	// queued is how many spans wait for the collector before more are dropped.
	queued = 8192
)

// Config configures a Tracer.
type Config struct {
	// Endpoint is what ParseEndpoint returned.
	Endpoint string
	Headers  http.Header
	Roots    *x509.CertPool
	// Sample is the share of requests that a replica records, and Rate how many it does in a second at most.
	Sample  float64
	Rate    int
	Version string
	Log     *slog.Logger
}

// Tracer sends spans to a collector. A nil one records nothing.
type Tracer struct {
	sample   float64
	limit    *rate.Limiter
	batches  sdk.SpanProcessor
	services map[string]trace.Tracer
}

// New returns a Tracer, which must be closed.
func New(config Config) *Tracer {
	t := &Tracer{sample: config.Sample, limit: rate.NewLimiter(rate.Limit(config.Rate), config.Rate), services: map[string]trace.Tracer{}}
	t.batches = sdk.NewBatchSpanProcessor(otlptrace.NewUnstarted(newCollector(config)), sdk.WithMaxQueueSize(queued), sdk.WithBatchTimeout(time.Second))
	host, _ := os.Hostname()
	for _, name := range []string{Replica, Node, Guest} {
		about := []attribute.KeyValue{attribute.String("service.name", name)}
		if name != Guest {
			about = append(about, attribute.String("service.version", config.Version), attribute.String("host.name", host))
		}
		t.services[name] = sdk.NewTracerProvider(sdk.WithSampler(sdk.AlwaysSample()), sdk.WithSpanProcessor(t.batches),
			sdk.WithResource(resource.NewSchemaless(about...))).Tracer("hutch.dev/hutch")
	}
	return t
}

// Close sends the last spans, if the collector takes them soon.
func (t *Tracer) Close() {
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	_ = t.batches.Shutdown(ctx)
}

// records goes by the replica's own dice, as a tenant chooses both the trace's id and its flags. A node does as the replica has.
func (t *Tracer) records(service string, caller traceparent.Parent) bool {
	if service == Node {
		return caller.Valid() && caller.Flags&traceparent.Sampled != 0
	}
	return rand.Float64() < t.sample && t.limit.Allow() //nolint:gosec // The generator is seeded by the system, and shows nobody its output.
}

// Span is an operation that is being recorded. All its methods take nil.
type Span struct {
	span trace.Span
	of   *recording
}

// recording is one request's.
type recording struct {
	*Tracer
	service string
	spans   atomic.Int32
}

type spanKey struct{}

// Begin starts the span of a request that a server has taken, if it is to be recorded.
func (t *Tracer) Begin(ctx context.Context, service string, caller traceparent.Parent, at time.Time) (context.Context, *Span) {
	if t == nil || !t.records(service, caller) {
		return ctx, nil
	}
	r := &recording{Tracer: t, service: service}
	s := r.start(service, caller, "request", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(at))
	return context.WithValue(ctx, spanKey{}, s), s
}

func (r *recording) start(service string, parent traceparent.Parent, name string, options ...trace.SpanStartOption) *Span {
	if r.spans.Load() >= SpansPerRequest || r.spans.Add(1) > SpansPerRequest {
		return nil
	}
	under := trace.ContextWithSpanContext(context.Background(), trace.NewSpanContext(trace.SpanContextConfig{TraceID: parent.Trace, SpanID: parent.Span}))
	_, span := r.services[service].Start(under, name, options...)
	return &Span{span, r}
}

// Current returns the span that ctx is in, or nil.
func Current(ctx context.Context) *Span {
	s, _ := ctx.Value(spanKey{}).(*Span)
	return s
}

// Start begins a part of the current span.
func Start(ctx context.Context, name string) (context.Context, *Span) {
	return Current(ctx).child(ctx, name, trace.SpanKindInternal)
}

// Call is Start for a call to another server.
func Call(ctx context.Context, name string) (context.Context, *Span) {
	return Current(ctx).child(ctx, name, trace.SpanKindClient)
}

func (s *Span) child(ctx context.Context, name string, kind trace.SpanKind) (context.Context, *Span) {
	if s == nil {
		return ctx, nil
	}
	child := s.of.start(s.of.service, s.Parent(), name, trace.WithSpanKind(kind))
	return context.WithValue(ctx, spanKey{}, child), child
}

// Parent returns what names the span to its children.
func (s *Span) Parent() traceparent.Parent {
	if s == nil {
		return traceparent.Parent{}
	}
	c := s.span.SpanContext()
	return traceparent.Parent{Trace: c.TraceID(), Span: c.SpanID(), Flags: traceparent.Sampled}
}

// Rename is for a span whose name was not known at its start.
func (s *Span) Rename(name string) {
	if s != nil {
		s.span.SetName(name)
	}
}

// Set adds an attribute, unless it is empty.
func (s *Span) Set(key, value string) {
	if s != nil && value != "" {
		s.span.SetAttributes(attribute.String(key, value))
	}
}

// SetNumber adds an attribute.
func (s *Span) SetNumber(key string, value int) {
	if s != nil {
		s.span.SetAttributes(attribute.Int(key, value))
	}
}

// End ends the span, with err's code alone.
func (s *Span) End(err error) {
	if s != nil {
		s.EndWith(metrics.CodeOf(err))
	}
}

// EndWith takes "" for success.
func (s *Span) EndWith(code fault.Code) {
	if s == nil {
		return
	} else if code != "" {
		label, _ := metrics.Outcome(code)
		s.Set("error.type", label)
		s.span.SetStatus(codes.Error, label)
	}
	s.span.End()
}
