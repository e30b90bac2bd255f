package survival

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	hutch "hutch.dev/hutch/sdk/go"
)

// consent visits the provider's page, and returns the address that it sends the browser back to.
func consent(address string) string {
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	req := Must(http.NewRequest(http.MethodGet, address, nil))
	req.URL.Host = world.Server
	res := Must(transport.RoundTrip(req))
	defer res.Body.Close()
	return res.Header.Get("Location")
}

func TestAnOAuthSecretsWholeLife(t *testing.T) {
	Slow(t)
	OnOneRuntime(t)
	parallel(t)
	c := newCluster(t)
	person, name := c.client(c.urls[1], c.token), hutch.SecretName{Name: "TOKEN"}
	settings := &hutch.OAuthClient{
		AuthorizationUrl: "https://oauth.test/authorize", TokenUrl: "https://private.test/token", RevocationUrl: "https://oauth.test/revoke",
		ClientId: "hutch", ClientSecret: world.ClientSecret, Scopes: []string{"read"},
	}
	state := func() string {
		s := Must(person.Secrets(t.Context()))[0]
		return s.State + ": " + s.Problem
	}
	connect := func() string { return Page(c.browser.Get(consent(Must(person.ConnectSecret(t.Context(), name))))) }
	provider := func(change func(*world.ProviderState)) { outside.OAuth.Change(change) }
	Refused(t, Err(c.clients[0].PutOAuthSecret(t.Context(), name, settings, hutch.Hosts("api.test"))), "permission_denied")
	Must(person.PutOAuthSecret(t.Context(), name, settings, hutch.Hosts("api.test")))
	options := hutch.Options{Network: hutch.Allow("api.test"), Secrets: []hutch.Loan{{Name: "TOKEN"}}}
	Refused(t, Err(c.clients[0].Create(t.Context(), options)), "secret_not_ready")
	Contains(t, connect(), "it is a private address")
	Equal(t, "requests to a private address", len(outside.Seen("private.test/token")), 0)

	settings.TokenUrl = "https://oauth.test/token"
	Must(person.PutOAuthSecret(t.Context(), name, settings, nil))
	provider(func(s *world.ProviderState) { s.Lifetime = 2 })
	back := consent(Must(person.ConnectSecret(t.Context(), name)))
	_, _, stranger := SignUp(t, c.urls[1], "stranger@example.com", "")
	Contains(t, Page(stranger.Get(back)), "No secret of this org is waiting")
	Contains(t, Page(c.browser.Get(back)), ">ready<")
	Contains(t, Page(c.browser.Get(back)), "No secret of this org is waiting")
	Refused(t, Err(person.PutOAuthSecret(t.Context(), name, settings, nil)), "invalid_argument")

	sb := Must(c.clients[0].Create(t.Context(), options))
	// status also returns the token that the API got.
	status := func() (code, token string) {
		code = Sh(t, sb, `curl -s -w '%{http_code}' -H "Authorization: Bearer $TOKEN" https://api.test/me`)
		seen := outside.Seen("api.test/me")
		_, token, _ = strings.Cut(seen[len(seen)-1], "Bearer ")
		return code, strings.Fields(token)[0]
	}
	_, first := status()
	Eventually(t, "two replicas have had several chances to refresh", func() bool { return outside.OAuth.Change(nil).Refreshes >= 4 })
	Equal(t, "refresh tokens that were used twice", outside.OAuth.Change(nil).Reuses, 0)
	if code, token := status(); code != "200" || token == first {
		t.Errorf("the API answered %s to %s, and the first token was %s", code, token, first)
	}

	provider(func(s *world.ProviderState) { s.Forgetful = true })
	Eventually(t, "it needs attention", func() bool { return strings.HasPrefix(state(), "needs_attention") })
	Contains(t, state(), "400 invalid_grant; connect it again")
	provider(func(s *world.ProviderState) { s.Forgetful, s.Lifetime = false, 3600 })
	Contains(t, connect(), ">ready<")
	_, last := status()

	provider(func(s *world.ProviderState) { s.Down = true })
	Refused(t, Err(person.DisconnectSecret(t.Context(), name)), "oauth_failed")
	Refused(t, person.DeleteSecret(t.Context(), name, false), "oauth_failed")
	Contains(t, state(), "not revoked yet")
	provider(func(s *world.ProviderState) { s.Down = false })
	Contains(t, fmt.Sprint(status()), "401hutch_secret_")
	Equal(t, "valid until it is revoked", outside.OAuth.Valid(last), true)
	Equal(t, "state", Must(person.DisconnectSecret(t.Context(), name)).State, "disconnected")
	issued := strings.Fields(outside.Seen("issue " + last)[0])
	Equal(t, "valid afterwards", outside.OAuth.Valid(issued[1]) || outside.OAuth.Valid(issued[2]), false)
	OK(t, person.DeleteSecret(t.Context(), name, false))
	for _, leak := range []string{"access-", "refresh-", world.ClientSecret} {
		if log := c.replicas[0].Output() + c.replicas[1].Output() + c.node.Output(); strings.Contains(log, leak) {
			t.Errorf("%s is in a log: %s", leak, log)
		}
	}
}
