package governance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestThePolicyCommands(t *testing.T) {
	o := newOrg(t)
	starter := o.cli("", "policy", "starter", "coding-agent")
	Contains(t, o.cli("\uFEFF"+strings.ReplaceAll(starter, "\n", "\r\n"), "policy", "check", "-"), "is valid")
	Contains(t, o.cli(rules(blocking("a"), "name: b, action: '*', tier: maybe"), "policy", "check", "-"), "line 4", "policy_invalid", "exit status 1")
	Contains(t, o.cli(starter, "policy", "apply", "-", "--key", ""), "--key is empty")
	Equal(t, "apply", o.cli(starter, "policy", "apply", "-"), "The policy of the org is at version 1.\n")
	Contains(t, o.cli(rules(blocking("a")), "policy", "apply", "-", "--key", o.keyID), "warning: ", "key "+o.keyID+" is at version 1")
	Equal(t, "show", o.cli("", "policy", "show"), starter)
	Contains(t, o.cli("", "policy", "ls")+o.cli("", "policy", "history"), "org", o.keyID, "@example.com")

	for args, want := range map[string]string{
		"git.push host=GitHub.com refs=refs/heads/agent/a":                 "autonomous",
		"git.push host=github.com refs=refs/heads/agent/a,refs/heads/main": "approval_required, by org: pushes-outside-agent-branches",
		"process.exec command=a":                                           "autonomous",
		"process.exec command=a --key " + o.keyID:                          "blocked, by key/" + o.keyID + ": no-a: Not a.",
		"egress.connect host=github.com port=22":                           "blocked",
		"egress.connect port=ssh":                                          "hutch: port is not a whole number",
		"process.exec comand=a":                                            `hutch: process.exec has no attribute "comand"`,
	} {
		if got := o.cli("", append([]string{"policy", "explain"}, strings.Fields(args)...)...); !strings.HasPrefix(got, want) {
			t.Errorf("explain %s: %s", args, got)
		}
	}
	Contains(t, o.cli(rules(blocking("z")), "policy", "explain", "process.exec", "command=z", "--file", "-"), "blocked, by org: no-z", "org@2")
	Contains(t, o.cli("", "policy", "rm"), "has no policy")
}

func TestSimulateAndSuggest(t *testing.T) {
	o := newOrg(t)
	sb := Create(t, o.agent, hutch.Options{Network: &hutch.Rules{Allow: []string{"a.test", "b.test"}}})
	fetch := func(address string) error {
		if result := Exec(t, sb, hutch.Argv("curl", "-fsS", "-o", "/dev/null", address)); result.Exit.Code != 0 {
			return os.ErrPermission
		}
		return nil
	}
	for _, script := range []string{": word", ": word", ": fine"} {
		Sh(t, sb, script)
	}
	OK(t, fetch("https://a.test/"))
	Equal(t, "a host that is not allowed", fetch("https://c.test/"), os.ErrPermission)

	suggested := o.cli("", "policy", "suggest", sb.ID)
	Contains(t, suggested, "a.test")
	lacks(t, suggested, "b.test", "c.test")
	draft := filepath.Join(t.TempDir(), "draft.yaml")
	OK(t, os.WriteFile(draft, []byte(rules(blocking("word"), `name: net, action: egress.connect, tier: notify`,
		`name: often, action: process.exec, when: 'command.startsWith("curl")', tier: autonomous, rate: {max: 1, window: 1h, then: blocked}`)), 0o600))
	simulated := strings.Join(strings.Fields(o.cli("", "policy", "simulate", draft)), " ")
	Contains(t, simulated, "4 of ", "2 autonomous blocked org: no-word process.exec : word", "1 autonomous notify org: net egress.connect a.test:443", "org: often process.exec curl")
	lacks(t, simulated, "fine")
	Sh(t, sb, ": word")

	OK(t, fetch("https://b.test/"))
	Must(o.owner.ApplyPolicy(o.ctx, hutch.OrgLevel, suggested))
	Equal(t, "under the suggestion", []error{fetch("https://a.test/"), fetch("https://b.test/")}, []error{nil, os.ErrPermission})
}

func TestTheApprovalCommands(t *testing.T) {
	o := newOrg(t)
	sb := o.sandbox()
	o.asking("")
	var out string
	start := func() (string, func() error) {
		result := meanwhile(func() error { out = o.cli("", "sandbox", "exec", sb.ID, "--", "echo", "risky\x1b[2J"); return nil })
		return o.next(), result
	}
	id, result := start()
	listed := o.cli("", "approvals") + o.cli("", "approvals", "show", id)
	Contains(t, listed, id+"  pending", "command.argv.1:\n  | risky⟨U+001B⟩[2J")
	lacks(t, listed, "\x1b")
	Contains(t, o.cli("", "approvals", "reject", id, "--reason", "No."), "rejected: ")
	OK(t, result())
	Contains(t, out, "Waiting", "/approvals/"+id, "a person rejected this: No.", "exit status")

	id, result = start()
	Contains(t, o.cli("", "approvals", "approve", id, "--for", "1m"), "approved: ", "any process.exec for which only org: ask would ask")
	OK(t, result())
	Contains(t, out, "\nrisky")
	Equal(t, "all of them", strings.Count(o.cli("", "approvals", "ls", "--state", "all", "--json"), "\n"), 2)
}
