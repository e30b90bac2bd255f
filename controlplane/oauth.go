package controlplane

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/oauth2"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func settingsOf(c *hutchv1.OAuthClient) oauthSettings {
	return oauthSettings{c.AuthorizationUrl, c.TokenUrl, c.RevocationUrl, c.ClientId, c.Scopes}
}

func checkOAuth(req *hutchv1.PutSecretRequest) error {
	c := req.Oauth
	if req.Value != "" {
		return invalid("a secret has either a value or OAuth settings").On("value")
	}
	for field, address := range map[string]string{"authorization_url": c.AuthorizationUrl, "token_url": c.TokenUrl, "revocation_url": cmp.Or(c.RevocationUrl, c.TokenUrl)} {
		if u, err := url.Parse(address); err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.Fragment != "" || len(address) > 2*limits.KiB {
			return invalid("%s must be of the form https://HOST/PATH", field).On(field)
		}
	}
	return cmp.Or(checkRequired("client_id", c.ClientId, limits.KiB), checkText("client_secret", c.ClientSecret, limits.SecretValue),
		checkRange("the number of scopes", len(c.Scopes), 0, limits.SecretPolicy), checkText("scopes", strings.Join(c.Scopes, " "), 4*limits.KiB))
}

// setOAuth is only for a secret without tokens, or new addresses would be sent the old provider's.
func setOAuth(keys *vault.Org, row *db.Secret, c *hutchv1.OAuthClient) error {
	if row.OauthSealed != nil {
		if old, err := openOAuth(keys, *row); err != nil {
			return err
		} else if old.access.Reveal() != "" {
			return invalid("%s is connected, so its OAuth settings can't change", row.Name).Remedy("Disconnect it first.")
		}
	}
	row.Oauth, _ = json.Marshal(settingsOf(c))
	row.OauthSealed = oauthSecrets{client: secret.New(c.ClientSecret)}.seal(keys, *row)
	row.Generation, row.ConnectDigest, row.Problem = row.Generation+1, nil, ""
	return nil
}

// newState begins with the number of the generation that its digests are under, unless that is the first.
func (p *Plane) newState() string {
	if number := p.config.Keys.Active().Number; number > 1 {
		return fmt.Sprint(number, "-", rand.Text())
	}
	return rand.Text()
}

func (p *Plane) stateDigest(purpose, state string) []byte {
	prefix, _, _ := strings.Cut(state, "-")
	number, _ := strconv.Atoi(prefix)
	g, ok := p.config.Keys.Numbered(max(number, 1))
	if !ok {
		g = p.config.Keys.Active() // Which finds nothing.
	}
	return g.Digest(purpose, []byte(state))
}

// verifier is PKCE's. It is derived, so only a replica knows it, and none has to store it.
func (p *Plane) verifier(state string) string {
	return base64.RawURLEncoding.EncodeToString(p.stateDigest("oauth verifier", state)[1:])
}

func notOAuth(name string) error {
	return fault.New(fault.SecretNotFound, "there is no OAuth secret %s in that scope", name)
}

// ConnectSecret returns the provider's page at which a person connects an OAuth secret.
func (p *Plane) ConnectSecret(ctx context.Context, who Actor, req *hutchv1.ConnectSecretRequest) (*hutchv1.ConnectSecretResponse, error) {
	a, place := secretAction(who, "secret.connect", SecretsManage, req.Name, req.Scope)
	state, res := p.newState(), &hutchv1.ConnectSecretResponse{}
	var row db.Secret
	a.intend = func(ctx context.Context, q *db.Queries) (err error) {
		row, err = q.BeginConnect(ctx, db.BeginConnectParams{
			OrgID: place.OrgID, Project: place.Project, Name: place.Name, ConnectDigest: p.stateDigest("oauth state", state),
		})
		return whenAbsent(err, notOAuth(req.Name))
	}
	a.act = func(ctx context.Context, _ details) error {
		o, err := p.provider(ctx, row)
		if err == nil {
			res.AuthorizationUrl = o.config.AuthCodeURL(state, oauth2.S256ChallengeOption(p.verifier(state)))
		}
		return err
	}
	return answer(res, p.perform(ctx, who, a))
}

// FinishConnecting takes the query that a provider has sent a person back with. They must manage the secret's
// place, or anyone could be sent the link and have their account connected to a stranger's secret.
func (p *Plane) FinishConnecting(ctx context.Context, who Actor, query url.Values) error {
	var row db.Secret
	state := query.Get("state")
	absent := fault.New(fault.SecretNotFound, "no secret of this org is waiting for this connection").
		Because("The link has been used, is over ten minutes old, or was made in an org or a project that is not yours to manage.").Remedy("Connect the secret again.")
	return p.perform(ctx, who, action{
		name: "secret.connected", needs: SecretsManage,
		intend: func(ctx context.Context, q *db.Queries) (err error) {
			row, err = q.TakeConnect(ctx, db.TakeConnectParams{OrgID: who.orgID, ConnectDigest: p.stateDigest("oauth state", state)})
			return whenAbsent(err, absent)
		},
		act: func(ctx context.Context, results details) error {
			if there, err := p.inProject(ctx, who, row.Project); err != nil || !there.Can(SecretsManage) || row.Project == "" && !who.CanEverywhere(SecretsManage) {
				return absent
			}
			results["name"], results["scope"] = row.Name, scopeOf(row.Project)
			if query.Get("code") == "" {
				return fault.New(fault.OAuthFailed, "%s was not connected", row.Name).
					Because("The provider sent back %s.", cmp.Or(errorCode.FindString(query.Get("error")), "no code"))
			}
			ctx = context.WithoutCancel(ctx)
			o, err := p.provider(ctx, row)
			if err != nil {
				return err
			}
			token, err := o.token(ctx, func(ctx context.Context, config *oauth2.Config) (*oauth2.Token, error) {
				return config.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(p.verifier(state)))
			})
			if err != nil {
				why, _ := explainProvider(err)
				return fault.New(fault.OAuthFailed, "%s was not connected: %s", row.Name, why)
			}
			return p.storeTokens(ctx, o, row, token)
		},
	})
}

// DisconnectSecret stops lending an OAuth secret's token, and revokes it. If that fails, it can be repeated.
func (p *Plane) DisconnectSecret(ctx context.Context, who Actor, req *hutchv1.DisconnectSecretRequest) (*hutchv1.Secret, error) {
	a, place := secretAction(who, "secret.disconnect", SecretsManage, req.Name, req.Scope)
	var row db.Secret
	a.transact = func(ctx context.Context, q *db.Queries) (err error) {
		if row, err = getSecret(ctx, q, place); err != nil {
			return err
		} else if row.Oauth == nil {
			return notOAuth(req.Name)
		}
		row, err = q.StopOAuth(ctx, db.StopOAuthParams{OrgID: row.OrgID, ID: row.ID})
		return err
	}
	a.act = func(ctx context.Context, _ details) (err error) {
		unheard := p.announce(ctx, who.orgID)
		row, err = p.revokeTokens(ctx, row)
		return cmp.Or(err, unheard)
	}
	err := p.perform(ctx, who, a)
	return secretMessage(row, err)
}

// revokeTokens forgets a stopped secret's tokens once its provider has revoked them.
func (p *Plane) revokeTokens(ctx context.Context, row db.Secret) (db.Secret, error) {
	ctx = context.WithoutCancel(ctx)
	o, err := p.provider(ctx, row)
	if err != nil {
		return row, err
	}
	if err := o.revoke(ctx); err != nil {
		why, _ := explainProvider(err)
		return row, cmp.Or[error](p.noteProblem(ctx, row, "its token is not revoked yet: "+why, nil),
			fault.New(fault.OAuthFailed, "no sandbox has %s any more, but its token is not revoked: %s", row.Name, why).
				Remedy("Disconnect it again later, or delete it with force and revoke the token at the provider."))
	}
	row, err = p.queries.StoreTokens(ctx, db.StoreTokensParams{
		OrgID: row.OrgID, ID: row.ID, Generation: row.Generation, OauthSealed: oauthSecrets{client: o.client}.seal(o.keys, row),
	})
	return row, whenAbsent(err, changedMeanwhile())
}

func changedMeanwhile() error {
	return fault.New(fault.OAuthFailed, "the secret was changed while its provider answered").Because("Another call came first.").Remedy("Look at its state, and try again.")
}
