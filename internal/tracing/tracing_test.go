package tracing

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/internal/traceparent"
)

var sampled = traceparent.Parse("00-00000000000000000000000000000001-00f067aa0ba902b7-01")

// collect returns the spans that use has made.
func collect(t *testing.T, config Config, use func(*Tracer)) (spans []*otlp.Span) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var batch otlp.TracesData
		if body, _ := io.ReadAll(r.Body); proto.Unmarshal(body, &batch) != nil {
			t.Error("the batch can't be read")
		}
		for _, service := range batch.ResourceSpans {
			spans = append(spans, service.ScopeSpans[0].Spans...)
		}
	}))
	defer server.Close()
	config.Endpoint, config.Log = server.URL, slog.Default()
	tracer := New(config)
	use(tracer)
	_ = tracer.batches.Shutdown(context.Background())
	return spans
}

func TestACallerCannotForceSampling(t *testing.T) {
	unsampled := sampled
	unsampled.Flags = 0
	recorded := func(config Config, service string, caller traceparent.Parent) int {
		return len(collect(t, config, func(tracer *Tracer) {
			if config.Rate > 0 {
				tracer.limit.SetLimit(1e-9) // So that a slow machine earns no more.
			}
			for range 400 {
				_, span := tracer.Begin(t.Context(), service, caller, time.Now())
				span.End(nil)
			}
		}))
	}
	for name, c := range map[string]struct {
		config      Config
		service     string
		caller      traceparent.Parent
		least, most int
	}{
		"all":                            {Config{Sample: 1, Rate: 1000}, Replica, unsampled, 400, 400},
		"none":                           {Config{Rate: 1000}, Replica, sampled, 0, 0},
		"half, though of one trace":      {Config{Sample: .5, Rate: 1000}, Replica, sampled, 100, 300},
		"a flood":                        {Config{Sample: 1, Rate: 5}, Replica, sampled, 5, 5},
		"a node, as its replica says":    {Config{}, Node, sampled, 400, 400},
		"a node whose replica says none": {Config{Sample: 1, Rate: 1000}, Node, unsampled, 0, 0},
	} {
		if got := recorded(c.config, c.service, c.caller); got < c.least || got > c.most {
			t.Errorf("%s: %d of 400 were recorded", name, got)
		}
	}
}

func TestALongRequestHasBoundedSpans(t *testing.T) {
	spans := collect(t, Config{Sample: 1, Rate: 1}, func(tracer *Tracer) {
		ctx, root := tracer.Begin(t.Context(), Replica, traceparent.Parent{}, time.Now())
		for range 10 * SpansPerRequest {
			_, span := Start(ctx, "step")
			span.End(nil)
		}
		root.End(nil)
	})
	if len(spans) != SpansPerRequest || len(spans[len(spans)-1].ParentSpanId) != 0 {
		t.Errorf("%d spans, or the root is not among them", len(spans))
	}
}

func TestAnAgentIsBelievedOnlyWithinItsCall(t *testing.T) {
	since := time.Now().Add(-time.Minute)
	honest := Command{Started: since.UnixNano() + 5, Ended: since.UnixNano() + 9}
	spans := collect(t, Config{Sample: 1, Rate: 1}, func(tracer *Tracer) {
		_, call := tracer.Begin(t.Context(), Replica, sampled, since)
		for _, c := range []Command{honest, {Started: -1, Ended: math.MaxInt64}, {Started: math.MaxInt64, Ended: 1}} {
			call.ReportCommand(traceparent.Parent{}, since, c)
		}
	})
	if len(spans) != 3 || int64(spans[0].StartTimeUnixNano) != honest.Started || int64(spans[0].EndTimeUnixNano) != honest.Ended {
		t.Fatalf("got %v", spans)
	}
	for _, s := range spans {
		if start, end := int64(s.StartTimeUnixNano), int64(s.EndTimeUnixNano); start < since.UnixNano() || end < start || end > time.Now().UnixNano() {
			t.Errorf("a span from %d to %d", start, end)
		}
	}
}

func TestAFailingCollectorIsLoggedOnce(t *testing.T) {
	status, headers := http.StatusServiceUnavailable, http.Header{"Authorization": {"Bearer hush"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer hush" || r.Header.Get("Content-Type") != "application/x-protobuf" {
			t.Errorf("the headers are %v", r.Header)
		}
		w.WriteHeader(status)
	}))
	defer server.Close()
	var log bytes.Buffer
	c := newCollector(Config{Endpoint: server.URL, Headers: headers, Log: slog.New(slog.NewTextHandler(&log, nil))})
	for _, status = range []int{503, 503, 401, 200, 200} {
		_ = c.UploadTraces(t.Context(), nil)
	}
	if text := log.String(); strings.Count(text, "\n") != 2 || !strings.Contains(text, "answered 503") || !strings.Contains(text, "can again") {
		t.Errorf("the log has:\n%s", text)
	}
}

func TestSettings(t *testing.T) {
	for text, want := range map[string]string{
		" HTTP://collector:4318/ ": "http://collector:4318/v1/traces", "https://c.test/otlp": "https://c.test/otlp/v1/traces",
		"https://c.test/v1/traces/": "https://c.test/v1/traces", "collector:4318": "", "grpc://collector": "", "https://me:hush@c.test": "",
	} {
		if got, err := ParseEndpoint(text); got != want || (err == nil) != (want != "") || err != nil && strings.Contains(err.Error(), "hush") {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
	want := http.Header{"Authorization": {"Basic aGk+=="}, "X-Team": {"a"}}
	for _, text := range []string{"Authorization=Basic%20aGk+==,X-Team=a", "\uFEFFauthorization = Basic aGk+== \r\n\r\n x-team=a\r\n "} {
		if got, err := ParseHeaders(text); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"hush", "a b=hush", "a=hush%0A", "a=hush%"} {
		if _, err := ParseHeaders(text); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
