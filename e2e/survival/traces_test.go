package survival

import (
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
	_ "hutch.dev/hutch/sdk/go/otel"
)

// collector stands in for one. e2e/python/test_traces.py has another, and the other SDKs.
type collector struct {
	url string

	mu    sync.Mutex
	raw   []byte
	spans map[string]span
}

type span struct{ trace, parent, name string }

func newCollector(t *testing.T) *collector {
	c := &collector{spans: map[string]span{}}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var batch otlp.TracesData
		body, err := io.ReadAll(r.Body)
		if err != nil || r.URL.Path != "/v1/traces" || proto.Unmarshal(body, &batch) != nil {
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.raw = append(c.raw, body...)
		for _, of := range batch.ResourceSpans {
			service := of.Resource.Attributes[slices.IndexFunc(of.Resource.Attributes, func(a *common.KeyValue) bool { return a.Key == "service.name" })]
			for _, s := range of.ScopeSpans[0].Spans {
				c.spans[hex.EncodeToString(s.SpanId)] = span{hex.EncodeToString(s.TraceId), hex.EncodeToString(s.ParentSpanId), service.Value.GetStringValue() + ": " + s.Name}
			}
		}
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

// paths returns, for each span of a trace, the names from the caller's span down to it. It returns nil while a span's parent is missing.
func (c *collector) paths(traceparent string) (paths []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.spans {
		if s.trace != traceparent[3:35] {
			continue
		}
		path := s.name
		for s.parent != traceparent[36:52] {
			if s = c.spans[s.parent]; s.name == "" {
				return nil
			}
			path = s.name + " > " + path
		}
		paths = append(paths, path)
	}
	return paths
}

func (w *watched) testTrace(t *testing.T, sb *hutch.Sandbox) {
	const private = "kept-to-itself"
	reaches := func(traceparent, procedure string) {
		t.Helper()
		action := "hutch-replica: POST /hutch.v1.ProcessService/" + procedure + " > hutch-replica: process.exec > "
		Eventually(t, "the trace is whole", func() bool {
			paths := w.spans.paths(traceparent)
			return slices.Contains(paths, action+"hutch-replica: db GetSandbox") &&
				slices.Contains(paths, action+"hutch-replica: node guest > hutch-node: POST /guest/{sandbox} > hutch-guest: command")
		})
	}
	ctx, own := sdktrace.NewTracerProvider().Tracer("test").Start(t.Context(), "work")
	traceparent := "00-" + own.SpanContext().TraceID().String() + "-" + own.SpanContext().SpanID().String() + "-" + own.SpanContext().TraceFlags().String()
	command := hutch.Command{ID: "traced", Shell: "printf %s $TRACEPARENT # " + private, Env: map[string]string{"A": private}}
	Equal(t, "the command's TRACEPARENT", string(Must(sb.Exec(ctx, command)).Stdout), traceparent)
	Must(sb.Files.Write(ctx, private, strings.NewReader(private), 0))
	Refused(t, Err(sb.Exec(ctx, hutch.Argv(private))), "command_not_found")
	Equal(t, "a repeat outside the trace", string(Must(sb.Exec(t.Context(), command)).Stdout), traceparent)
	Equal(t, "without a trace", Sh(t, sb, "echo ${TRACEPARENT-none}"), "none")
	Equal(t, "the command's own", string(Must(sb.Exec(ctx, hutch.Command{Shell: "printf $TRACEPARENT", Env: map[string]string{"TRACEPARENT": "own"}})).Stdout), "own")

	// Not sampled, which is for the operator to decide.
	const ofCLI = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-00"
	cli := exec.CommandContext(t.Context(), filepath.Join(testhost.Bin(), "hutch"), "sandbox", "exec", sb.ID, "--", "printenv", "TRACEPARENT")
	cli.Env = append(os.Environ(), "HUTCH_URL="+w.url, "HUTCH_API_KEY="+w.token, "TRACEPARENT="+ofCLI)
	Equal(t, "by the CLI", string(Must(cli.Output())), ofCLI+"\n")
	reaches(traceparent, "Exec")
	reaches(ofCLI, "StreamExec")

	w.spans.mu.Lock()
	defer w.spans.mu.Unlock()
	Contains(t, string(w.spans.raw), sb.ID, "command_not_found")
	for _, text := range []string{private, "printf", w.token, "SELECT"} {
		Equal(t, "a span has "+text, strings.Contains(string(w.spans.raw), text), false)
	}
}

// logged returns a process's lines about a request.
func logged(p *Process, request string) (lines []map[string]any) {
	for text := range strings.Lines(p.Output()) {
		var line map[string]any
		if json.Unmarshal([]byte(text), &line) == nil && line["request"] == request {
			lines = append(lines, line)
		}
	}
	return lines
}

func (w *watched) testLogs(t *testing.T, sb *hutch.Sandbox) {
	const trace, token = "0af7651916cd43dd8448eb211c80319c", "hutch-signature"
	req := Must(http.NewRequestWithContext(t.Context(), http.MethodPut, w.url+"/v1/sandboxes/"+sb.ID+"/file?path="+token, strings.NewReader(token)))
	req.Header = http.Header{"Authorization": {"Bearer " + w.token}, "Traceparent": {"00-" + trace + "-b7ad6b7169203331-01"}, "Hutch-Request-Id": {sb.ID}}
	res := Must(prober.Do(req))
	res.Body.Close()
	id := res.Header.Get("Hutch-Request-Id")
	Equal(t, "the status, and whether the caller chose the id", []any{res.StatusCode, id == sb.ID}, []any{http.StatusOK, false})
	for p, route := range map[*Process]string{w.replica: "PUT /v1/sandboxes/{id}/file", w.node: "POST /guest/{sandbox}"} {
		Eventually(t, "the request is logged", func() bool { return len(logged(p, id)) > 0 })
		line := logged(p, id)[0]
		Equal(t, "the line", []any{line["route"], line["trace"], line["code"]}, []any{route, trace, "ok"})
		Equal(t, "a credential or a query in the log", strings.Contains(p.Output(), token) || strings.Contains(p.Output(), w.token), false)
	}
	Equal(t, "its sandbox", logged(w.replica, id)[0]["sandbox"], any(sb.ID))
	Eventually(t, "the trail has that id", func() bool {
		for _, err := range w.api.SearchAudit(t.Context(), hutch.AuditFilter{Request: id, Action: "files.write"}) {
			return err == nil
		}
		return false
	})

	// A failure on the node is logged there under the id that the caller is told.
	boxes := w.path("node/boxes")
	OK(t, os.Rename(boxes, boxes+".away"))
	OK(t, os.WriteFile(boxes, nil, 0o600))
	_, err := w.api.Create(hutch.WithTraceparent(t.Context(), req.Header.Get("Traceparent")), hutch.Options{MemoryMiB: 77})
	OK(t, os.Remove(boxes))
	OK(t, os.Rename(boxes+".away", boxes))
	id = Refused(t, err, "sandbox_start_failed").RequestID
	for _, p := range []*Process{w.replica, w.node} {
		if !slices.ContainsFunc(logged(p, id), func(line map[string]any) bool { return line["level"] == "ERROR" && line["trace"] == trace }) {
			t.Errorf("no error of request %s in:\n%s", id, p.Output())
		}
	}
}
