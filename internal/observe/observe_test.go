package observe

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/internal/metrics"
	"hutch.dev/hutch/internal/reqctx"
	"hutch.dev/hutch/internal/tracing"
)

const caller = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

func TestAPanicIsLoggedWithItsRequest(t *testing.T) {
	var log bytes.Buffer
	var first, second string
	handler := Requests{Log: slog.New(reqctx.Logs(slog.NewTextHandler(&log, nil))), AccessLog: true}.AtReplica(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		ctx, id := reqctx.Step(r.Context())
		first = id
		_, second = reqctx.Step(ctx)
		panic("a bug")
	}))
	defer func() {
		cause, ids := recover(), " request="+first+" trace="+caller[3:35]+"\n"
		if cause != http.ErrAbortHandler || first == second || strings.Count(log.String(), ids) != 2 || !strings.Contains(log.String(), "code=internal") { //nolint:errorlint // As net/http compares it.
			t.Errorf("%v, and the log has:\n%s", cause, &log)
		}
	}()
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("traceparent", caller)
	handler.ServeHTTP(httptest.NewRecorder(), r)
}

type part []string

func (p part) Unready(context.Context) []string { return p }
func (part) Measure(metrics.Sheet)              {}

func TestReadinessSaysWhyNot(t *testing.T) {
	stopping := false
	h := &Health{Stopping: func() bool { return stopping }}
	check := func(status int, reason string) {
		t.Helper()
		for path, want := range map[string]int{"/readyz": status, "/healthz": 200, "/metrics": 200} {
			w := httptest.NewRecorder()
			h.Handler(func(metrics.Sheet) {}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
			if w.Code != want || path == "/readyz" && !strings.HasPrefix(w.Body.String(), reason) {
				t.Errorf("%s: %d %.100s, want %d %s", path, w.Code, w.Body, want, reason)
			}
		}
	}
	check(503, "starting")
	h.Add(part{})
	h.Started()
	check(200, "ready")
	h.Add(part{"one", "two"})
	check(503, "one\ntwo\n")
	stopping = true
	check(503, "stopping")
}

// BenchmarkRequest has the hooks that a create or a command passes: a request, its action, two statements and a call to a node.
func BenchmarkRequest(b *testing.B) {
	actions := metrics.Counter("benchmark_total", "Like the actions'.", "action", "code", "result")
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer collector.Close()
	tracer := tracing.New(tracing.Config{Endpoint: collector.URL, Sample: 1, Rate: 1 << 30, Log: slog.Default()})
	defer tracer.Close()
	route := func(hooks bool) http.Handler {
		router := chi.NewRouter()
		if hooks {
			router.Use(Routes(""))
		}
		router.Post("/hutch.v1.ProcessService/Exec", func(_ http.ResponseWriter, r *http.Request) {
			if ctx, _ := reqctx.Step(r.Context()); hooks {
				reqctx.Concerns(ctx, reqctx.Subject{Org: "org"})
				ctx, action := tracing.Start(ctx, "process.exec")
				for range 3 {
					_, span := tracing.Call(ctx, "call")
					span.End(nil)
				}
				actions.WithLabelValues("process.exec", metrics.OK, metrics.OK).Inc()
				action.End(nil)
			}
		})
		return router
	}
	for _, c := range []struct {
		name    string
		handler http.Handler
	}{{"bare", route(false)}, {"untraced", Requests{}.AtReplica(route(true))}, {"traced", Requests{Tracer: tracer}.AtReplica(route(true))}} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/hutch.v1.ProcessService/Exec", nil)
			for b.Loop() {
				c.handler.ServeHTTP(w, r)
			}
		})
	}
}
