package identity

import (
	"strings"
	"testing"

	"hutch.dev/hutch/controlplane"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	hutch "hutch.dev/hutch/sdk/go"
)

// org has a provider and a verified domain, at which anyone can join as a member. Its owner has not been through that provider.
type org struct {
	*hutch.Client
	t                 *testing.T
	owner             *browser
	id, domain, email string
}

func newOrg(t *testing.T) *org {
	o, ctx := &org{t: t, owner: newBrowser(t, mailing), domain: unique() + ".test"}, t.Context()
	o.email = "owner@" + o.domain
	o.owner.through("", newSubject(o.email, nil))
	o.Client = o.owner.token()
	o.id = Must(o.WhoAmI(ctx)).OrgId
	Must(o.SetProvider(ctx, &hutch.Provider{Issuer: world.IssuerURL, ClientId: o.id, ClientSecret: world.ClientSecret}))
	Must(o.AddDomain(ctx, o.domain))
	outside.Publish("_hutch."+o.domain, "v=spf1 -all", o.proofOf(o.domain))
	Must(o.VerifyDomain(ctx, o.domain))
	Must(o.SetGroupRoles(ctx, "member"))
	return o
}

func (o *org) proofOf(domain string) string {
	for _, d := range Must(o.SSO(o.t.Context())).Domains {
		if d.Name == domain {
			return d.RecordValue
		}
	}
	return ""
}

func (o *org) newSubject() string { return newSubject(unique()+"@"+o.domain, nil) }

func (o *org) roleOf(email string) string {
	for _, m := range Must(o.Members(o.t.Context(), "")) {
		if m.Email == email {
			return m.Role
		}
	}
	return ""
}

// askAgain makes the provider's next confirmation of a subject due, and waits until condition holds of its identity.
func (o *org) askAgain(subject, condition string) {
	o.t.Helper()
	sql(o.t, `UPDATE identities SET confirm_at = now() WHERE realm = $1 AND subject = $2`, o.id, subject)
	Eventually(o.t, condition, func() bool {
		return holds(o.t, condition+` FROM identities WHERE realm = $1 AND subject = $2`, o.id, subject)
	})
}

func TestAnOrgsSessionReachesThatOrgAlone(t *testing.T) {
	t.Parallel()
	o, other, ctx := newOrg(t), newOrg(t), t.Context()
	email := "person@" + o.domain
	whole, confined := signUp(t, email), newBrowser(t, mailing)
	home := Must(whole.token().WhoAmI(ctx)).OrgId
	invitation := Must(other.Invite(ctx, email, "member")).Invitation.Id
	confined.through(o.id, newSubject(email, nil))

	Equal(t, "the org, and the person's own", []int{confined.get("/keys?in=" + o.id).status, confined.get("/keys?in=" + home).status}, []int{200, 404})
	for _, path := range []string{"/account", "/orgs"} {
		text := confined.get(path).text
		Equal(t, path+" tells of what is elsewhere", strings.Contains(text, home) || strings.Contains(text, whole.address) || strings.Contains(text, invitation), false)
	}
	login := startLogin(t)
	Equal(t, "a token for another org", confined.post("/cli", "code", login.code, "decision", "allow", "place", home+"/default").status, 404)
	Equal(t, "its token's org", Must(confined.token("sandbox.read").WhoAmI(ctx)).OrgId, o.id)
	for path, fields := range map[string][]string{
		"/account/password": {"current", password, "new", password}, "/account/two-step/begin": {"password", password},
		"/account/sessions/end-others": nil, "/orgs": {"name", "another"}, "/orgs/accept": {"id", invitation},
	} {
		Equal(t, path+" from the org's session", confined.post(path, fields...).status, 403)
		defer func() { Equal(t, path+" from a whole one", whole.post(path, fields...).status, 303) }()
	}
	for _, path := range []string{"/account/two-step", "/account/two-step/off", "/account/two-step/codes", "/account/sessions/end", "/account/unlink"} {
		Equal(t, path, confined.post(path).status, 403)
	}
	Equal(t, "secrets that are stored as they are", holds(t, `EXISTS (SELECT FROM providers WHERE position($1::bytea IN sealed) > 0)
		OR EXISTS (SELECT FROM identities WHERE position('refresh-'::bytea IN refresh_sealed) > 0)`, world.ClientSecret), false)
	Must(o.DeleteProvider(ctx))
	Equal(t, "who is in without the provider", []bool{confined.signedIn(), whole.signedIn()}, []bool{false, true})
}

func TestARequiredProviderMustKeepConfirming(t *testing.T) {
	t.Parallel()
	o, ctx := newOrg(t), t.Context()
	email := "person@" + o.domain
	subject, b, byPassword := newSubject(email, nil), newBrowser(t, mailing), signUp(t, email)
	b.through(o.id, subject)
	token, key := b.token("sandbox.read"), Client(t, mailing.url, FindSecret("live", b.post("/keys", "name", "k", "scope", "sandbox.read").text))
	keys := "/keys?in=" + o.id
	Equal(t, "a password's session, before", byPassword.get(keys).status, 200)

	Refused(t, Err(o.RequireProvider(ctx, true)), "locked_out")
	o.owner.through(o.id, newSubject(o.email, nil))
	Must(o.RequireProvider(ctx, true))
	Equal(t, "a password's session", byPassword.get(keys).to(), "/signin/sso?next=%2Fkeys%3Fin%3D"+o.id+"&org="+o.id)
	Equal(t, "its form", byPassword.post(keys, "name", "k", "scope", "sandbox.read").status, 403)
	byPassword.through(o.id, subject)
	Equal(t, "once through the provider, and still whole", []int{byPassword.get(keys).status, byPassword.post("/orgs", "name", "mine").status}, []int{200, 303})
	works := func(want bool) {
		t.Helper()
		Eventually(t, "sessions and token follow the provider", func() bool {
			return (b.get(keys).status == 200) == want && (byPassword.get(keys).status == 200) == want && (Err(token.WhoAmI(ctx)) == nil) == want
		})
	}

	// A provider that is down ends nothing until its word has run out, and the same refresh token works afterwards.
	describe(subject, email, world.Claims{world.Down: true})
	o.askAgain(subject, `confirm_at > now()`)
	works(true)
	sql(t, `UPDATE identities SET confirmed_until = now() WHERE subject = $1`, subject)
	works(false)
	Refused(t, Err(token.WhoAmI(ctx)), "provider_required")
	describe(subject, email, nil)
	o.askAgain(subject, `confirmed_until > now()`)
	works(true)

	// The issuer takes a refresh token once, so this also shows that the new one was kept.
	outside.Issuer.Set(subject, nil)
	o.askAgain(subject, `refresh_sealed IS NULL`)
	works(false)
	Must(key.WhoAmI(ctx))
	describe(subject, email, nil)
	newBrowser(t, mailing).through(o.id, subject)
	Must(token.WhoAmI(ctx))
	Equal(t, "the old sessions, after a new sign-in", []int{b.get(keys).status, byPassword.get(keys).status}, []int{303, 303})

	Refused(t, Err(o.RemoveDomain(ctx, o.domain)), "locked_out")
	Refused(t, Err(o.SetProvider(ctx, &hutch.Provider{Issuer: world.IssuerURL + "/other", ClientId: o.id})), "locked_out")
	Must(o.SetProvider(ctx, &hutch.Provider{Issuer: world.IssuerURL, ClientId: o.id, GroupsClaim: "teams"}))
	Equal(t, "with the secret that was kept", newBrowser(t, mailing).through(o.id, subject).status, 303)
	OK(t, mailing.LiftRequirement(ctx, o.id))
	Eventually(t, "a password is enough again", func() bool { return byPassword.get(keys).status == 200 })
}

func TestAnOrgsProviderTakesOverNoAccount(t *testing.T) {
	t.Parallel()
	o := newOrg(t)
	email := "person@" + o.domain
	own, subject := squat(t, email), newSubject(email, nil)
	token := own.token()
	Contains(t, newBrowser(t, mailing).through(o.id, subject).text, "Sign in with its password")
	Equal(t, "from its own session", []any{own.through(o.id, subject).status, o.roleOf(email)}, []any{303, "member"})
	Must(token.WhoAmI(t.Context()))
	Equal(t, "from then on", []int{newBrowser(t, mailing).through(o.id, subject).status, newBrowser(t, mailing).signIn(email, password).status}, []int{303, 303})
}

func TestAProviderHonoursOnlyAnInvitationThatStillHolds(t *testing.T) {
	t.Parallel()
	o, ctx := newOrg(t), t.Context()
	arrive := func(name string) *browser {
		b := newBrowser(t, mailing)
		b.through(o.id, newSubject(name+"@"+o.domain, nil))
		return b
	}
	Must(o.Invite(ctx, "first@"+o.domain, "admin"))
	Must(arrive("first").token(controlplane.RolePermissions...).Invite(ctx, "second@"+o.domain, "admin"))
	Equal(t, "while its maker may", o.roleOf("first@"+o.domain), "admin")
	OK(t, o.SetMember(ctx, "first@"+o.domain, "viewer", ""))
	arrive("second")
	Equal(t, "once they may not", o.roleOf("second@"+o.domain), "member")
}

func TestARequiredProviderTrapsNobody(t *testing.T) {
	t.Parallel()
	o, ctx, email := newOrg(t), t.Context(), newEmail()
	outsider := signUp(t, email)
	outsider.post("/orgs/accept", "id", Must(o.Invite(ctx, email, "member")).Invitation.Id)
	o.owner.through(o.id, newSubject(o.email, nil))
	Must(o.RequireProvider(ctx, true))
	Refused(t, o.TransferOrg(ctx, email), "last_owner")
	Equal(t, "leaving", []any{outsider.post("/orgs/leave", "org", o.id).status, o.roleOf(email)}, []any{303, ""})
	newBrowser(t, mailing).through(o.id, newSubject("heir@"+o.domain, nil))
	OK(t, o.TransferOrg(ctx, "heir@"+o.domain))
}

func TestGroupsDecideRoles(t *testing.T) {
	t.Parallel()
	o, ctx := newOrg(t), t.Context()
	email, subject, ownerSubject, b := "person@"+o.domain, unique(), newSubject(o.email, nil), newBrowser(t, mailing)
	arrive := func(groups ...string) string {
		describe(subject, email, world.Claims{"groups": groups})
		b.through(o.id, subject)
		return o.roleOf(email)
	}
	Must(o.SetGroupRoles(ctx, ""))
	Equal(t, "with no role for everyone", arrive(), "")
	Equal(t, "an account is left of that", holds(t, `EXISTS (SELECT FROM accounts WHERE email = $1)`, email), false)
	Must(o.Invite(ctx, email, "viewer"))
	Equal(t, "with an invitation", arrive(), "viewer")

	Must(o.CreateRole(ctx, "auditor", "sandbox.read"))
	roles := []*hutch.GroupRole{{Group: "leads", Role: "admin"}, {Group: "cn=audit", Role: " Auditor "}}
	Refused(t, Err(o.owner.token("org.own", "sandbox.read").SetGroupRoles(ctx, "", roles...)), "permission_denied")
	Refused(t, Err(o.SetGroupRoles(ctx, "owner")), "invalid_argument")
	Refused(t, Err(o.SetGroupRoles(ctx, "absent")), "role_not_found")
	Must(o.SetGroupRoles(ctx, "", roles...))
	Refused(t, o.DeleteRole(ctx, "auditor"), "in_use")
	Equal(t, "by the first group that matches", arrive("cn=audit", "leads"), "admin")
	Equal(t, "an admin's own provider", b.post("/sso/provider", "issuer", world.IssuerURL+"/other", "client_id", "mine").status, 403)

	describe(subject, email, world.Claims{"groups": "cn=audit"})
	o.askAgain(subject, `confirm_at > now()`)
	Eventually(t, "the role follows without a sign-in", func() bool { return o.roleOf(email) == "auditor" })
	Equal(t, "in no group", []any{arrive("others"), b.signedIn()}, []any{"auditor", false})

	Must(o.SetGroupRoles(ctx, "viewer", append(roles, &hutch.GroupRole{Group: "founders", Role: "owner"})...))
	o.owner.through(o.id, ownerSubject)
	Equal(t, "the only owner, in no group", o.roleOf(o.email), "owner")
	Equal(t, "another", arrive("founders"), "owner")
	o.owner.through(o.id, ownerSubject)
	Equal(t, "the first, now", o.roleOf(o.email), "viewer")

	// A deleted org frees its domain, and leaves nothing behind.
	heir := b.token()
	OK(t, heir.DeleteOrg(ctx, Must(heir.WhoAmI(ctx)).OrgName))
	Eventually(t, "the org is gone", func() bool { return holds(t, `NOT EXISTS (SELECT FROM domains WHERE org_id = $1)`, o.id) })
}
