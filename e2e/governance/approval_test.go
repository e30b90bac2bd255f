package governance

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/limits"
	hutch "hutch.dev/hutch/sdk/go"
)

// asking has commands with the word in them wait.
func (o *org) asking(more string) {
	o.apply(hutch.OrgLevel, `name: ask, action: process.exec, when: 'command.contains("risky")', tier: approval_required, reason: It is risky.`+more,
		`name: input, action: [process.stdin, terminal.open], tier: autonomous`)
}

const risky = "echo risky >>ran"

func (o *org) ran(sb *hutch.Sandbox) string { return Sh(o.t, sb, "cat ran 2>/dev/null | wc -l") }

func TestAnApprovalIsForOneIdenticalCall(t *testing.T) {
	o := newOrg(t)
	sb, another := o.sandbox(), o.sandbox()
	o.asking("")
	id := o.pending(o.try(sb, risky))
	Equal(t, "a repeat's request", o.pending(o.try(sb, risky)), id)
	own, a := Must(o.agent.Approval(o.ctx, id)), Must(o.owner.Approval(o.ctx, id))
	Equal(t, "what its key sees", fmt.Sprint(own.State, own.Summary, own.Details), "pending[]")
	Equal(t, "the request", []string{a.State, a.Summary, a.Rule, a.Reason, a.SandboxId}, []string{"pending", "process.exec " + risky, "org: ask", "It is risky.", sb.ID})
	Equal(t, "its lifetime", a.ExpiresAt.AsTime().Sub(a.CreatedAt.AsTime()), 24*time.Hour)
	Refused(t, Err(o.agent.Approve(o.ctx, id, 0)), "permission_denied")
	_, otherKey := o.newKey()
	Refused(t, Err(otherKey.Approval(o.ctx, id)), "approval_not_found")
	Must(o.owner.Approve(o.ctx, id, 0))
	Equal(t, "before the repeat", o.ran(sb), "0")

	for _, err := range []error{
		o.try(sb, risky+" "), o.try(another, risky), o.try(otherKey.Sandbox(sb.ID), risky),
		Err(sb.Exec(o.ctx, hutch.Command{Shell: risky, User: "root"})), Err(sb.Exec(o.ctx, hutch.Command{Shell: risky, Stdin: []byte("x")})),
		Err(sb.Exec(o.ctx, hutch.Command{Shell: risky, Env: map[string]string{"BASH_ENV": "x"}})),
	} {
		if o.pending(err) == id {
			t.Error("another call has the same request")
		}
	}
	OK(t, o.try(sb, risky))
	if o.pending(o.try(sb, risky)) == id || Must(o.owner.Approval(o.ctx, id)).UsedAt == nil {
		t.Error("the approval is not used up")
	}
	Equal(t, "runs", o.ran(sb), "1")
	Contains(t, o.records(), `"action":"approval.request"`, `"action":"approval.decide"`, `"tier":"approval_required","rule":"org: ask","policies":["org@1"],"approval":"`+id)
}

func TestTheApproverSeesWhatWillHappenAndNoSecret(t *testing.T) {
	o := newOrg(t)
	sb := o.sandbox()
	Must(o.owner.PutSecret(o.ctx, hutch.SecretName{Name: "PAY"}, "the-vaults-own-canary", hutch.Hosts("api.example.com")))
	o.apply(hutch.OrgLevel, `name: ask, action: [process.exec, process.stdin, secret.lend], tier: approval_required`)
	long := strings.Repeat("x", 5000) + "; the end \u202e<b>"
	id := o.pending(Err(sb.Exec(o.ctx, hutch.Command{
		Argv: []string{"sh", "-c", long, "the-vaults-own-canary"}, User: "root", Stdin: []byte("typed-input caf\xe9"), Env: map[string]string{"LD_PRELOAD": "/tmp/a.so", "GH_TOKEN": "guessed-canary"},
	})))
	shown := o.shown(id) + o.shown(o.pending(Err(sb.Lend(o.ctx, hutch.Inline("A", "inline-canary", hutch.Hosts("a.example"))))))
	Contains(t, shown, "command.argv.1: -c\n", "; the end ⟨U+202E⟩<b>\n", "command.argv.3: [secret]\n", "command.user: root", "command.stdin: typed-input caf⟨E9⟩",
		"command.env.LD_PRELOAD: /tmp/a.so", "command.env.GH_TOKEN: [masked]", "secret.value: [secret]", "secret.policy.hosts.0: a.example")
	lacks(t, shown, "canary")
	Contains(t, Page(o.browser.Get(dev.URL+"/approvals/"+id)), "&lt;b&gt;")

	var stored string
	OK(t, o.database().QueryRow(o.ctx, `SELECT string_agg(a::text || encode(shown, 'escape'), '') FROM approvals a WHERE org_id = $1`, o.id).Scan(&stored))
	lacks(t, stored+o.records(), "canary", "typed-input", "/tmp/a.so")
}

func TestClientsWaitByDefault(t *testing.T) {
	o := newOrg(t)
	sb, ctx := o.sandbox(), t.Context()
	Must(sb.Files.WriteFile(ctx, "file", []byte("old")))
	o.apply(hutch.OrgLevel, `name: ask, action: [process.exec, files.write, files.read, sandbox.create], tier: approval_required`)
	var streamed bytes.Buffer
	var read []byte
	for _, call := range []func() error{
		func() error { return Err(sb.Exec(ctx, hutch.Shell("true"))) },
		func() error { return Err(sb.Stream(ctx, hutch.Shell("echo hi"), &hutch.Output{Stdout: &streamed})) },
		func() error {
			return Err(sb.Files.Write(ctx, "file", iotest.OneByteReader(strings.NewReader("new")), 0))
		},
		func() (err error) { read, err = sb.Files.ReadFile(ctx, "file"); return err },
		func() error { return Must(o.agent.Create(ctx, hutch.Options{})).Terminate(ctx) },
	} {
		result := meanwhile(call)
		Must(o.owner.Approve(ctx, o.next(), 0))
		OK(t, result())
	}
	Equal(t, "results", streamed.String()+string(read), "hi\nnew")

	result := meanwhile(func() error { return Err(sb.Stream(ctx, hutch.Shell(risky), &hutch.Output{})) })
	Must(o.owner.Reject(ctx, o.next(), "Use the staging one."))
	Contains(t, Refused(t, result(), "approval_rejected").Message, "Use the staging one.")
	o.pending(o.try(sb, risky))
}

func TestAnUploadsApprovalIsBoundToItsContent(t *testing.T) {
	o := newOrg(t)
	sb := o.sandbox()
	o.apply(hutch.OrgLevel, `name: ask, action: files.write, tier: approval_required`)
	write := func(content string) error { return Err(sb.Files.WriteFile(o.ctx, "file", []byte(content))) }
	padding := strings.Repeat(" ", limits.ShownBody)
	id := o.pending(write("agreed" + padding + "1"))
	Contains(t, o.shown(id), "path: file", "content: [only the start of 262151 bytes", "agreed")
	Must(o.owner.Approve(o.ctx, id, 0))
	other := o.pending(write("agreed" + padding + "2"))
	OK(t, write("agreed"+padding+"1"))
	Equal(t, "the file", Sh(t, sb, "tr -d ' ' <file"), "agreed1")

	dir := t.TempDir()
	OK(t, os.WriteFile(dir+"/run.sh", []byte("echo hi"), 0o700))
	Contains(t, o.shown(o.pending(sb.Files.UploadTree(o.ctx, dir, "tree"))), `-rwx------ 7 "run.sh"`, "content of run.sh: echo hi")

	large := strings.Repeat("x", limits.HeldUpload+1)
	Refused(t, write(large), "limit_exceeded")
	Must(o.owner.Approve(o.ctx, other, time.Minute))
	OK(t, write(large))
}

func TestAnApprovalForATimeCoversOneSandboxAndOneRule(t *testing.T) {
	o := newOrg(t)
	sb, another := o.sandbox(), o.sandbox()
	o.asking("")
	o.apply(hutch.ProjectLevel, `name: also, action: process.exec, when: 'command.contains("worse")', tier: approval_required`)
	id, waiting := o.pending(o.try(sb, risky)), o.pending(o.try(sb, ": risky too"))
	Must(o.owner.Approve(o.ctx, id, time.Hour))
	Equal(t, "another that was pending", Must(o.owner.Approval(o.ctx, waiting)).State, "approved")
	for _, script := range []string{risky, risky, ": risky too", ": risky again"} {
		OK(t, o.try(sb, script))
	}
	o.pending(o.try(sb, ": risky and worse"))
	o.pending(o.try(another, risky))
	Must(o.database().Exec(o.ctx, `UPDATE approvals SET covers_until = now() WHERE org_id = $1 AND covers_until IS NOT NULL`, o.id))
	o.pending(o.try(sb, risky))
	o.pending(o.try(sb, ": risky too"))
}

func TestALateOrASecondDecisionIs409(t *testing.T) {
	o := newOrg(t)
	sb := o.sandbox()
	status := func(id string) int {
		req := Must(http.NewRequest("POST", dev.URL+"/hutch.v1.ApprovalService/DecideApproval", strings.NewReader(`{"decision": "approve", "id": "`+id+`"}`)))
		req.Header = http.Header{"Authorization": {"Bearer " + o.token}, "Content-Type": {"application/json"}}
		res := Must(o.browser.Do(req))
		Page(res, nil)
		return res.StatusCode
	}
	o.asking("")
	id := o.pending(o.try(sb, risky))
	Equal(t, "statuses", []int{status(id), status(id)}, []int{200, 409})
	Refused(t, Err(o.owner.Reject(o.ctx, id, "")), "approval_decided")

	ended := o.pending(o.try(sb, ": risky at the end"))
	o.asking(", approval: {expires: 1s}")
	late := Refused(t, Err(sb.Exec(t.Context(), hutch.Shell(": risky and late"))), "approval_timed_out").ApprovalID
	Equal(t, "when late", status(late), 409)
	OK(t, sb.Terminate(o.ctx))
	Equal(t, "after its sandbox's end", Must(o.agent.AwaitApproval(o.ctx, ended)).State, "timed_out")
	Contains(t, o.records(), `"action":"approval.expire"`)
	Refused(t, o.try(sb, risky), "sandbox_not_running")
}

func TestTheKeysOwnerCanBeKeptFromApproving(t *testing.T) {
	o := newOrg(t)
	sb, conn := o.sandbox(), o.database()
	member := func(role string) *hutch.Client {
		other := signUp(t)
		Must(conn.Exec(o.ctx, `WITH m AS (UPDATE memberships SET org_id = $1, role = $3 WHERE org_id = $2) UPDATE credentials SET org_id = $1 WHERE org_id = $2`, o.id, other.id, role))
		return other.owner
	}
	viewer, colleague := member("viewer"), member("member")
	o.asking(", approval: {not_owner: true}")
	id := o.pending(o.try(sb, risky))
	Contains(t, Refused(t, Err(o.owner.Approve(o.ctx, id, 0)), "permission_denied").Text(), "not_owner")
	Refused(t, Err(viewer.Approve(o.ctx, id, 0)), "permission_denied")
	Must(colleague.Approve(o.ctx, id, time.Hour))
	OK(t, o.try(sb, risky))
	// What they approved for the key doesn't cover themselves.
	o.pending(o.try(colleague.Sandbox(sb.ID), risky))
}

func TestPendingRequestsAreBoundedAndKeepASandboxAwake(t *testing.T) {
	o := newOrg(t)
	o.asking("")
	idle := func() *hutch.Sandbox { return Create(t, o.agent, hutch.Options{Idle: time.Second, DiskMiB: 64}) }
	sb := idle()
	var ids []string
	for i := range limits.PendingApprovals {
		ids = append(ids, o.pending(o.try(sb, fmt.Sprint(": risky ", i))))
	}
	Refused(t, o.try(sb, risky), "limit_exceeded")
	later := idle()
	Eventually(t, "one that was idle later is paused", func() bool { return Must(later.Info(o.ctx)).State == "paused" })
	Equal(t, "the one that waits", Must(sb.Info(o.ctx)).State, "running")
	Must(o.owner.Reject(o.ctx, ids[0], ""))
	o.pending(o.try(sb, risky))
}

func TestAnActionWithinAnotherWaitsInPlace(t *testing.T) {
	o := newOrg(t)
	o.apply(hutch.OrgLevel, `name: ask, action: [template.build, template.publish], tier: approval_required`)
	build := hutch.Build{Dockerfile: "FROM scratch\nENV A=b", MemoryMiB: 64, DiskMiB: 64, Log: io.Discard}
	result := meanwhile(func() error { return Err(o.agent.BuildTemplate(t.Context(), "t", build)) })
	for _, action := range []string{"template.build", "template.publish"} {
		Equal(t, "the request", Must(o.owner.Approve(o.ctx, o.next(), 0)).Action, action)
	}
	OK(t, result())
}

func TestTheConsoleDecides(t *testing.T) {
	o := newOrg(t)
	sb := o.sandbox()
	o.asking("")
	id := o.pending(o.try(sb, risky))
	before := strings.Count(o.records(), "approval.list")
	Contains(t, Page(o.browser.Get(dev.URL+"/approvals?live=1")), "/approvals/"+id)
	Equal(t, "records of a refresh", strings.Count(o.records(), "approval.list"), before)
	form := url.Values{"decision": {"reject"}, "note": {"Not today."}, "for_seconds": {"900"}}
	Contains(t, Page(o.browser.PostForm(dev.URL+"/approvals/"+id, form)), "None is pending")
	Contains(t, Page(o.browser.PostForm(dev.URL+"/approvals/"+id, form)), "is rejected already")
	Contains(t, Page(o.browser.Get(dev.URL+"/approvals?state=rejected")), id)
	Contains(t, Refused(t, o.try(sb, risky), "approval_rejected").Message, "Not today.")
}

func TestAnApprovalIsOfWhatANameMeantThen(t *testing.T) {
	o := newOrg(t)
	sb := Create(t, o.agent, hutch.Options{DiskMiB: 64, Workspace: "w"})
	commit := func(text string) string {
		Sh(t, sb, "echo "+text+" >/workspace/file")
		return Must(sb.Commit(o.ctx, hutch.CommitOptions{})).Revision.Id
	}
	push := func() error {
		return Err(o.agent.PushRevision(o.ctx, "w", "", &hutch.GitOutput{Remote: "https://missing.test/a.git"}))
	}
	o.apply(hutch.OrgLevel, `name: ask, action: git.push, hosts: [missing.test], tier: approval_required`)
	revision := commit("agreed")
	id := o.pending(push())
	Contains(t, o.shown(id), "revision: "+revision)
	Must(o.owner.Approve(o.ctx, id, 0))
	commit("slipped in")
	Must(o.owner.Approve(o.ctx, o.pending(push()), 0))
	Refused(t, push(), "remote_unavailable")
}
