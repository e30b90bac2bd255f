package audit

import (
	"context"
	"crypto/rand"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func asJSON(value any) string { return string(Must(json.Marshal(value))) }

func TestASandboxsLifeIsInTheTrailAndOnItsReceipt(t *testing.T) {
	o, ctx, value, content := newOrg(t), t.Context(), rand.Text(), rand.Text()
	sb := Create(t, o.agent, hutch.Options{
		Network: hutch.Allow("api.test"), Secrets: []hutch.Loan{hutch.Inline("KEY", value, hutch.Hosts("api.test"))}, Workspace: "w", Env: map[string]string{"A": content},
	})
	Must(sb.Files.WriteFile(ctx, "/workspace/file", []byte(content)))
	Sh(t, sb, `cat /workspace/file; curl -sf -H "Authorization: $KEY" https://api.test/used`)
	Exec(t, sb, hutch.Shell("curl -s b.test; exit 3"))
	Refused(t, Err(sb.Exec(ctx, hutch.Argv("no-such-program"))), "command_not_found")
	Contains(t, strings.Join(Must(sb.Receipt(ctx)).Gaps, " "), "had not ended")
	Must(sb.Pause(ctx, hutch.PauseOptions{}))
	Must(sb.Resume(ctx, hutch.ResumeOptions{}))
	info := Must(sb.Info(ctx))
	OK(t, sb.Terminate(ctx))

	text := run(t, 0, []string{"HUTCH_URL=" + dev.URL, "HUTCH_API_KEY=" + o.key}, "", "sandbox", "receipt", sb.ID)
	key := Must(o.agent.AuditKey(ctx))
	r := Must(hutch.VerifyReceipt(text, key))
	Equal(t, "the sandbox", []string{r.Sandbox.TemplateDigest, r.Sandbox.Tier, r.Sandbox.State}, []string{info.TemplateDigest, info.Tier, "terminated"})
	Equal(t, "gaps", r.Gaps, []string{})
	Contains(t, asJSON(r.Commands), `exit 3","status":"exited","exit_code":3`, `"no-such-program","status":"refused","error":"command_not_found"`)
	Contains(t, asJSON(r.HostsReached), `[{"host":"api.test","port":443,"connections":1,"requests":1,"bytes_sent":`)
	Contains(t, asJSON(r.HostsNotReached), `[{"host":"b.test","denied":`)
	Equal(t, "secrets", asJSON([]any{r.SecretsLent, r.SecretsUsed}), `[["KEY"],[{"name":"KEY","host":"api.test","requests":1}]]`)
	Contains(t, run(t, 0, nil, "\uFEFF"+text, "audit", "verify", "-", "--key", key), "receipt of sandbox "+sb.ID+" is intact", "started through the API")
	Contains(t, run(t, 1, nil, strings.Replace(text, `"exit_code": 3`, `"exit_code": 0`, 1), "audit", "verify", "-"), "was modified")

	var events []string
	for _, e := range slices.Backward(o.search(hutch.AuditFilter{Sandbox: sb.ID, Kind: "event"})) {
		events = append(events, e.Action)
	}
	Equal(t, "events", events, []string{"sandbox.created", "sandbox.paused", "sandbox.resumed", "revision.created", "sandbox.terminated"})
	var used map[string]float64
	OK(t, json.Unmarshal(r.Sandbox.Resources, &used))
	if ran := used["running_seconds"]; ran <= 0 || ran >= r.Sandbox.EndedAt.Sub(r.Sandbox.CreatedAt).Seconds()-0.001 || used["memory_mib_seconds"] < ran*64 {
		t.Errorf("it used %v from %v to %v, with a pause", used, r.Sandbox.CreatedAt, r.Sandbox.EndedAt)
	}

	uses := o.search(hutch.AuditFilter{Action: "secret.use", Actor: o.email})
	if len(uses) != 1 || uses[0].Result == nil {
		t.Fatalf("uses of secrets: %s", asJSON(uses))
	}
	Contains(t, uses[0].Result.Line, `"type":"agent","kind":"sandbox"`, `"delegation":["person:`, `"key:`, `"sandbox:`+sb.ID, `"outcome":"ok"`, `"GET /used"`, `"duration_us"`)
	Contains(t, o.hutch(0, "audit", "ls", "--action", "egress.*", "--outcome", "denied", "--since", "1h"), "egress.dns", "denied", "host=b.test")
	export := o.hutch(0, "audit", "export")
	Contains(t, export, "account.sign_up", "key.create", fmt.Sprintf(`"hash":%q`, r.Chain.Hash))
	for _, private := range []string{value, content, o.key, o.token} {
		Equal(t, "a value in the trail or the receipt", strings.Contains(export+text, private), false)
	}
	Refused(t, Err(dev.Client.Sandbox(sb.ID).Receipt(ctx)), "sandbox_not_found")

	o.meddle(`UPDATE audit_chain SET line = replace(line, 'exit 3', 'exit 4') WHERE org_id = $1`)
	Refused(t, Err(sb.Receipt(ctx)), "audit_broken")
}

func TestSearchAndExportFindTheSameRecords(t *testing.T) {
	o, ctx, absent := newOrg(t), t.Context(), strings.Repeat("a", 26)
	const hostile = "\x1b[2J<script>alert(1)</script>;=cmd()"
	Refused(t, Err(o.agent.Sandbox(absent).Exec(ctx, hutch.Shell(hostile))), "sandbox_not_found")
	Refused(t, Err(o.agent.AuditStatus(ctx)), "permission_denied")
	between := time.Now()
	for range 105 {
		Must(o.agent.Placement(ctx))
	}
	exec := o.search(hutch.AuditFilter{Action: "process.exec"})[0]
	for want, filters := range map[int][]hutch.AuditFilter{
		0: {{Action: "process.exec", Outcome: "ok"}, {Action: "process.exec", Since: between}, {Actor: absent}, {Project: "other"}, {Sandbox: "' OR 1=1"}},
		1: {
			{Action: " Process.* "}, {Sandbox: absent}, {Request: exec.RequestID}, {Outcome: "sandbox_not_found"}, {Outcome: "permission_denied"},
			{Action: "process.exec", Until: between}, {Sandbox: absent, Actor: strings.ToUpper(o.email)}, {Sandbox: absent, Actor: exec.Actor.Delegation[0]},
		},
		105: {{Action: "placement.get"}, {Actor: exec.Actor.ID, Since: between}, {Actor: exec.Actor.String(), Since: between, Outcome: "ok"}},
	} {
		for _, f := range filters {
			requests := map[string]bool{}
			for _, e := range o.search(f) {
				Equal(t, "an intent, once, with its outcome", e.Kind == "intent" && !requests[e.RequestID] && e.Result != nil && e.Result.RequestID == e.RequestID, true)
				requests[e.RequestID] = true
			}
			Equal(t, fmt.Sprintf("%+v", f), len(requests), want)
		}
	}
	for _, f := range []hutch.AuditFilter{{Action: "process"}, {Kind: "x"}, {Actor: "nobody@example.com"}, {Sandbox: "\x00"}, {Since: time.Now(), Until: between}, {After: new(int64(-1))}} {
		Refused(t, o.person.ExportAudit(ctx, f, "jsonl", nil), "invalid_argument")
	}
	Refused(t, o.person.ExportAudit(ctx, hutch.AuditFilter{}, "xml", nil), "invalid_argument")

	Equal(t, "a filtered export", o.hutch(0, "audit", "export", "--sandbox", absent), exec.Line+"\n"+exec.Result.Line+"\n")
	table := o.hutch(0, "audit", "export", "--sandbox", absent, "--format", "csv")
	rows := Must(csv.NewReader(strings.NewReader(table)).ReadAll())
	var details struct{ Command string }
	OK(t, json.Unmarshal([]byte(rows[1][slices.Index(rows[0], "details")]), &details))
	Equal(t, "as CSV", []any{len(rows), details.Command, strings.Contains(table, ";=")}, []any{3, hostile, false})
	Equal(t, "from the console", Page(o.browser.Get(dev.URL+"/audit?export=csv&sandbox="+absent)), table)
	shown := o.hutch(0, "audit", "ls", "--sandbox", absent) + Page(o.browser.Get(dev.URL+"/audit?sandbox="+absent))
	Contains(t, shown, `\x1b[2J<script>`, "&lt;script&gt;")
	Equal(t, "an escape on the terminal, or a script on the page", []any{strings.Contains(shown, "\x1b"), strings.Count(shown, "<script>")}, []any{false, 1})
	Contains(t, o.hutch(0, "audit", "ls", "-n", "1", "--json", "--action", "placement.get"), `{"record":{"v":1`, `"outcome":{"v":1`, "there are more")
}

func TestATailFollowsAndAddsOnlyItsOwnRecord(t *testing.T) {
	o := newOrg(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var seen []string
	for r, err := range o.person.TailAudit(ctx, hutch.AuditFilter{After: &Must(o.person.AuditCheckpoint(ctx)).Seq}) {
		if OK(t, err); r.Action == "audit.get_checkpoint" {
			continue
		}
		seen = append(seen, r.Kind+" "+r.Action)
		if r.Action == "audit.tail" {
			Must(o.agent.Placement(ctx))
		} else if r.Kind == "outcome" {
			break
		}
	}
	seen = slices.DeleteFunc(seen, func(s string) bool { return strings.HasPrefix(s, "checkpoint") })
	Equal(t, "records", seen, []string{"intent audit.tail", "intent placement.get", "outcome placement.get"})
}

func TestAReceiptHasPoliciesAndApprovals(t *testing.T) {
	o, ctx := newOrg(t), t.Context()
	sb := Create(t, o.agent, hutch.Options{})
	const rules = `
version: 1
rules:
  - {name: ask, action: process.exec, when: 'command.contains("ask")', tier: approval_required}
  - {name: never, action: process.exec, when: 'command.contains("never")', tier: blocked}
`
	Must(o.person.ApplyPolicy(ctx, hutch.OrgLevel, rules))
	Refused(t, Err(sb.Exec(ctx, hutch.Shell("echo never"))), "policy_blocked")
	Must(o.person.ApplyPolicy(ctx, hutch.OrgLevel, rules+"# Again."))
	ran := make(chan error)
	go func() { ran <- Err(sb.Exec(ctx, hutch.Shell("echo ask"))) }()
	var id string
	Eventually(t, "it has asked", func() bool {
		for approval, err := range o.person.Approvals(ctx, "pending", sb.ID) {
			id = Must(approval, err).Id
		}
		return id != ""
	})
	Must(o.person.Approve(ctx, id, 0))
	OK(t, <-ran)

	r := Must(sb.Receipt(ctx))
	Equal(t, "policies and commands", []any{r.Policies, len(r.Commands)}, []any{[]string{"org@1", "org@2"}, 2})
	Contains(t, asJSON(r.Commands), `"echo never","status":"refused","error":"policy_blocked","rule":"`, `"echo ask","status":"exited","exit_code":0,"rule":"`, `"approval":"`+id)
	Contains(t, asJSON(r.Approvals), `[{"id":"`+id+`","action":"process.exec"`, `"decision":"approve","decided_by":"person:`)
}
