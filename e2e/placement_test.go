package e2e

import (
	"net/url"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// What needs several nodes is in package survival.

func TestOnlyOwnersAndAdminsSetFloors(t *testing.T) {
	OnOneRuntime(t)
	p, conn := signUp(t), database(t)
	Refused(t, Err(p.client.SetMinTier(t.Context(), "", "gvisor")), "permission_denied")
	person := clientWith(t, p.token)
	for role, may := range map[string]bool{"owner": true, "admin": true, "member": false, "viewer": false} {
		Must(conn.Exec(t.Context(), `UPDATE memberships SET role = $1 WHERE account_id = (SELECT id FROM accounts WHERE email = $2)`, role, p.email))
		Eventually(t, "the role holds", func() bool { return Must(person.WhoAmI(t.Context())).Role == role })
		Equal(t, role+" may", Err(person.SetMinTier(t.Context(), "", "gvisor")) == nil, may)
		Eventually(t, "the page has a form only for those who may", func() bool {
			return strings.Contains(visit(t, p.cookie, "GET", "/placement", nil).body, `name="min_tier"`) == may
		})
	}
}

func TestBadFloorsAreRefusedByName(t *testing.T) {
	OnOneRuntime(t)
	p := signUp(t)
	person := clientWith(t, p.token)
	Contains(t, Refused(t, Err(person.SetMinTier(t.Context(), "", "firecracker")), "invalid_argument").Remediation, "hardware-kvm")
	Contains(t, Refused(t, Err(person.SetMinTier(t.Context(), "bsae", "gvisor")), "template_not_found").Cause, "base")
	Refused(t, Err(person.SetMinTier(t.Context(), "\x00", "gvisor")), "invalid_argument")
	Contains(t, visit(t, p.cookie, "POST", "/placement", url.Values{"min_tier": {"<b>"}}).body, "&lt;b&gt;", "which is no tier", "This installation")
	Contains(t, Refused(t, Err(p.client.Create(t.Context(), hutch.Options{MinTier: "KVM"})), "invalid_argument").Message, "min_tier")
	Refused(t, Err(p.client.Create(t.Context(), hutch.Options{NodeLabels: map[string]string{"a": ""}})), "invalid_argument")
	placement := Must(p.client.Placement(t.Context()))
	Equal(t, "floors", len(placement.MinTier)+len(placement.TemplateMinTiers), 0)

	Must(database(t).Exec(t.Context(), `UPDATE orgs SET template_min_tiers = (SELECT jsonb_object_agg(n, 'kernel') FROM generate_series(1, 256) n) WHERE id = $1`,
		Must(person.WhoAmI(t.Context())).OrgId))
	Refused(t, Err(person.SetMinTier(t.Context(), "base", "kernel")), "limit_exceeded")
	Must(person.SetMinTier(t.Context(), "", "kernel"))
	Must(person.SetMinTier(t.Context(), "7", ""))
	Must(person.SetMinTier(t.Context(), "base", "kernel"))
}

func TestPlacementInTheCLI(t *testing.T) {
	OnOneRuntime(t)
	p := signUp(t)
	run := func(args ...string) string {
		cmd := hutchCommand(args...)
		cmd.Env = append(cmd.Env, "HUTCH_API_KEY="+p.token)
		out, _ := cmd.CombinedOutput()
		return strings.Join(strings.Fields(string(out)), " ")
	}
	Contains(t, run("placement", "floor", "pvm", "--template", "base"), "org none template base pvm", testhost.Runtime()+" kernel linux")
	Contains(t, run("sandbox", "create"), "tier_unavailable", "the template base")
	Contains(t, run("placement", "floor", "", "--template", "base"), "write none")
	Contains(t, run("placement", "show", "--json"), `"pvm"`)
	run("placement", "floor", "none", "--template", "base")
	Contains(t, run("sandbox", "create", "--min-tier", "gvisor"), "tier_unavailable", "the request")
	Contains(t, run("sandbox", "create", "--node-label", "zone=a"), "labels_unavailable", "zone=a")
	Equal(t, "labelling dev's node", run("admin", "set-node", "--data-dir", string(dataDir), "dev", "--label", "zone=a"), "")
	defer run("admin", "set-node", "--data-dir", string(dataDir), "dev", "--unlabel", "zone")
	Eventually(t, "the label shows", func() bool { return strings.Contains(run("placement", "show"), "zone=a") })
	id := run("sandbox", "create", "--min-tier", "kernel", "--node-label", "zone=a")
	Contains(t, run("sandbox", "ls"), "TIER", id, " kernel")
	Contains(t, visit(t, p.cookie, "GET", "/sandboxes", nil).body, "kernel: linux")
	Equal(t, "rm", run("sandbox", "rm", id), "")
}
