package e2e

import (
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestTheCLIManagesATeam(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm := newTeam(t)
	p := tm.join(t, "viewer")
	try := func(line string) (string, error) {
		cmd := hutchCommand(strings.Fields(line)...)
		cmd.Env = append(cmd.Env, "HUTCH_TOKEN="+tm.token)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	run := func(line string) string {
		t.Helper()
		out, err := try(line)
		if err != nil {
			t.Fatalf("%s: %s", line, out)
		}
		return out
	}
	run("role create approver approvals.read,approvals.decide")
	run("role update approver approvals.read sandbox.read")
	Contains(t, run("role ls"), "custom    sandbox.read,approvals.read")
	run("project create prod")
	run("member set " + p.email + " approver --project prod")
	Contains(t, run("member ls --project prod"), p.email+"  approver")
	run("member invite new@example.com --role billing")
	Contains(t, run("member invitations"), "new@example.com  billing")
	run("member withdraw new@example.com")

	first := FindSecret("live", run("key create ci --project prod --scope sandbox.read --expires-in 1h"))
	who := Must(clientWith(t, first).WhoAmI(t.Context()))
	Equal(t, "the key", []any{who.Project, who.Permissions}, []any{"prod", []string{"sandbox.read"}})
	second := FindSecret("live", run("key rotate "+who.CredentialId+" --project prod --overlap 5m"))
	Must(clientWith(t, first).WhoAmI(t.Context()))
	Contains(t, run("key ls --project prod"), second[:17])
	run("key revoke " + who.CredentialId + " --project prod")
	Refused(t, Err(clientWith(t, second).WhoAmI(t.Context())), "unauthenticated")

	// An unset variable must not turn this into a removal from the org.
	out, _ := try("member rm " + p.email + " --project=")
	Contains(t, out, "name a project")
	out, _ = try("key create wide --scope=")
	Contains(t, out, "name a scope")
	run("member rm " + p.email + " --project prod")
	run("project open prod")
	Contains(t, run("project ls"), "prod     open")
	run("project rm prod")
	run("role rm approver")
	run("org rename Acme")
	run("org transfer " + p.email)
	Contains(t, run("member ls --json"), `"owner"`, `"admin"`)
	out, _ = try("org delete Acme")
	Contains(t, out, "org.own")

	sb := Create(t, client, hutch.Options{})
	Equal(t, "with a sandbox token", Sh(t, clientWith(t, run("sandbox token "+sb.ID+" --lifetime 1m")).Sandbox(sb.ID), "echo hi"), "hi")
}
