// Package idp asks an OpenID Connect provider who someone is. It checks that an answer is the provider's own and is
// meant for this sign-in. What the provider is believed about is for the caller to decide.
package idp

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"hutch.dev/hutch/internal/secret"
)

// Config is a client of one provider.
type Config struct {
	Issuer, ClientID string
	// ClientSecret is empty for a public client.
	ClientSecret secret.String
	RedirectURL  string
	// GroupsClaim is empty if groups are of no interest.
	GroupsClaim string
	// Offline asks for a refresh token.
	Offline bool
	// HTTP is from NewHTTPClient.
	HTTP *http.Client
}

// Provider is one whose endpoints are known.
type Provider struct {
	config Config
	oidc   *oidc.Provider
	oauth  oauth2.Config
}

// Flow has one sign-in's random values, each of at least 43 URL-safe characters.
type Flow struct{ State, Nonce, Verifier secret.String }

// CheckURL refuses an address that is not https. Only a provider on this machine may do without TLS.
func CheckURL(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.User != nil || u.Fragment != "" {
		return errors.New("is not of the form https://HOST/PATH")
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme != "https" && (u.Scheme != "http" || !addr.IsLoopback()) {
		return errors.New("does not start with https://")
	}
	return nil
}

// Discover reads the provider's description of itself. Like every call here, it fails with an *Error.
func Discover(ctx context.Context, config Config) (*Provider, error) {
	found, err := oidc.NewProvider(oidc.ClientContext(ctx, config.HTTP), config.Issuer)
	if e, ok := errors.AsType[*oidc.IssuerMismatchError](err); ok {
		return nil, failure(err, fmt.Sprintf("it calls itself %.200q, and the issuer must be written just so", e.Discovered))
	} else if err != nil {
		return nil, failure(err, "it has no OpenID configuration under /.well-known/openid-configuration")
	}
	var offers struct {
		Keys   string   `json:"jwks_uri"`
		Scopes []string `json:"scopes_supported"`
		Auth   []string `json:"token_endpoint_auth_methods_supported"`
	}
	if err := found.Claims(&offers); err != nil {
		return nil, failure(err, "its OpenID configuration can't be read")
	}
	endpoint := found.Endpoint()
	addresses := []string{endpoint.AuthURL, endpoint.TokenURL, offers.Keys}
	if found.UserInfoEndpoint() != "" {
		addresses = append(addresses, found.UserInfoEndpoint())
	}
	for _, address := range addresses {
		if err := CheckURL(address); err != nil {
			return nil, failure(err, "one of its endpoints "+err.Error())
		}
	}
	// Left to itself, the library would send a code that was refused a second time, in the other style.
	endpoint.AuthStyle = oauth2.AuthStyleInHeader
	if config.ClientSecret.Reveal() == "" || slices.Contains(offers.Auth, "client_secret_post") && !slices.Contains(offers.Auth, "client_secret_basic") {
		endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	scopes := []string{oidc.ScopeOpenID, "email"}
	// Some providers refuse a scope that they don't know.
	for scope, wanted := range map[string]bool{oidc.ScopeOfflineAccess: config.Offline, "groups": config.GroupsClaim != "", "profile": config.GroupsClaim != ""} {
		if wanted && slices.Contains(offers.Scopes, scope) {
			scopes = append(scopes, scope)
		}
	}
	slices.Sort(scopes[2:])
	return &Provider{config, found, oauth2.Config{
		ClientID: config.ClientID, ClientSecret: config.ClientSecret.Reveal(), Endpoint: endpoint, RedirectURL: config.RedirectURL, Scopes: scopes,
	}}, nil
}

// SignInURL returns where to send the browser. The hint is an email address, or empty.
func (p *Provider) SignInURL(flow Flow, hint string) string {
	options := []oauth2.AuthCodeOption{oidc.Nonce(flow.Nonce.Reveal()), oauth2.S256ChallengeOption(flow.Verifier.Reveal())}
	if p.config.Offline {
		// OpenID Connect Core, section 11, wants consent for offline access. The other is Google's way to ask for it.
		options = append(options, oauth2.ApprovalForce, oauth2.AccessTypeOffline)
	}
	if hint != "" {
		options = append(options, oauth2.SetAuthURLParam("login_hint", hint))
	}
	return p.oauth.AuthCodeURL(flow.State.Reveal(), options...)
}

// Redeem returns whom a code stands for, and a refresh token if one came.
func (p *Provider) Redeem(ctx context.Context, flow Flow, code secret.String) (Person, secret.String, error) {
	ctx = oidc.ClientContext(ctx, p.config.HTTP)
	token, err := p.oauth.Exchange(ctx, code.Reveal(), oauth2.VerifierOption(flow.Verifier.Reveal()))
	if err != nil {
		return Person{}, secret.String{}, failure(err, "its answer has no token")
	}
	id, err := p.verify(ctx, token)
	switch {
	case err != nil:
		return Person{}, secret.String{}, err
	case id == nil:
		return Person{}, secret.String{}, failure(nil, "its answer has no ID token")
	case subtle.ConstantTimeCompare([]byte(id.Nonce), []byte(flow.Nonce.Reveal())) != 1:
		return Person{}, secret.String{}, failure(nil, "its ID token is for another sign-in: the nonce is wrong")
	}
	person, err := p.describe(ctx, id.Subject, id, token)
	return person, refreshOf(token), err
}

// Confirm asks about a subject again. The refresh token that it returns replaces the old one, even with an error.
func (p *Provider) Confirm(ctx context.Context, subject string, refresh secret.String) (Person, secret.String, error) {
	ctx = oidc.ClientContext(ctx, p.config.HTTP)
	token, err := p.oauth.TokenSource(ctx, &oauth2.Token{RefreshToken: refresh.Reveal()}).Token()
	if err != nil {
		return Person{}, refresh, failure(err, "its answer has no token")
	}
	id, err := p.verify(ctx, token)
	if err != nil {
		return Person{}, refreshOf(token), err
	}
	person, err := p.describe(ctx, subject, id, token)
	return person, refreshOf(token), err
}

// verify returns nil if there is no ID token, which the answer to a refresh need not have.
func (p *Provider) verify(ctx context.Context, token *oauth2.Token) (*oidc.IDToken, error) {
	raw, _ := token.Extra("id_token").(string)
	if raw == "" {
		return nil, nil
	}
	id, err := p.oidc.Verifier(&oidc.Config{ClientID: p.config.ClientID}).Verify(ctx, raw)
	if err != nil {
		return nil, failure(err, "its ID token has expired, or has the wrong signature, issuer or audience")
	}
	var party struct {
		Authorized string `json:"azp"`
	}
	if err := id.Claims(&party); err != nil || party.Authorized != p.config.ClientID && (party.Authorized != "" || len(id.Audience) > 1) {
		return nil, failure(err, "its ID token was issued to another client")
	}
	return id, nil
}
