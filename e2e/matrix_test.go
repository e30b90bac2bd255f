package e2e

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hutch.dev/hutch/controlplane"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/gateway"
	"hutch.dev/hutch/internal/ids"
	hutch "hutch.dev/hutch/sdk/go"
)

// What each role allows, as the manual has it.
const (
	agentMay   = "sandbox.read sandbox.create sandbox.manage process.read process.exec files.read files.write secrets.read secrets.write templates.read templates.write "
	anyoneMay  = "tokens.manage members.read "
	paying     = "billing.read billing.manage "
	billingMay = anyoneMay + paying
	viewerMay  = anyoneMay + "sandbox.read keys.read policy.read "
	memberMay  = viewerMay + agentMay + "keys.manage approvals.read approvals.decide "
	leadMay    = memberMay + "secrets.manage policy.manage audit.read " // An admin of one project.
	adminMay   = leadMay + paying + "org.manage audit.manage members.manage roles.manage projects.manage "
	customMay  = "tokens.manage approvals.read approvals.decide files.read "
)

// standing is where a caller is, seen from the target.
type standing int

const (
	inside standing = iota
	otherProject
	otherOrg
)

// caller has a cookie for pages, a credential for the API, or both.
type caller struct {
	name, may          string
	where              standing
	cookie, credential string
	// barred means that they can't enter the target's project at all.
	barred bool
}

func (c caller) can(permission string) bool {
	return permission == "" || permission == "org.read" || slices.Contains(strings.Fields(c.may), permission)
}

// ofOrg is whether all of an org's projects share what the route names.
func (r route) ofOrg() bool {
	return !strings.Contains(r.path+r.body, "$PROJECT") && !strings.Contains(r.path+r.body, "$BUILD") &&
		(strings.HasPrefix(r.needs, "templates.") || r.wide || r.needs != "" && strings.Contains(
			anyoneMay+paying+"org.manage audit.manage members.manage roles.manage projects.manage org.own", r.needs))
}

// matrix is an org whose closed project "work" holds the target.
type matrix struct {
	team
	callers []caller
	removed caller
	last    target
	// spent means that a route may have changed it.
	spent bool
	// The operator and the other org are made when they are first needed, and last as long as test.
	test     *testing.T
	operator team
	other    string
}

func newMatrix(t *testing.T) *matrix {
	m, ctx := &matrix{team: newTeam(t), spent: true, test: t}, t.Context()
	Must(m.admin.CreateProject(ctx, "work", false))
	Must(m.admin.CreateProject(ctx, "other", false))
	Must(m.admin.CreateRole(ctx, "approver", strings.Fields(customMay)...))
	add := func(name, may string, where standing, p *person) {
		m.callers = append(m.callers, caller{name, may, where, p.cookie, p.token, where != inside && may != adminMay})
	}
	joined := func(role, project, projectRole string) *person {
		p := m.join(t, role)
		OK(t, m.admin.SetMember(ctx, p.email, projectRole, project))
		return m.in(t, p, project)
	}
	m.person = m.in(t, m.person, "work")
	add("the owner", adminMay+"org.own", inside, m.person)
	administrator, neighbour, stranger := m.join(t, "admin"), joined("member", "other", "admin"), signUp(t)
	add("an admin", adminMay, inside, m.in(t, administrator, "work"))
	add("a member", memberMay, inside, joined("member", "work", "member"))
	add("a viewer", viewerMay, inside, joined("viewer", "work", "viewer"))
	add("billing", billingMay, inside, joined("billing", "work", "billing"))
	add("a custom role", customMay, inside, joined("approver", "work", "approver"))
	add("the project's admin", leadMay+paying, inside, joined("billing", "work", "admin"))
	add("an admin who is in another project", adminMay, otherProject, administrator)
	add("another project's admin", leadMay, otherProject, neighbour)
	add("another org's owner", adminMay+"org.own", otherOrg, stranger)
	gone := m.in(t, m.join(t, "admin"), "work")
	Must(m.admin.RemoveMember(ctx, gone.email, "", false))
	m.removed = caller{cookie: gone.cookie, credential: gone.token}
	m.callers = append(m.callers,
		caller{name: "a key", may: agentMay, credential: m.key},
		caller{name: "another project's key", may: agentMay, where: otherProject, credential: neighbour.key},
		caller{name: "another org's key", may: agentMay, where: otherOrg, credential: stranger.key})
	t.Cleanup(func() {
		for _, c := range []*hutch.Client{m.client, neighbour.client, administrator.client, stranger.client} {
			for sandbox := range c.List(context.Background(), hutch.Filter{States: []string{"starting", "running", "paused"}}) {
				OK(t, c.Sandbox(sandbox.Id).Terminate(context.Background()))
			}
		}
	})
	return m
}

var leavesItUsable = regexp.MustCompile(`/(SetTimeout|ResumeSandbox|CreateSandboxToken|CreateSnapshot|CreateWorkspace|CommitWorkspace|RestoreRevision|PushRevision|` +
	`ResizeTerminal|ConnectSecret|BuildTemplate|TagTemplate|resume|lend|connect|suggest)$`)

// targetFor makes a new one, which is slow, only after a route that has changed the last.
func (m *matrix) targetFor(t *testing.T, name string, r route) target {
	Eventually(t, "the builds that the last route detached have ended", func() (idle bool) {
		OK(t, m.conn.QueryRow(t.Context(), `SELECT NOT EXISTS (SELECT FROM template_builds WHERE org_id = $1 AND ended_at IS NULL)`, m.org).Scan(&idle))
		return idle
	})
	if m.spent {
		if m.last.sandbox != nil {
			OK(t, m.last.sandbox.Terminate(t.Context()))
		}
		m.last = newTarget(t, m.person)
	}
	spares := strings.Contains(r.path+r.body, "$SPARE") || strings.Contains(r.path+r.body, "$MEMBER")
	if v := &m.last; spares {
		v.spare, v.member = strings.ToLower(rand.Text()), ids.New()
		Must(m.conn.Exec(t.Context(), `WITH a AS (INSERT INTO accounts (id, email, password_hash) VALUES ($2, $2 || '@example.com', ''))
			INSERT INTO memberships (org_id, account_id, role) VALUES ($1, $2, 'viewer')`, m.org, v.member))
		Must(m.admin.CreateProject(t.Context(), v.spare, false))
		Must(m.admin.CreateRole(t.Context(), v.spare, "sandbox.read"))
		Must(m.admin.Invite(t.Context(), v.spare+"@example.com", ""))
		OK(t, m.admin.SetMember(t.Context(), v.member, "viewer", v.spare))
	}
	m.spent = r.names && !spares && !readsOnly.MatchString(name) && !leavesItUsable.MatchString(name)
	return m.last
}

// door is the API, or the pages.
type door struct {
	pages  bool
	routes map[string]route
	call   func(t *testing.T, name string, r route, v target, c caller) response
	// outcome is "", "denied", "absent", "signed out", or another error.
	outcome func(response) string
}

var apiDoor = door{false, apiRoutes, func(t *testing.T, name string, r route, v target, c caller) response {
	return aim(t, name, r, v, c.credential)
}, func(res response) string {
	if res.code() == "" && res.status != 200 {
		return res.body
	}
	return outcomeOf(res.code())
}}

var pageDoor = door{true, pageRoutes, func(t *testing.T, name string, r route, v target, c caller) response {
	method, path, _ := strings.Cut(name, " ")
	_, place, _ := strings.Cut(c.cookie, "hutch_place=")
	return send(t, "", method, v.fill(cmp.Or(r.path, path)), Must(url.ParseQuery(v.fill(r.body))).Encode(),
		map[string]string{"Cookie": c.cookie, "Hutch-Place": place, "Content-Type": "application/x-www-form-urlencoded"})
}, func(res response) string {
	if strings.HasPrefix(res.header.Get("Location"), "/signin") {
		return "signed out"
	} else if res.status < 400 {
		return ""
	}
	return cmp.Or(map[int]string{400: "invalid_argument", 403: "denied", 404: "absent", 409: "conflict"}[res.status], res.body)
}}

func outcomeOf(code string) string {
	if strings.HasSuffix(code, "_not_found") {
		return "absent"
	}
	return cmp.Or(map[string]string{"permission_denied": "denied", "unauthenticated": "signed out"}[code], code)
}

// TestEveryRouteForEveryRoleOrgAndProject takes its routes from the table that TestEveryRouteIsListed holds complete.
func TestEveryRouteForEveryRoleOrgAndProject(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	for what, d := range map[string]door{"api": apiDoor, "pages": pageDoor} {
		t.Run(what, func(t *testing.T) {
			Parallel(t)
			m := newMatrix(t)
			for i, name := range slices.Sorted(maps.Keys(d.routes)) {
				r := d.routes[name]
				v := m.targetFor(t, name, r)
				t.Run(strings.ReplaceAll(name, "/", " "), func(t *testing.T) {
					if r.needs == controlplane.Operate {
						m.leaveToTheOperator(t, d, name, r, v)
						return
					}
					allowed := m.refuseOthers(t, d, name, r, v)
					if !d.pages {
						m.useLeastToken(t, name, r, v)
					} else if !r.own { // Each role in turn is the one that finds the target whole.
						allowed = slices.Concat(allowed[i%len(allowed):], allowed[:i%len(allowed)])
					}
					var repeated string // What the first caller leaves for the next.
					for j, c := range allowed {
						res := d.call(t, name, r, v, c)
						if j == 0 && !d.pages || j == 1 && d.pages {
							repeated = d.outcome(res)
						}
						whole := !r.own && readsOnly.MatchString(name) || j == 0 && d.pages
						if got := d.outcome(res); whole && got != outcomeOf(r.refusal) ||
							!r.own && (got == "denied" || !whole && got == "absent" && repeated != got) || got == "signed out" || res.status >= 500 {
							t.Errorf("%s got %d %.600s", c.name, res.status, got)
						}
					}
				})
			}
		})
	}
}

// refuseOthers returns the callers who may use the route on the target, having seen that nobody else learns or changes anything.
func (m *matrix) refuseOthers(t *testing.T, d door, name string, r route, v target) (allowed []caller) {
	before := v.state(t, m.conn)
	Equal(t, "without a credential", d.outcome(d.call(t, name, r, v, caller{})), "signed out")
	if res := d.call(t, name, r, v, m.removed); d.outcome(res) != map[bool]string{false: "signed out", true: "absent"}[d.pages] && name != "GET /orgs" || v.leaksIn(res.body, r) {
		t.Errorf("a removed admin got %d", res.status)
	}
	for _, c := range m.callers {
		permitted := c.can(r.needs) && (!r.wide || c.can("projects.manage"))
		reaches := c.where == inside || c.where == otherProject && (r.ofOrg() || !c.barred && c.cookie != "" && strings.Contains(r.path, "$PROJECT"))
		if d.pages && c.cookie == "" {
			continue
		} else if permitted && c.can(r.also) && reaches {
			allowed = append(allowed, c)
			continue
		}
		res := d.call(t, name, r, v, c)
		switch got := d.outcome(res); {
		case !permitted && got != "denied" && (got != "absent" || c.where == inside && !r.names),
			permitted && r.names && got != "absent" && (got != "denied" || c.can(r.also)),
			res.status >= 500:
			t.Errorf("%s got %d %.600s", c.name, res.status, got)
		}
		if c.where == otherProject { // Templates are the org's.
			res.body = strings.ReplaceAll(res.body, "tpl:"+privateText, "")
		}
		// An admin's trail is the whole org's.
		if v.leaksIn(res.body, r) && c.where != inside && (c.where == otherOrg || c.barred || c.cookie == "" || r.needs != "audit.read") ||
			c.where == otherOrg && (strings.Contains(res.body, m.org) || strings.Contains(res.body, m.email)) {
			t.Errorf("%s saw %.3000s", c.name, res.body)
		}
		if c.barred && d.pages && r.needs != "" {
			c.cookie = sessionAlone(c.cookie) + "; hutch_place=" + m.org + "/work"
			if res = d.call(t, name, r, v, c); res.status != 404 || v.leaksIn(res.body, r) {
				t.Errorf("%s, naming the target's project, got %d", c.name, res.status)
			}
		}
	}
	if after := v.state(t, m.conn); after != before {
		t.Errorf("the target has lost %q, and gained %q", linesOnlyIn(before, after), linesOnlyIn(after, before))
	}
	return allowed
}

// useLeastToken shows that the route's permission is needed, and is enough.
func (m *matrix) useLeastToken(t *testing.T, name string, r route, v target) {
	if r.needs != "" {
		others := slices.DeleteFunc(slices.Clone(controlplane.AllPermissions), func(p string) bool { return p == r.needs })
		Equal(t, "with every other permission", aim(t, name, r, v, mint(t, m.token, hutch.Token, others...)).code(), "permission_denied")
	}
	least := []string{cmp.Or(r.needs, "files.read"), cmp.Or(r.also, "sandbox.read"), "sandbox.create"}
	if r.grants {
		least = controlplane.AllPermissions
	}
	res := aim(t, name, r, v, mint(t, m.token, hutch.Token, least...))
	streamed := strings.HasPrefix(res.header.Get("Content-Type"), "application/connect+") // Which has its error at its end.
	if (res.status == 200) != (r.refusal == "" || streamed) || res.code() != r.refusal {
		t.Errorf("the owner got %d %s", res.status, res.body)
	}
	Eventually(t, "the owner's call has its intent and its outcome on record", func() bool {
		var outcomes []string
		OK(t, m.conn.QueryRow(t.Context(), `SELECT array_agg(outcome ORDER BY seq) FROM `+Records+` WHERE org_id = $1 AND request_id = $2 AND request_id <> ''`,
			m.org, res.header.Get(gateway.RequestIDHeader)).Scan(&outcomes))
		// A build's publishing is an action of its own, and so is the commit at a terminate.
		return len(outcomes) == 2+2*strings.Count(name, "BuildTemplate")+2*strings.Count(name+"$", "TerminateSandbox$") && outcomes[0] == "intent"
	})
}

func linesOnlyIn(a, b string) []string {
	return slices.DeleteFunc(strings.Split(a, "\n"), func(line string) bool { return slices.Contains(strings.Split(b, "\n"), line) })
}

func TestAnAccountsOwnRoutesNeedItsSession(t *testing.T) {
	OnOneRuntime(t)
	forAnyone := regexp.MustCompile(` /(signin|signup|forgot|reset|verify|static|v1/stripe|v1/nodes/join|llms\.txt|openapi\.json|docs)\b|/(Start|Poll)Login$`)
	for _, name := range slices.DeleteFunc(slices.Clone(openRoutes), forAnyone.MatchString) {
		d := map[bool]door{true: apiDoor, false: pageDoor}[strings.Contains(name, "/hutch.v1.") || strings.HasSuffix(name, " /mcp")]
		Equal(t, name, d.outcome(d.call(t, name, route{}, target{sandbox: client.Sandbox("")}, caller{})), "signed out")
	}
}
