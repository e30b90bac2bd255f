package sinks

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/controlplane/trail"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/limits"
	hutch "hutch.dev/hutch/sdk/go"
)

func signed(secret string, r request) bool {
	return Must(webhooks.NewWebhook(secret)).Verify(r.body, r.header) == nil
}

func TestAWebhookGetsTheChainAndTheEventsSigned(t *testing.T) {
	o, r := newOrg(t), receive(t, nil)
	secret := strings.TrimSpace(Must(o.cli(r.URL+"/hook?token=in-the-query\r\n", "sink", "add", "webhook", "hook", "--from-start")))
	sb := Must(o.agent.Create(t.Context(), hutch.Options{Workspace: "work", DiskMiB: 64}))
	Sh(t, sb, "echo '<é & \u2028 \\\"' >/workspace/file")
	OK(t, sb.Terminate(t.Context()))
	lines := o.catchUp("hook")
	startsWith(t, "the webhook", r.lines(), lines)

	var types []string
	for _, e := range slices.Concat(r.events("sandbox."), r.events("revision.")) {
		types = append(types, e.Type)
		Equal(t, e.Type, []string{e.SpecVersion, e.ID, e.Source, e.Subject, e.DataContentType, "dev.hutch." + e.Data.Action},
			[]string{"1.0", fmt.Sprint(o.id, "-", e.Data.Seq), "/orgs/" + o.id, sb.ID, "application/json", e.Type})
	}
	Equal(t, "events", types, []string{"dev.hutch.sandbox.created", "dev.hutch.sandbox.terminated", "dev.hutch.revision.created"})
	for _, req := range r.all() {
		Equal(t, "the request", []any{signed(secret, req), req.uri, req.header.Get("Webhook-Id"), req.header.Get("Content-Type")},
			[]any{true, "/hook?token=in-the-query", parse[event](req.body).ID, "application/cloudevents+json; charset=utf-8"})
		req.body = append(req.body, ' ')
		Equal(t, "a changed body is signed", signed(secret, req), false)
	}

	test := func() request {
		Contains(t, Must(o.cli("", "sink", "test", "hook")), "Delivered in")
		all := slices.DeleteFunc(r.all(), func(req request) bool { return parse[event](req.body).Type != "dev.hutch.sink.test" })
		return all[len(all)-1]
	}
	second := Must(o.RotateSinkSecret(t.Context(), "hook", time.Hour)).Secret
	during := test()
	third := strings.TrimSpace(Must(o.cli("", "sink", "rotate", "hook", "--overlap", "0")))
	after := test()
	Equal(t, "who signs", []bool{signed(secret, during), signed(second, during), signed(second, after), signed(third, after)}, []bool{true, true, false, true})

	Must(o.cli("", "sink", "pause", "hook"))
	o.await("hook", "leased_until <= now()")
	before := len(r.events("sandbox.created"))
	Must(o.cli("", "sink", "replay", "hook", "1h"))
	o.chain()
	if s := o.sink("hook"); s.State != "paused" || s.Cursor != 0 || s.Lag < int64(len(lines)) || s.WaitingSince == nil || s.Secret != "" {
		t.Errorf("got %v", s)
	}
	Must(o.cli("", "sink", "enable", "hook"))
	lines = o.catchUp("hook")
	created := r.events("sandbox.created")
	Equal(t, "the replayed event", []any{before, len(created), created[1].ID}, []any{1, 2, created[0].ID})

	var stored string
	OK(t, database.QueryRow(t.Context(), `SELECT s::text || encode(sealed, 'escape') FROM sinks s WHERE org_id = $1`, o.id).Scan(&stored))
	shown := Must(o.cli("", "sink", "ls")) + Must(o.cli("", "sink", "log", "hook", "--json")) + Page(o.browser.Get(o.url+"/sinks?name=hook"))
	Contains(t, shown, r.URL+"/…", `"delivered"`, "audit,events")
	for _, hidden := range []string{r.URL + "/hook", "in-the-query", secret[6:], second[6:], third[6:]} {
		if strings.Contains(stored+shown+strings.Join(lines, ""), hidden) {
			t.Errorf("%s can be read", hidden)
		}
	}
	Must(o.cli("", "sink", "rm", "hook"))
	Contains(t, fmt.Sprint(Err(o.cli("", "sink", "log", "hook"))), "sink_not_found")
}

func TestARetryIsTheSameMessageAndWaitsAsAsked(t *testing.T) {
	o := newOrg(t)
	var down atomic.Bool
	down.Store(true)
	r := receive(t, func(w http.ResponseWriter, _ *http.Request, _ []byte) int {
		if w.Header().Set("Retry-After", "600"); down.Load() {
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})
	o.add("hook", "webhook", &hutch.SinkDestination{Url: r.URL}, "audit")
	o.await("hook", "failures = 1")
	o.record(2500, 10, "intent", "test.more")
	o.chain()
	if s := o.sink("hook"); s.State != "failing" || s.Problem != "it answered 503" || s.Lag < 2500 || time.Until(s.RetryAt.AsTime()) < 8*time.Minute || len(r.all()) != 1 {
		t.Errorf("after %d requests: %v", len(r.all()), s)
	}
	o.hurry()
	o.await("hook", "failures = 2")
	Contains(t, Refused(t, Err(o.TestSink(t.Context(), "hook")), "sink_failed").Message, "it answered 503")

	// A test that arrives ends the wait.
	down.Store(false)
	Must(o.TestSink(t.Context(), "hook"))
	lines := o.catchUp("hook")
	startsWith(t, "the webhook", r.lines(), lines)
	all := r.all()
	for _, again := range []request{all[1], all[4]} {
		Equal(t, "a retry", []string{again.header.Get("Webhook-Id"), string(again.body)}, []string{all[0].header.Get("Webhook-Id"), string(all[0].body)})
	}
	Contains(t, o.log("hook"), "delivered test 0-0 \nfailed test 0-0 it answered 503\nfailed audit 1-")
	Equal(t, "the state", o.sink("hook").State, "active")

	// Each event is an attempt of its own.
	Must(o.UpdateSink(t.Context(), "hook", hutch.SinkChange{Streams: []string{"events"}}))
	o.record(limits.SinkLog+5, 10, "event", "test.event")
	o.catchUp("hook")
	events, log := r.events("test.event"), Must(o.SinkDeliveries(t.Context(), "hook"))
	Equal(t, "events, the log's length, and its newest", []int64{int64(len(events)), int64(len(log)), log[0].LastSeq}, []int64{limits.SinkLog + 5, limits.SinkLog, events[len(events)-1].Data.Seq})
	Equal(t, "in order", slices.IsSortedFunc(events, func(a, b event) int { return strings.Compare(a.Sequence, b.Sequence) }), true)
}

func TestWhatCannotBeSentLeavesANotice(t *testing.T) {
	o := newOrg(t)
	r := receive(t, func(_ http.ResponseWriter, _ *http.Request, body []byte) int {
		if len(body) > 100_000 {
			return http.StatusRequestEntityTooLarge
		}
		return http.StatusOK
	})
	o.record(150, 1000, "intent", "test.small")
	o.record(1, 110_000, "intent", "test.big")
	o.record(5, 1000, "intent", "test.small")
	o.add("hook", "webhook", &hutch.SinkDestination{Url: r.URL}, "audit", "notifications")
	lines := o.catchUp("hook")
	big := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "test.big") })
	omitted := r.events("sink.omitted")
	Equal(t, "the notice", []any{len(omitted), omitted[0].Data.Seq, omitted[0].Data.SHA256}, []any{1, seqOf(lines[big]), fmt.Sprintf("%x", sha256.Sum256([]byte(lines[big])))})
	startsWith(t, "the webhook", r.lines(), slices.Delete(lines, big, big+1))
	Equal(t, "missed", o.sink("hook").Missed, 1)

	cursor := Must(o.UpdateSink(t.Context(), "hook", hutch.SinkChange{Paused: new(true)})).Cursor
	o.record(3, 10, "intent", "test.pruned")
	lines = o.chain()
	pruned := seqOf(lines[len(lines)-1])
	Must(database.Exec(t.Context(), fmt.Sprintf(`SELECT set_config('hutch.sealing', 'on', true);
		UPDATE audit_chain SET at = at - interval '100 days' WHERE org_id = '%s' AND seq <= %d;
		SELECT audit_warn('%[1]s'); SELECT set_config('hutch.sealing', 'on', true);
		UPDATE audit_retention SET warned_at = warned_at - interval '8 days' WHERE org_id = '%[1]s'`, o.id, pruned)))
	OK(t, trail.New(database, Must(keyring.Load(filepath.Join(string(dev.DataDir), "keys.json")))).Retain(t.Context()))
	had := len(r.lines())
	Must(o.UpdateSink(t.Context(), "hook", hutch.SinkChange{Paused: new(false)}))
	lines = o.catchUp("hook")
	gaps := r.events("sink.gap")
	Equal(t, "the gap", []int64{int64(len(gaps)), gaps[0].Data.FirstSeq, gaps[0].Data.LastSeq, o.sink("hook").Missed}, []int64{1, cursor + 1, pruned, 1 + pruned - cursor})
	startsWith(t, "what follows it", slices.DeleteFunc(r.lines()[had:], func(line string) bool { return seqOf(line) <= pruned }), lines)
	Equal(t, "warnings", len(r.events("audit.retention_warning")), 1)
	Contains(t, o.log("hook"), fmt.Sprintf("missed notice %d-%d Records", cursor+1, pruned), "too many for this sink")
	Equal(t, "a replay of what is gone", Must(o.ReplaySink(t.Context(), "hook", 1)).Cursor, pruned)
}

func TestDeadSinksDelayNothing(t *testing.T) {
	o := newOrg(t)
	var hanging, released atomic.Int32
	dead := receive(t, func(_ http.ResponseWriter, r *http.Request, _ []byte) int {
		hanging.Add(1)
		<-r.Context().Done()
		released.Add(1)
		return http.StatusOK
	})
	// More than the pool has connections.
	for i := range limits.Sinks - 1 {
		o.add(fmt.Sprint("dead", i), "webhook", &hutch.SinkDestination{Url: dead.URL})
	}
	Eventually(t, "all hang", func() bool { return hanging.Load() >= limits.Sinks-1 })
	r := receive(t, nil)
	o.add("live", "webhook", &hutch.SinkDestination{Url: r.URL})
	Refused(t, Err(o.CreateSink(t.Context(), "more", hutch.SinkOptions{Kind: "email"})), "limit_exceeded")
	lines := o.catchUp("live")
	startsWith(t, "the live sink", r.lines(), lines)
	Equal(t, "requests that have ended meanwhile", released.Load(), 0)

	// Delivering is no action, so the trail comes to rest.
	for _, line := range lines {
		if action := parse[struct{ Action string }]([]byte(line)).Action; strings.HasPrefix(action, "sink.") && action != "sink.create" {
			t.Errorf("got %s", line)
		}
	}
}
