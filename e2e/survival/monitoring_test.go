package survival

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	names "github.com/prometheus/common/model"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/infra/monitoring"
	hutch "hutch.dev/hutch/sdk/go"
)

// watched is a cluster with a third replica, which shows all that it can, as does the node.
type watched struct {
	*cluster
	replica                          *Process
	url, replicaMetrics, nodeMetrics string
	api                              *hutch.Client
	spans                            *collector
}

func newWatched(t *testing.T) *watched {
	w := &watched{cluster: newCluster(t), spans: newCollector(t)}
	address, ofReplica, ofNode := FreeAddress(), FreeAddress(), FreeAddress()
	flags := []string{"--otlp-endpoint", w.spans.url, "--log-format", "json", "--access-log", "--metrics-listen"}
	w.node.Kill()
	w.startNode(append(slices.Clone(flags), ofNode)...)
	w.replica = w.serveAt(address, append(flags, ofReplica, "--trace-rate", "10000", "--preview-url", "https://preview.test")...)
	w.url, w.replicaMetrics, w.nodeMetrics = "http://"+address, "http://"+ofReplica, "http://"+ofNode
	w.api = w.client(w.url, w.token)
	Eventually(t, "the node is ready", answers(w.nodeMetrics+"/readyz", http.StatusOK))
	return w
}

func TestWhatAnOperatorSees(t *testing.T) {
	OnOneRuntime(t)
	parallel(t)
	w := newWatched(t)
	sb := Create(t, w.api, hutch.Options{})
	Sh(t, sb, "getent hosts denied.test; true")
	t.Run("metrics", func(t *testing.T) { w.testMetrics(t) })
	t.Run("series under hostile requests", func(t *testing.T) { w.testSeries(t, sb) })
	t.Run("a trace", func(t *testing.T) { w.testTrace(t, sb) })
	t.Run("logs", func(t *testing.T) { w.testLogs(t, sb) })
	t.Run("without the database", func(t *testing.T) { w.testWithoutDatabase(t) })
}

func scrape(t *testing.T, url string) string {
	t.Helper()
	status, text := probe(url + "/metrics")
	Equal(t, "the scrape's status", status, http.StatusOK)
	return text
}

func (w *watched) testMetrics(t *testing.T) {
	var ofReplica string
	Eventually(t, "a repair is counted", func() bool {
		Must(w.api.Create(t.Context(), hutch.Options{Timeout: time.Second, OnTimeout: "terminate"}))
		time.Sleep(time.Second / 2)
		ofReplica = scrape(t, w.replicaMetrics)
		return strings.Contains(ofReplica, `hutch_repairs_total{result="ok"}`)
	})
	ofNode := scrape(t, w.nodeMetrics)
	Contains(t, ofReplica, "\nhutch_ready 1\n", "\nhutch_database_up 1\n", `hutch_nodes{condition="up"} 1`, `hutch_nodes{condition="silent"} 0`, "\nhutch_places 1000\n",
		`hutch_actions_total{action="process.exec",code="ok",result="ok"} 1`, `hutch_task_failures_total{task="seal audit records"} 0`,
		`hutch_requests_total{code="ok",result="ok",route="POST /hutch.v1.ProcessService/Exec",server="replica"} 1`, `hutch_build_info{command="serve"`)
	Contains(t, ofNode, `hutch_node_egress_decisions_total{protocol="dns",verdict="denied"}`, "\nhutch_node_lease_seconds 300\n", `route="POST /guest/{sandbox}",server="node"} 1`)
	Equal(t, "a running sandbox", regexp.MustCompile(`hutch_sandboxes\{state="running"\} [1-9]`).MatchString(ofReplica), true)
	Equal(t, "the node's name in a label", regexp.MustCompile(`\{.*\bone\b.*\}`).FindString(ofReplica), "")

	exposed := parseMetrics(ofReplica)
	maps.Copy(exposed, parseMetrics(ofNode))
	ofAlerts, ofPanels, err := monitoring.Queries()
	OK(t, err)
	for _, q := range slices.Concat(ofAlerts, ofPanels) {
		if unknown := unexposed(q, exposed); unknown != nil {
			t.Errorf("%s uses what is not exposed: %v", q.Name, unknown)
		}
	}
	wrong := monitoring.Query{Expr: `sum by (org) (hutch_absent + hutch_nodes{condition="asleep", kind="x"})`, Text: "{{ $labels.host }} {{path}}"}
	Equal(t, "in a wrong query", unexposed(wrong, exposed), []string{"hutch_absent", `condition="asleep"`, `kind="x"`, "org", "host", "path"})

	manual := string(Must(os.ReadFile("../../docs/monitoring.md")))
	for name := range exposed {
		if short, own := strings.CutPrefix(name, "hutch_"); own && !strings.Contains(manual, "`"+short+"`") {
			t.Errorf("docs/monitoring.md lacks %s", name)
		}
	}
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("NOT TESTED: promtool, which lints the metrics, is not on PATH. `./task test` fetches it.")
	}
	for _, text := range []string{ofReplica, ofNode} {
		lint := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
		lint.Stdin = strings.NewReader(text)
		if out, err := lint.CombinedOutput(); err != nil {
			t.Errorf("promtool: %v\n%s", err, out)
		}
	}
}

func parseMetrics(text string) map[string]*dto.MetricFamily {
	parser := expfmt.NewTextParser(names.LegacyValidation)
	return Must(parser.TextToMetricFamilies(strings.NewReader(text)))
}

var (
	selector = regexp.MustCompile(`\b((?:hutch|process|go)_\w+)(?:\{([^}]*)\})?`)
	matcher  = regexp.MustCompile(`(\w+)[=!~]+"([^"]*)"`)
	grouping = regexp.MustCompile(`\b(?:by|on|without|ignoring) \(([^)]*)\)|\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
)

// unexposed returns the metrics and labels of a query that no scrape has. The values of labels are checked for gauges, which show all of theirs.
func unexposed(q monitoring.Query, exposed map[string]*dto.MetricFamily) (unknown []string) {
	anywhere := map[string]bool{"job": true, "instance": true}
	for _, m := range selector.FindAllStringSubmatch(q.Expr, -1) {
		family, labels := exposed[m[1]], map[string][]string{}
		for _, suffix := range []string{"_bucket", "_count", "_sum"} {
			if f := exposed[strings.TrimSuffix(m[1], suffix)]; strings.HasSuffix(m[1], suffix) && f.GetType() == dto.MetricType_HISTOGRAM {
				family, anywhere["le"] = f, anywhere["le"] || suffix == "_bucket"
			}
		}
		if family == nil {
			unknown = append(unknown, m[1])
		}
		for _, series := range family.GetMetric() {
			for _, pair := range series.Label {
				labels[pair.GetName()], anywhere[pair.GetName()] = append(labels[pair.GetName()], pair.GetValue()), true
			}
		}
		for _, pair := range matcher.FindAllStringSubmatch(m[2], -1) {
			if values := labels[pair[1]]; values == nil || family.GetType() == dto.MetricType_GAUGE && !slices.Contains(values, pair[2]) {
				unknown = append(unknown, pair[0])
			}
		}
	}
	for _, m := range grouping.FindAllStringSubmatch(q.Expr+q.Text, -1) {
		for _, label := range strings.Fields(strings.ReplaceAll(m[1]+m[2], ",", " ")) {
			if !anywhere[label] {
				unknown = append(unknown, label)
			}
		}
	}
	return unknown
}

// testSeries sends the same kinds of request twice, with other text each time.
func (w *watched) testSeries(t *testing.T, sb *hutch.Sandbox) {
	OK(t, Err(sb.Exec(t.Context(), hutch.Argv("true"))))
	send := func(method, host, path, credential string) {
		req := Must(http.NewRequestWithContext(t.Context(), method, w.url+path, strings.NewReader("{}")))
		req.Host, req.Header["Authorization"], req.Header["Content-Type"] = host, []string{"Bearer " + credential}, []string{"application/json"}
		res := Must(prober.Do(req))
		_, _ = io.Copy(io.Discard, res.Body)
		res.Body.Close()
	}
	round := func() (series []string) {
		text := "zz" + strings.ToLower(rand.Text())
		for _, method := range []string{http.MethodGet, http.MethodPost, strings.ToUpper(text), "PROPFIND"} {
			for _, host := range []string{text + ".test", text + ".preview.test", "api.preview.test", "49983-" + text + ".preview.test"} {
				for _, path := range []string{"/%s", "/v1/%s", "/hutch.v1.%[1]s/%[1]s", "/sandboxes/%s", "/e2b/sandboxes/%s", "/static/%s", "/docs/%s", "/v1/sandboxes/%[1]s/ports/%[1]s"} {
					send(method, host, fmt.Sprintf(path, text)+"?"+text, w.token)
				}
			}
		}
		_, _ = w.api.Create(t.Context(), hutch.Options{Template: text})
		_, _ = w.api.Sandbox(text).Exec(t.Context(), hutch.Argv(text))
		_, _ = sb.Exec(t.Context(), hutch.Argv(text))
		Sh(t, sb, "getent hosts "+text+".test; true")
		for _, url := range []string{w.replicaMetrics, w.nodeMetrics} {
			for line := range strings.Lines(scrape(t, url)) {
				Equal(t, "the caller's text in "+line, strings.Contains(strings.ToLower(line), text), false)
				if strings.HasPrefix(line, "hutch_request_duration_seconds_count") && strings.Contains(line, `"replica"`) || strings.HasPrefix(line, "hutch_node_egress") {
					series = append(series, line[:strings.LastIndexByte(line, ' ')])
				}
			}
		}
		return series
	}
	first := round()
	Contains(t, strings.Join(first, "\n"), `"preview"`, `"other"`, `"GET /e2b/sandboxes/{id}"`, `"GET /v1/*"`, `"GET /sandboxes/{id}"`)
	Equal(t, "the series after another round", round(), first)
}

func (w *watched) testWithoutDatabase(t *testing.T) {
	owner := Must(pgx.Connect(t.Context(), w.ownerURL))
	defer owner.Close(t.Context())
	Must(owner.Exec(t.Context(), "ALTER ROLE hutch_app NOLOGIN"))
	Eventually(t, "it is unready", func() bool {
		Must(owner.Exec(t.Context(), "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'hutch_app'"))
		return answers(w.url+"/readyz", http.StatusServiceUnavailable)()
	})
	_, why := probe(w.replicaMetrics + "/readyz")
	Equal(t, "why", why, "database: it doesn't answer\n")
	Equal(t, "alive", answers(w.replicaMetrics+"/healthz", http.StatusOK)(), true)
	Equal(t, "/healthz on the main port, as ever", answers(w.url+"/healthz", http.StatusOK)(), false)
	Eventually(t, "a task's failure is counted", func() bool {
		return regexp.MustCompile(`hutch_task_failures_total\{task="seal audit records"\} [1-9]`).MatchString(scrape(t, w.replicaMetrics))
	})
	text := scrape(t, w.replicaMetrics)
	Contains(t, text, "\nhutch_database_up 0\n", "\nhutch_ready 0\n", "hutch_requests_total")
	Equal(t, "old figures", strings.Contains(text, "hutch_sandboxes{"), false)

	Must(owner.Exec(t.Context(), "ALTER ROLE hutch_app LOGIN"))
	Eventually(t, "it is ready again", answers(w.url+"/readyz", http.StatusOK))
}

func TestFiguresOfALargeInstallationWithBacklogs(t *testing.T) {
	Slow(t)
	OnOneRuntime(t)
	c, ctx := newCluster(t), t.Context()
	sb := Must(c.clients[0].Create(ctx, hutch.Options{}))
	Must(c.client(c.urls[0], c.token).VerifyAudit(ctx, ""))
	// Nothing is left that would work these off.
	OK(t, errors.Join(c.replicas[0].Stop(), c.replicas[1].Stop()))
	owner := Must(pgx.Connect(ctx, c.ownerURL))
	defer owner.Close(ctx)
	Must(owner.Exec(ctx, strings.ReplaceAll(`SET session_replication_role = replica;
		INSERT INTO sandboxes SELECT copied.* FROM sandboxes s, generate_series(2, 100000) n,
			jsonb_populate_record(s, jsonb_build_object('id', 's' || n, 'idempotency_key', NULL)) copied;
		INSERT INTO nodes (name, address, cordoned_at, heard_at, lost_at, revoked_at, certificate_expires_at) VALUES
			('silent', '`+FreeAddress()+`', NULL, NULL, now(), NULL, to_timestamp(2000000000)), ('cordoned', '`+FreeAddress()+`', now(), NULL, NULL, NULL, NULL),
			('lost', '`+FreeAddress()+`', now(), now(), now(), NULL, NULL), ('revoked', '', NULL, now(), now(), now(), to_timestamp(5));
		INSERT INTO records (org_id, project, request_id, at, actor_kind, actor_id, account_id, action, sandbox_id, outcome, details)
			SELECT ORG, '', '', now() - interval '1000 s', 'system', '', '', 'test', '', 'ok', '{}' FROM generate_series(1, 120000);
		INSERT INTO tickets_in_line (id, org_id, project, key_id, vcpu, memory_mib, totals, nodes, granted, joined_at, lapses_at)
			VALUES ('t', ORG, '', '', 1, 1, '{}', '{}', true, now() - interval '2000 s', 'infinity');
		UPDATE audit_chain SET at = now() - interval '3000 s' WHERE org_id = ORG AND seq = 1;
		INSERT INTO sinks (id, org_id, name, kind, streams, address, sealed, cursor, failures) VALUES ('a', ORG, 'a', 'webhook', '{}', '', '', 0, 0), ('b', ORG, 'b', 'webhook', '{}', '', '', 1, 3);
		INSERT INTO meter_events VALUES ('e', ORG, '', '', now(), 1, 'pending', now() - interval '4000 s', now());
		ANALYZE`, "ORG", "(SELECT org_id FROM sandboxes WHERE id = '"+sb.ID+"')")))
	metrics := FreeAddress()
	c.serveAt(FreeAddress(), "--only", "gateway", "--metrics-listen", metrics)
	var text string
	Eventually(t, "the figures are read", func() bool {
		began := time.Now()
		text = scrape(t, "http://"+metrics)
		t.Log("a scrape took", time.Since(began))
		return strings.Contains(text, "hutch_sandboxes{")
	})
	for _, want := range []string{
		`sandboxes\{state="running"\} 100000`, `audit_unsealed_records 100000`, `audit_seal_lag_seconds 1\d\d\d\.`,
		`line_creates\{awaits="node"\} 1`, `line_wait_seconds\{awaits="node"\} 2\d\d\d\.`, `line_creates\{awaits="quota"\} 0`,
		`sink_lag_seconds\{state="healthy"\} 3\d\d\d\.`, `sinks_behind\{state="failing"\} 1`, `stripe_pending_events 1`, `stripe_lag_seconds 4\d\d\d\.`,
		`nodes\{condition="silent"\} 1`, `nodes\{condition="cordoned"\} 1`, `nodes\{condition="lost"\} 1`, `nodes\{condition="revoked"\} 1`,
		`certificate_expiry_timestamp_seconds\{certificate="node"\} 2e\+09`,
	} {
		if !regexp.MustCompile("\nhutch_" + want).MatchString(text) {
			t.Errorf("the scrape lacks %s", want)
		}
	}
}
