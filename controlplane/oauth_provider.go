package controlplane

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/secret"
)

// OAuthCallback is the console's path that providers send people back to.
const OAuthCallback = "/secrets/callback"

// providerPatience bounds one request to a provider.
const providerPatience = 20 * time.Second

// oauthSettings are the part of a client that anyone who lists secrets sees.
type oauthSettings struct {
	AuthorizationURL string   `json:"authorization_url"`
	TokenURL         string   `json:"token_url"`
	RevocationURL    string   `json:"revocation_url,omitempty"`
	ClientID         string   `json:"client_id"`
	Scopes           []string `json:"scopes,omitempty"`
}

// oauthSecrets are the rest.
type oauthSecrets struct{ client, access, refresh secret.String }

func (s oauthSecrets) seal(keys *vault.Org, row db.Secret) []byte {
	encoded, _ := json.Marshal(map[string]string{"client": s.client.Reveal(), "access": s.access.Reveal(), "refresh": s.refresh.Reveal()})
	return keys.Seal("oauth "+row.ID, secret.New(string(encoded)))
}

func openOAuth(keys *vault.Org, row db.Secret) (oauthSecrets, error) {
	encoded, err := keys.Open("oauth "+row.ID, row.OauthSealed)
	var all map[string]string
	if err == nil && json.Unmarshal([]byte(encoded.Reveal()), &all) != nil {
		err = errors.New("an OAuth secret is damaged")
	}
	return oauthSecrets{secret.New(all["client"]), secret.New(all["access"]), secret.New(all["refresh"])}, err
}

// provider speaks to one OAuth secret's provider. A tenant chose its addresses, so it reaches only what a sandbox could.
type provider struct {
	oauthSettings
	oauthSecrets
	keys   *vault.Org
	config oauth2.Config
	http   *http.Client
}

func (p *Plane) provider(ctx context.Context, row db.Secret) (_ *provider, err error) {
	o := &provider{}
	if o.keys, err = p.vault.Org(ctx, row.OrgID); err != nil {
		return nil, err
	}
	policy, policyErr := p.orgPolicy(ctx, row.OrgID, latest)
	if o.oauthSecrets, err = openOAuth(o.keys, row); errors.Join(err, policyErr) == nil {
		err = json.Unmarshal(row.Oauth, &o.oauthSettings)
	}
	if err := errors.Join(err, policyErr); err != nil {
		return nil, err
	}
	o.config = oauth2.Config{
		ClientID: o.ClientID, ClientSecret: o.client.Reveal(), Scopes: o.Scopes, RedirectURL: p.config.PublicURL + OAuthCallback,
		Endpoint: oauth2.Endpoint{AuthURL: o.AuthorizationURL, TokenURL: o.TokenURL},
	}
	network := p.config.Outbound
	network.SetFleet(p.fleet.Addresses())
	o.http = &http.Client{
		Timeout: providerPatience, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext:     network.DialContext(func(addr netip.Addr) error { return network.Check(addr, policy.grantsTo(row.Project)) }),
			TLSClientConfig: &tls.Config{RootCAs: network.Roots()}, DisableKeepAlives: true, MaxResponseHeaderBytes: limits.HTTPHeader,
		},
	}
	return o, nil
}

// token asks for a token. A provider takes a client's secret in the header, as it should, or else in the body.
// The library would try the second after any failure, and report only that one's error.
func (o *provider) token(ctx context.Context, ask func(context.Context, *oauth2.Config) (*oauth2.Token, error)) (*oauth2.Token, error) {
	ctx, config := context.WithValue(ctx, oauth2.HTTPClient, o.http), o.config
	if config.ClientSecret != "" {
		config.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
		token, err := ask(ctx, &config)
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); !ok || refusal.ErrorCode == "invalid_grant" || refusal.Response.StatusCode >= 500 {
			return token, err
		}
	}
	config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	return ask(ctx, &config)
}

// revoke is RFC 7009, for both tokens: to revoke the refresh token need not end the other.
func (o *provider) revoke(ctx context.Context) error {
	for _, token := range [][2]string{{"refresh_token", o.refresh.Reveal()}, {"access_token", o.access.Reveal()}} {
		if token[1] == "" || o.RevocationURL == "" {
			continue
		}
		status, err := o.revokeOne(ctx, token[0], token[1], o.config.ClientSecret != "")
		if status/100 == 4 && o.config.ClientSecret != "" {
			status, err = o.revokeOne(ctx, token[0], token[1], false)
		}
		// Some call a token that they have just ended along with the refresh token invalid.
		ended := status == http.StatusBadRequest && token[0] == "access_token" && o.refresh.Reveal() != ""
		if err != nil {
			return err
		} else if status/100 != 2 && !ended {
			return &oauth2.RetrieveError{Response: &http.Response{StatusCode: status}}
		}
	}
	return nil
}

func (o *provider) revokeOne(ctx context.Context, kind, token string, basic bool) (int, error) {
	form := url.Values{"token": {token}, "token_type_hint": {kind}}
	if !basic {
		if form.Set("client_id", o.ClientID); o.config.ClientSecret != "" {
			form.Set("client_secret", o.config.ClientSecret)
		}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, o.RevocationURL, strings.NewReader(form.Encode()))
	if err != nil {
		return 0, err
	}
	if req.Header.Set("Content-Type", "application/x-www-form-urlencoded"); basic {
		req.SetBasicAuth(url.QueryEscape(o.ClientID), url.QueryEscape(o.config.ClientSecret))
	}
	res, err := o.http.Do(req)
	if err != nil {
		return 0, err
	}
	return res.StatusCode, res.Body.Close()
}

var errorCode = regexp.MustCompile(`^[a-z_]{1,40}$`)

// explainProvider says what went wrong, and whether asking again is of no use. It quotes only an error's code,
// as the rest of an answer may repeat a token.
func explainProvider(err error) (why string, final bool) {
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return "the provider could not be reached: " + outbound.Explain(err), false
	}
	status := refusal.Response.StatusCode
	if why = fmt.Sprint("the provider answered ", status); errorCode.MatchString(refusal.ErrorCode) {
		why += " " + refusal.ErrorCode
	}
	return why, refusal.ErrorCode == "invalid_grant"
}
