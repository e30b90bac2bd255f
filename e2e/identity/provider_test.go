package identity

import (
	"maps"
	"net/url"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/limits"
	hutch "hutch.dev/hutch/sdk/go"
)

func describe(subject, email string, more world.Claims) {
	claims := world.Claims{"email": email, "email_verified": true}
	maps.Copy(claims, more)
	outside.Issuer.Set(subject, claims)
}

// newSubject returns someone whom the issuer knows.
func newSubject(email string, more world.Claims) string {
	subject := unique()
	describe(subject, email, more)
	return subject
}

// leave goes to an org's provider, or the installation's, and returns where that sends the browser back to.
func (b *browser) leave(org, subject string, more ...string) string {
	b.t.Helper()
	leaving := b.post("/signin/sso", append([]string{"org", org}, more...)...)
	request, found := strings.CutPrefix(leaving.header.Get("Refresh"), "0; url=")
	if !found {
		b.t.Fatal("no way to the provider:", leaving.text)
	}
	return outside.Issuer.Authorize(request, subject)
}

func (b *browser) through(org, subject string, more ...string) page {
	b.t.Helper()
	return b.get(b.leave(org, subject, more...))
}

func TestALyingProviderLetsNobodyIn(t *testing.T) {
	t.Parallel()
	email := "k" + newEmail()
	for _, lie := range []struct {
		claims world.Claims
		says   string
	}{
		{world.Claims{"nonce": "another"}, "nonce is wrong"},
		{world.Claims{"nonce": ""}, "nonce is wrong"},
		{world.Claims{world.Forged: true}, "wrong signature"},
		{world.Claims{"iss": world.IssuerURL + "/other"}, "wrong signature, issuer"},
		{world.Claims{"aud": "another"}, "or audience"},
		{world.Claims{"aud": []string{"installation", "another"}, "azp": "another"}, "another client"},
		{world.Claims{"exp": 1}, "has expired"},
		{world.Claims{"sub": ""}, "no fit subject"},
		{world.Claims{"email_verified": false}, "has not verified"},
		{world.Claims{"email_verified": "false"}, "has not verified"},
		{world.Claims{"email_verified": nil}, "has not verified"},
		{world.Claims{"email": nil}, "no email address"},
		{world.Claims{"email": "\u212a" + email[1:]}, "no email address"},
		{world.Claims{"email": nil, world.UserInfo: world.Claims{"sub": "another", "email": email, "email_verified": true}}, "about someone else"},
		{world.Claims{"email_verified": nil, world.UserInfo: world.Claims{"email_verified": true}}, "has not verified"},
		{world.Claims{"padding": strings.Repeat("x", limits.ProviderAnswer)}, "has no token"},
		{world.Claims{world.Down: true}, "answered 503"},
	} {
		b := newBrowser(t, mailing)
		Contains(t, b.through("", newSubject(email, lie.claims)).text, lie.says)
		Equal(t, lie.says+": is in", b.signedIn(), false)
	}
	Equal(t, "the truth", newBrowser(t, mailing).through("", newSubject(email, nil)).to(), "/start")
}

func TestAnAnswerIsForOneBrowserAndOneProvider(t *testing.T) {
	t.Parallel()
	o := newOrg(t)
	subject, b, victim := newSubject(newEmail(), nil), newBrowser(t, mailing), newBrowser(t, mailing)
	answer := b.leave("", subject)
	Contains(t, victim.get(answer).text, "began in another browser")
	own := victim.leave("", subject)
	Contains(t, victim.get(answer).text, "began in another browser")
	// With the right state, someone else's code fails at the provider, for its PKCE challenge.
	Contains(t, victim.get(strings.Replace(own, find(`code=(\w+)`, own), find(`code=(\w+)`, answer), 1)).text, "invalid_grant")

	Contains(t, b.get(b.leave("", subject)+"&iss="+url.QueryEscape(world.IssuerURL+"/other")).text, "another provider")
	// An org's provider sends the browser on to the installation's, in the hope of being handed its code.
	Contains(t, b.get(strings.Replace(b.leave(o.id, subject), "/"+o.id, "", 1)).text, "another provider")
	Equal(t, "who is in", []bool{b.signedIn(), victim.signedIn()}, []bool{false, false})

	answer = b.leave("", subject)
	Equal(t, "once, and again", []int{b.get(answer).status, b.get(answer).status}, []int{303, 404})
}

func TestAnIdentityIsItsIssuerAndSubject(t *testing.T) {
	t.Parallel()
	email, moved := newEmail(), newEmail()
	first, subject := signUp(t, email), newSubject(email, nil)
	who := func(subject string) string {
		b := newBrowser(t, mailing)
		b.through("", subject)
		return Must(b.token().WhoAmI(t.Context())).Email
	}
	Equal(t, "by a verified address", who(subject), email)
	describe(subject, moved, nil)
	Equal(t, "after the address has changed there", who(subject), email)
	heir := newSubject(email, nil)
	Contains(t, newBrowser(t, mailing).through("", heir).text, "belongs to someone else")
	first.post("/account/unlink", "id", find(`(?s)/account/unlink".*?name="id" value="(\w+)"`, first.get("/account").text))
	Equal(t, "once unlinked", []string{who(heir), who(subject)}, []string{email, moved})
}

func TestATenantsProviderGoesThroughTheGuard(t *testing.T) {
	t.Parallel()
	o, ctx := newOrg(t), t.Context()
	set := func(issuer string) error {
		return Err(o.SetProvider(ctx, &hutch.Provider{Issuer: issuer, ClientId: "c", ClientSecret: world.ClientSecret}))
	}
	Contains(t, Refused(t, set("https://private.test/"+o.id), "provider_failed").Message, "private address")
	Contains(t, Refused(t, set(mailing.url), "provider_failed").Message, "loopback address")
	Contains(t, Refused(t, set("http://issuer.test"), "invalid_argument").Message, "https://")
	Contains(t, Refused(t, set(world.IssuerURL+"/"), "provider_failed").Message, "calls itself")
	Equal(t, "requests that arrived", len(outside.Seen("private.test/"+o.id)), 0)
	OK(t, set(world.IssuerURL+"/private"))
	Contains(t, newBrowser(t, mailing).through(o.id, o.newSubject()).text, "private address")

	sql(t, `INSERT INTO private_grants VALUES ($1, '', $2)`, o.id, world.Private+"/32")
	Refused(t, set("https://private.test/"+o.id), "provider_failed")
	Equal(t, "requests that arrived with a grant", len(outside.Seen("private.test/"+o.id)), 1)
}

func TestADomainBelongsToOneOrg(t *testing.T) {
	t.Parallel()
	o, rival, ctx := newOrg(t), newOrg(t), t.Context()
	Refused(t, Err(rival.AddDomain(ctx, "not a domain")), "invalid_argument")
	Must(rival.AddDomain(ctx, " @"+strings.ToUpper(o.domain)+". "))
	Contains(t, Refused(t, Err(rival.VerifyDomain(ctx, o.domain)), "domain_unverified").Message, "has no TXT record")
	subject, b := o.newSubject(), newBrowser(t, mailing)
	Contains(t, b.through(rival.id, subject).text, "not at a domain that the org has verified")
	Contains(t, b.through(o.id, newSubject("a@sub."+o.domain, nil)).text, "not at a domain that the org has verified")
	Contains(t, b.post("/signin/sso", "email", "a@sub."+o.domain).text, "No org signs in")
	Contains(t, b.post("/signin/sso", "email", "A@"+o.domain).header.Get("Refresh"), o.id)
	b.through(o.id, subject)

	outside.Publish("_hutch."+o.domain, o.proofOf(o.domain), rival.proofOf(o.domain))
	Contains(t, Refused(t, Err(rival.VerifyDomain(ctx, o.domain)), "domain_unverified").Message, "another org has verified")
	Equal(t, "in at the first org", b.signedIn(), true)
	outside.Publish("_hutch."+o.domain, rival.proofOf(o.domain))
	Must(rival.VerifyDomain(ctx, o.domain))
	Equal(t, "in once the domain has moved", b.signedIn(), false)
	Contains(t, b.through(o.id, subject).text, "not at a domain that the org has verified")
	Equal(t, "at the second org", b.through(rival.id, subject).status, 303)
}
