package e2e

import (
	"net/url"
	"regexp"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestTheConsoleGetsRoundNoPolicy(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm, ctx := newTeam(t), t.Context()
	sb := Create(t, tm.client, hutch.Options{})
	Sh(t, sb, "mkdir d; echo "+privateText+" >d/f")
	downloads := func() []int {
		file := "/sandboxes/" + sb.ID + "/file?path="
		return []int{visit(t, tm.cookie, "GET", file+"d/f", nil).status, visit(t, tm.cookie, "GET", file+"d&tree=1", nil).status}
	}
	Equal(t, "without a policy", downloads(), []int{200, 200})
	Must(tm.admin.ApplyPolicy(ctx, hutch.OrgLevel, `{version: 1, rules: [
		{name: unread, action: [files.read, files.read_tree], tier: blocked}, {name: asks, action: template.build, tier: approval_required}]}`))
	Equal(t, "with one", downloads(), []int{403, 403})

	build := func(label string) response {
		return visit(t, tm.cookie, "POST", "/templates", url.Values{"name": {"tagged:v1"}, "source": {"FROM scratch\nLABEL a=" + label}})
	}
	held := regexp.MustCompile(`href="/approvals/(\w{26})"`).FindStringSubmatch(build("harmless").body)[1]
	Contains(t, visit(t, tm.cookie, "GET", "/approvals/"+held, nil).body, "LABEL a=harmless", "<bdi>"+tm.email)
	visit(t, tm.cookie, "POST", "/approvals/"+held, url.Values{"decision": {"approve"}})
	Contains(t, build("swapped").body, "Send this again")
	Equal(t, "what was approved", build("harmless").status, 303)
	Eventually(t, "the form offers the template by its tag", func() bool {
		return strings.Contains(visit(t, tm.cookie, "GET", "/sandboxes/new", nil).body, `value="tagged:v1"`)
	})
	Contains(t, visit(t, tm.cookie, "GET", "/sandboxes/"+sb.ID+"/timeline", nil).body, "by the key", "of "+tm.email)
	Contains(t, visit(t, tm.cookie, "GET", "/policy/suggest", nil).body, "has no page")
}
