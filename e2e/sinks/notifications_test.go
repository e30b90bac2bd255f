package sinks

import (
	"context"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

const policy = `version: 1
rules:
  - {name: deploys, action: process.exec, when: command.contains("deploy"), tier: approval_required, reason: It ships.}
  - {name: watched, action: process.exec, when: command.contains("watched"), tier: notify}
`

func TestPeopleHearOfApprovals(t *testing.T) {
	o, hook, slack := newOrg(t), receive(t, nil), receive(t, saying("ok"))
	// A viewer doesn't decide, and the server knows no mailbox for one who does.
	viewer := "viewer-" + o.email
	for email, role := range map[string]string{viewer: "viewer", "gone-" + o.email: "member"} {
		o.sql(`WITH a AS (INSERT INTO accounts (id, email, password_hash) VALUES ($2, $2, '') RETURNING id) INSERT INTO memberships SELECT $1, id, $3 FROM a`, email, role)
	}
	o.add("hook", "webhook", &hutch.SinkDestination{Url: hook.URL}, "notifications")
	Must(o.cli(slack.URL+"/services/T/B/the-token", "sink", "add", "slack", "slack"))
	Must(o.cli("", "sink", "add", "email", "mail"))
	Must(o.ApplyPolicy(t.Context(), hutch.OrgLevel, policy))
	sb := Create(t, o.agent, hutch.Options{DiskMiB: 64})
	// hear returns all the mail, once every sink has that many notifications of a type.
	hear := func(name string, count int, title string) (text string) {
		t.Helper()
		Eventually(t, "the webhook has "+name, func() bool { return len(hook.events(name)) == count })
		seq := hook.events(name)[count-1].Data.Seq
		Eventually(t, "Slack and the mailbox have it", func() bool {
			return Must(database.Exec(t.Context(), `UPDATE sinks SET due_at = now() WHERE org_id = $1 AND cursor < $2`, o.id, seq)).RowsAffected() == 0
		})
		for _, m := range mailbox.For(o.email) {
			text += m.Text
		}
		Contains(t, text, title)
		Contains(t, slack.text(), title)
		return text
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ran := make(chan error, 1)
	go func() { ran <- Err(sb.Exec(ctx, hutch.Shell("echo deploy '<!channel>' https://evil.example"))) }()
	text := hear("approval.request", 1, "Approval needed: process.exec")
	link := hook.events("approval.request")[0].ConsoleURL
	id, ok := strings.CutPrefix(link, dev.URL+"/approvals/")
	m := mailbox.For(o.email)[0]
	Equal(t, "the mail", []any{ok, m.Subject, m.TLS, m.SignedIn}, []any{true, "[Hutch] Approval needed: process.exec", true, true})
	for _, message := range []string{text, slack.text()} {
		Contains(t, message, link, "<!channel>", "https[:]//evil.example", "Why: It ships.", "Sandbox: "+sb.ID)
	}
	Contains(t, Page(o.browser.Get(link)), "It ships.")
	Must(o.Approve(t.Context(), id, 0))
	OK(t, <-ran)
	Contains(t, hear("approval.decide", 1, "Approved: process.exec"), "By: "+o.email)

	// While the sinks wait, a flood gathers into one message.
	o.await("mail", "due_at > now()")
	before := len(mailbox.For(o.email))
	for range 25 {
		Sh(t, sb, "echo watched")
	}
	Sh(t, sb, "echo unremarkable")
	o.catchUp("hook")
	Contains(t, hear("policy.notify", 25, "For your notice: process.exec"), "echo watched", "And 15 more.")
	all := mailbox.For(o.email)
	Equal(t, "mail since, its subject, and the viewer's", []any{len(all) - before, all[before].Subject, len(mailbox.For(viewer))}, []any{1, "[Hutch] 25 notifications", 0})
	Equal(t, "the webhook's", []int{len(hook.events("approval.decide")), len(hook.events("policy.notify")), len(hook.all())}, []int{1, 25, 27})
	Contains(t, o.log("mail"), "delivered notifications", "answered 550 for gone-")
	Equal(t, "Slack's address", []string{slack.all()[0].uri, o.sink("slack").Address}, []string{"/services/T/B/the-token", slack.URL + "/…"})

	// Whoever has left the org gets no more.
	Must(o.cli("", "sink", "set", "mail", "--to", strings.ToUpper(viewer)))
	Must(o.TestSink(t.Context(), "mail"))
	o.sql(`DELETE FROM memberships WHERE org_id = $1 AND account_id = $2`, viewer)
	Contains(t, Refused(t, Err(o.TestSink(t.Context(), "mail")), "sink_failed").Message, "none of its recipients")
	Equal(t, "the viewer's mail", len(mailbox.For(viewer)), 1)
}
