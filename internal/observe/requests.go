// Package observe shows an operator what a server does: it counts, traces and logs its requests, and says whether it is ready.
package observe

import (
	"bufio"
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"

	"hutch.dev/hutch/internal/clientaddr"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/metrics"
	"hutch.dev/hutch/internal/reqctx"
	"hutch.dev/hutch/internal/traceparent"
	"hutch.dev/hutch/internal/tracing"
)

// SpanHeader tells a replica which span a node has begun for its call.
const SpanHeader = "Hutch-Span"

var (
	requests = metrics.Counter("requests_total", "Requests that have ended, by their error's code.", "server", "route", "code", "result")
	took     = metrics.Seconds("request_duration_seconds", "How long requests took, to the end of their answers.", "server", "route")
	open     = metrics.Gauge("requests_open", "Requests that are under way.", "server")
)

// Requests says what is done about each.
type Requests struct {
	Tracer *tracing.Tracer
	Log    *slog.Logger
	// AccessLog logs a line for each.
	AccessLog      bool
	TrustedProxies int
}

// AtReplica serves strangers. It traces only the requests that reach the control plane, so not a preview's or a static file's.
func (c Requests) AtReplica(next http.Handler) http.Handler {
	return c.handler("replica", func(e *exchange, r *http.Request) {
		e.ID = ids.New()
		if c.Tracer != nil {
			e.Begin = func(ctx context.Context) context.Context { return e.trace(ctx, c.Tracer, tracing.Replica) }
		}
		next.ServeHTTP(e, r)
	})
}

// AtNode serves replicas, whose request ids it keeps. Next is a ServeMux, with Connect's procedures under rpc.
func (c Requests) AtNode(next http.Handler, rpc string) http.Handler {
	return c.handler("node", func(e *exchange, r *http.Request) {
		if id := r.Header.Get(reqctx.IDHeader); ids.Valid(id) {
			e.ID = id
		}
		if ctx := e.trace(r.Context(), c.Tracer, tracing.Node); e.span.Load() != nil {
			r = r.WithContext(ctx)
			e.Header().Set(SpanHeader, e.Trace().String())
		}
		defer func() {
			if e.route = r.Pattern; r.Pattern == rpc && e.status != http.StatusNotFound {
				e.route = r.URL.Path
			}
		}()
		next.ServeHTTP(e, r)
	})
}

func (c Requests) handler(server string, serve func(*exchange, *http.Request)) http.Handler {
	underWay := open.WithLabelValues(server)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e := &exchange{ResponseWriter: w, began: time.Now()}
		if values := r.Header[traceparent.Header]; len(values) == 1 {
			e.Caller = traceparent.Parse(values[0])
		}
		r = r.WithContext(reqctx.With(r.Context(), &e.Request))
		underWay.Inc()
		defer func() {
			underWay.Dec()
			cause := recover()
			if cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // As net/http compares it.
				reqctx.Fail(r.Context(), fault.Internal)
				c.Log.ErrorContext(r.Context(), "a request panicked", "cause", cause, "stack", string(debug.Stack()))
			} else if cause != nil && e.Code() == "" {
				reqctx.Fail(r.Context(), fault.Canceled)
			}
			if c.conclude(server, e, r); cause != nil {
				panic(http.ErrAbortHandler)
			}
		}()
		serve(e, r)
	})
}

func (c Requests) conclude(server string, e *exchange, r *http.Request) {
	if e.route == "GET /healthz" || e.route == "GET /readyz" { // Their answers are no failures, and they would fill the log.
		return
	}
	route, status, duration := cmp.Or(e.route, "other"), cmp.Or(e.status, http.StatusOK), time.Since(e.began)
	code, result := metrics.Outcome(e.Code())
	if code == metrics.OK && status >= http.StatusBadRequest && route != Preview { // A preview's status is its app's.
		if code, result = "http_4xx", metrics.Refused; status >= http.StatusInternalServerError && status != http.StatusHTTPVersionNotSupported {
			code, result = "http_5xx", metrics.Failed
		}
	}
	requests.WithLabelValues(server, route, code, result).Inc()
	took.WithLabelValues(server, route).Observe(duration.Seconds())
	if span := e.span.Load(); span != nil {
		span.Rename(route)
		span.Set("hutch.request.id", e.ID)
		span.Set("http.request.method", methodOf(r))
		span.SetNumber("http.response.status_code", status)
		span.EndWith(e.Code())
	}
	// A replica's own calls to a node have no id, and never stop.
	if c.AccessLog && e.ID != "" {
		client, _ := clientaddr.Find(r, c.TrustedProxies)
		c.Log.InfoContext(r.Context(), "request", "server", server, "route", route, "status", status, "code", code, "bytes", e.bytes,
			"seconds", duration.Round(time.Microsecond).Seconds(), "client", client.String(), "org", e.Subject().Org, "sandbox", e.Subject().Sandbox)
	}
}

// exchange is a request and its answer.
type exchange struct {
	http.ResponseWriter
	reqctx.Request
	began  time.Time
	route  string
	status int
	bytes  int64
	span   atomic.Pointer[tracing.Span]
}

func (e *exchange) trace(ctx context.Context, tracer *tracing.Tracer, service string) context.Context {
	ctx, span := tracer.Begin(ctx, service, e.Caller, e.began)
	if span != nil {
		e.span.Store(span)
		e.Traced(span.Parent())
	}
	return ctx
}

func (e *exchange) WriteHeader(status int) {
	if e.status == 0 && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
		e.status = status
	}
	e.ResponseWriter.WriteHeader(status)
}

func (e *exchange) Write(data []byte) (int, error) {
	n, err := e.ResponseWriter.Write(data)
	e.status, e.bytes = cmp.Or(e.status, http.StatusOK), e.bytes+int64(n)
	return n, err
}

func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }
func (e *exchange) Flush()                      { _ = e.FlushError() }
func (e *exchange) FlushError() error           { return http.NewResponseController(e.ResponseWriter).Flush() }

func (e *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	e.status = cmp.Or(e.status, http.StatusSwitchingProtocols)
	return http.NewResponseController(e.ResponseWriter).Hijack()
}
