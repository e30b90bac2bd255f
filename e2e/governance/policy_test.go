package governance

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

func blocking(word string) string {
	return fmt.Sprintf(`name: no-%s, action: process.exec, when: 'command.contains("%[1]s")', tier: blocked, reason: Not %[1]s.`, word)
}

const allowingAll = `name: all, action: "*", tier: autonomous`

// Not in parallel, as the system's policy holds for the others too.
func TestTheMostRestrictiveLevelWins(t *testing.T) {
	o := signUp(t)
	sb := o.sandbox()
	OK(t, o.try(sb, ": system-word org project key"))
	Contains(t, o.cli(rules(blocking("system-word")), "admin", "policy", "--data-dir", string(dev.DataDir), "-"), "system is at version")
	defer func() {
		Contains(t, o.cli("", "admin", "policy", "--data-dir", string(dev.DataDir), "none"), "has no policy")
	}()
	o.apply(hutch.OrgLevel, blocking("org"), allowingAll)
	o.apply(hutch.ProjectLevel, blocking("project"), allowingAll)
	o.apply(hutch.KeyLevel(o.keyID), blocking("key"), allowingAll)
	for word, rule := range map[string]string{
		"system-word": "system: no-system-word", "org": "org: no-org", "project": "project/default: no-project", "key": "key/" + o.keyID + ": no-key",
	} {
		Contains(t, Refused(t, o.try(sb, "touch ran; : "+word), "policy_blocked").Text(), rule, "Not "+word+".")
	}
	Equal(t, "what ran", Sh(t, sb, "ls"), "")
	Contains(t, o.records(), `"tier":"blocked","rule":"org: no-org"`, `"org@1","project/default@1","key/`+o.keyID+`@1"`, `"outcome":"policy_blocked"`)

	other := signUp(t)
	theirs := other.sandbox()
	OK(t, other.try(theirs, ": org project key"))
	Refused(t, other.try(theirs, ": system-word"), "policy_blocked")
}

func TestASandboxAndItsForksStayUnderTheirCreatorsPolicy(t *testing.T) {
	o := newOrg(t)
	otherID, other := o.newKey()
	o.apply(hutch.KeyLevel(o.keyID), blocking("first"))
	o.apply(hutch.KeyLevel(otherID), blocking("second"))
	sb, own := o.sandbox(), Create(t, other, hutch.Options{DiskMiB: 64})
	fork := Must(other.Sandbox(sb.ID).Fork(o.ctx, 1, hutch.ForkOptions{}))[0]
	defer func() { OK(t, fork.Terminate(o.ctx)) }()

	OK(t, o.try(own, ": first"))
	OK(t, o.try(sb, ": second"))
	Refused(t, o.try(other.Sandbox(sb.ID), ": first"), "policy_blocked")
	Refused(t, o.try(other.Sandbox(sb.ID), ": second"), "policy_blocked")
	for _, word := range []string{"first", "second"} {
		Refused(t, o.try(o.owner.Sandbox(fork.ID), ": "+word), "policy_blocked")
	}

	OK(t, o.try(other.Sandbox(sb.ID), "true"))
	o.apply(hutch.KeyLevel(otherID), `name: offline, action: egress.connect, tier: blocked`)
	Contains(t, Refused(t, o.try(other.Sandbox(sb.ID), "true"), "policy_blocked").Text(), "own sandboxes")
	OK(t, o.try(fork, "true"))
}

func TestPoliciesAreVersionedAndAnInvalidOneChangesNothing(t *testing.T) {
	o := newOrg(t)
	sb := o.sandbox()
	o.apply(hutch.OrgLevel, blocking("one"))
	o.apply(hutch.OrgLevel, blocking("two"))
	o.apply(hutch.OrgLevel, blocking("two"))
	for source, want := range map[string]string{
		rules(blocking("one"), "name: b, action: process.exce, tier: blocked"): "line 4",
		rules("name: b, action: git.push, tier: blocked"):                      "line 3",
		rules("name: b, action: policy.apply, tier: blocked"):                  "line 3",
		"": "",
	} {
		Contains(t, Refused(t, Err(o.owner.ApplyPolicy(o.ctx, hutch.OrgLevel, source)), "policy_invalid").Message, want)
	}
	OK(t, o.try(sb, ": one"))
	Refused(t, o.try(sb, ": two"), "policy_blocked")
	Equal(t, "the latest", Must(o.owner.Policy(o.ctx, hutch.OrgLevel, 0)).Version, 2)
	Equal(t, "the first", Must(o.owner.Policy(o.ctx, hutch.OrgLevel, 1)).Source, rules(blocking("one")))
	Refused(t, Err(o.owner.Policy(o.ctx, hutch.OrgLevel, 9)), "policy_not_found")

	Refused(t, Err(o.agent.RemovePolicy(o.ctx, hutch.OrgLevel)), "permission_denied")
	Refused(t, Err(o.agent.ApplyPolicy(o.ctx, hutch.KeyLevel(o.keyID), rules(allowingAll))), "permission_denied")
	Refused(t, Err(o.owner.ApplyPolicy(o.ctx, hutch.SystemLevel, rules(allowingAll))), "permission_denied")
	for _, scope := range []string{"policy.manage", "approvals.decide", "audit.manage"} {
		_, _, err := o.owner.CreateCredential(o.ctx, hutch.Key, hutch.CredentialOptions{Name: "k", Scopes: []string{scope}})
		Refused(t, err, "permission_denied")
	}
	Equal(t, "after its removal", Must(o.owner.RemovePolicy(o.ctx, hutch.OrgLevel)).Version, 3)
	OK(t, o.try(sb, ": two"))
}

func TestNothingIsAWayRoundARule(t *testing.T) {
	o := newOrg(t)
	sb := Create(t, o.agent, hutch.Options{DiskMiB: 64, Workspace: "w"})
	shell := Must(sb.Start(o.ctx, hutch.Command{Shell: "cat", StdinOpen: true}))
	Must(o.owner.PutSecret(o.ctx, hutch.SecretName{Name: "PAY"}, "a secret's value", hutch.Hosts("api.example.com")))
	Must(sb.Commit(o.ctx, hutch.CommitOptions{}))
	wide := Create(t, o.agent, hutch.Options{DiskMiB: 64, MemoryMiB: 77, Network: &hutch.Rules{Mode: "open"}, Secrets: []hutch.Loan{{Name: "PAY"}}})
	Must(wide.Snapshot(o.ctx, "wide", hutch.SnapshotOptions{}))
	push := func() error {
		return Err(o.agent.PushRevision(o.ctx, "w", "", &hutch.GitOutput{Remote: "https://MISSING.test/A/b.git", Branch: "main"}))
	}
	create := func(options hutch.Options) error {
		made, err := o.agent.Create(o.ctx, options)
		if err == nil {
			err = made.Terminate(o.ctx)
		}
		return err
	}
	restore := func() error { return create(hutch.Options{Snapshot: "wide"}) }
	build := func(b hutch.Build) error {
		b.MemoryMiB, b.DiskMiB = 64, 64
		return Err(o.agent.BuildTemplate(o.ctx, "t", b))
	}
	const guarded = `name: r, action: files.write, when: 'path.startsWith("/tmp/guarded")', tier: blocked`
	for _, c := range []struct {
		rule string
		call func() error
		// unguarded is the call's own error.
		unguarded string
	}{
		{blocking("word"), func() error { return Err(sb.Exec(o.ctx, hutch.Argv("echo", "word"))) }, ""},
		{blocking("word"), func() error { return Err(sb.Start(o.ctx, hutch.Shell(": word"))) }, ""},
		{blocking("word"), func() error { return Err(sb.Stream(o.ctx, hutch.Shell(": word"), &hutch.Output{})) }, ""},
		{blocking("word"), func() error { return Err(sb.Exec(o.ctx, hutch.Command{Shell: "sh", Stdin: []byte(": word")})) }, ""},
		{blocking("word"), func() error {
			return Err(sb.Exec(o.ctx, hutch.Command{Shell: ":", PTY: &hutch.TerminalSize{Cols: 9, Rows: 9}}))
		}, ""},
		{blocking("word"), func() error { return shell.Write(o.ctx, []byte("w")) }, ""},
		{blocking("word"), func() error {
			return build(hutch.Build{Dockerfile: "FROM scratch", Start: &hutch.TemplateCommand{Argv: []string{"/word"}}})
		}, "template_not_ready"},
		{blocking("word"), func() error { return build(hutch.Build{Dockerfile: "FROM scratch\nRUN [\"/word\"]"}) }, "build_failed"},
		{guarded, func() error { return Err(sb.Files.WriteFile(o.ctx, "/tmp/x/../guarded1", nil)) }, ""},
		{guarded, func() error { return Err(sb.Files.Mkdir(o.ctx, "/tmp/guarded2", 0)) }, ""},
		{guarded, func() error { return Err(sb.Files.Move(o.ctx, "/tmp/none", "/tmp/guarded3")) }, "file_not_found"},
		{`name: r, action: secret.lend, when: name == "PAY", tier: blocked`, func() error { return create(hutch.Options{Secrets: []hutch.Loan{{Name: "PAY"}}}) }, ""},
		{`name: r, action: network.update, when: mode == "open", tier: blocked`, func() error { return create(hutch.Options{Network: &hutch.Rules{Mode: " Open"}}) }, ""},
		{`name: r, action: git.push, hosts: [missing.test], when: 'repository == "a/b" && refs[0].name == "refs/heads/main"', tier: blocked`, push, "remote_unavailable"},
		{`name: r, action: egress.connect, hosts: [missing.test], tier: blocked`, push, "remote_unavailable"},
		{`name: r, action: sandbox.create, when: template == "base", tier: blocked`, func() error { return create(hutch.Options{Template: "base:latest"}) }, ""},
		{`name: r, action: sandbox.create, when: template == "base" && memory_mib == 77, tier: blocked`, restore, ""},
		{`name: r, action: network.update, when: mode == "open", tier: blocked`, restore, ""},
		{`name: r, action: secret.lend, when: name == "PAY", tier: blocked`, restore, ""},
	} {
		o.apply(hutch.OrgLevel, c.rule)
		Refused(t, c.call(), "policy_blocked")
		o.apply(hutch.OrgLevel, allowingAll)
		Equal(t, "without "+c.rule, hutch.Code(c.call()), c.unguarded)
	}
	o.apply(hutch.OrgLevel, blocking("word"))
	Equal(t, "the CLI, which closes its command's input", o.cli("", "sandbox", "exec", sb.ID, "--", "cat"), "")
}

func TestAPolicyLocksNobodyOutOfMendingIt(t *testing.T) {
	o := newOrg(t)
	spare, _ := o.newKey()
	sb := Create(t, o.agent, hutch.Options{Timeout: 2 * time.Second, OnTimeout: "terminate", DiskMiB: 64})
	Must(o.owner.ApplyPolicy(o.ctx, hutch.OrgLevel, "version: 1\ndefault: blocked\n"))
	Refused(t, Err(o.owner.Sandbox(sb.ID).Info(o.ctx)), "policy_blocked")
	Eventually(t, "its timer has ended it, as a browser shows", func() bool {
		return strings.Contains(Page(o.browser.Get(dev.URL+"/sandboxes/"+sb.ID)), `data-state="terminated"`)
	})
	OK(t, o.owner.RevokeCredential(o.ctx, hutch.Key, spare))
	Must(o.owner.RemovePolicy(o.ctx, hutch.OrgLevel))
}

func TestARateEscalatesAndItsWindowSlides(t *testing.T) {
	o := newOrg(t)
	one, two := o.sandbox(), o.sandbox()
	rated := func(per, then string) {
		o.apply(hutch.OrgLevel, fmt.Sprintf(`name: %s, action: process.signal, tier: autonomous, rate: {max: 3, window: 1h, per: %[1]s, then: %s}`, per, then))
	}
	// It counts once a policy has let it go, whatever then becomes of it.
	signal := func(sb *hutch.Sandbox) error { return sb.Process("none").Kill(o.ctx) }
	codes := func(sandboxes ...*hutch.Sandbox) (all string) {
		for _, sb := range sandboxes {
			all += map[string]string{"process_not_found": "+", "policy_blocked": "-", "approval_pending": "?"}[hutch.Code(signal(sb))]
		}
		return all
	}
	rated("sandbox", "blocked")
	Equal(t, "per sandbox", codes(one, one, one, one, two, one), "+++-+-")
	Must(o.database().Exec(o.ctx, `UPDATE rate_hits SET at = at - interval '1 hour' WHERE org_id = $1 AND number = 1`, o.id))
	Equal(t, "once the first has left the window", codes(one, one), "+-")

	rated("key", "approval_required")
	Equal(t, "per key", codes(one, two, one, two), "+++?")
	_, other := o.newKey()
	Equal(t, "another key", codes(other.Sandbox(two.ID)), "+")
	Must(o.owner.Approve(o.ctx, o.next(), 0))
	Equal(t, "once approved", codes(two, two), "+?")
}

func TestRecordsHaveNoSecretAndNoInput(t *testing.T) {
	o := newOrg(t)
	sb := o.sandbox()
	o.apply(hutch.OrgLevel, `name: n, action: process.exec, tier: notify`, `name: in, action: process.stdin, tier: autonomous`)
	Must(o.owner.PutSecret(o.ctx, hutch.SecretName{Name: "PAY"}, "the-vaults-own-canary", hutch.Hosts("api.example.com")))
	Exec(t, sb, hutch.Command{Shell: "cat; : visible the-vaults-own-canary API_TOKEN=guessed-canary", Stdin: []byte("stdin-canary"), Env: map[string]string{"A": "env-canary"}})
	Sh(t, sb, ": "+strings.Repeat("x", limits.RecordedText-8)+"the-vaults-own-canary")
	Must(sb.Files.WriteFile(o.ctx, "file", []byte("file-canary")))
	Must(sb.Lend(o.ctx, hutch.Inline("OWN", "the-sandboxs-own-canary", hutch.Hosts("api.example.com"))))
	Sh(t, sb, ": inline the-sandboxs-own-canary")
	records := o.records()
	Contains(t, records, "visible [secret] API_TOKEN=[masked]", "inline [secret]", `"tier":"notify"`, `"clipped":true`, `"key:`+o.keyID+`"`)
	lacks(t, records, "canary", "xthe-va")
}

func TestAReceiptSaysWhatRanAndWhatDidNot(t *testing.T) {
	o := newOrg(t)
	sb := o.sandbox()
	o.apply(hutch.OrgLevel, blocking("word"), `name: ask, action: process.exec, when: 'command.contains("risky")', tier: approval_required`)
	process := Must(sb.Start(o.ctx, hutch.Command{ID: "x", Shell: "exit 7"}))
	Refused(t, Err(sb.Exec(o.ctx, hutch.Command{ID: "x", Shell: ": word"})), "policy_blocked")
	o.pending(Err(sb.Exec(o.ctx, hutch.Command{ID: "x", Shell: ": risky"})))
	Must(process.Attach(o.ctx, &hutch.Output{}))
	Sh(t, sb, ":"+strings.Repeat(" ", limits.RecordedText)+"hidden")
	Must(o.database().Exec(o.ctx, `UPDATE sandboxes SET tier = 'hardware-kvm' WHERE id = $1`, sb.ID))

	receipt := Must(audit.VerifyReceipt([]byte(o.cli("", "sandbox", "receipt", sb.ID)), ""))
	var commands []string
	for _, c := range receipt.Commands {
		commands = append(commands, fmt.Sprint(strings.TrimSpace(c.Command), " ", c.Status, " ", c.Clipped))
	}
	Equal(t, "commands", commands, []string{"exit 7 exited false", ": word refused false", ": risky refused false", ": exited true"})
	Contains(t, fmt.Sprint(receipt.Gaps), "clipped")
	Equal(t, "the tier", receipt.Sandbox.Tier, testhost.Runtime())
}
