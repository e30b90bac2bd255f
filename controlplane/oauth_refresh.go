package controlplane

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/oauth2"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
)

// refreshRetry follows a refresh that may succeed later.
const refreshRetry = 30 * time.Second

// storeTokens makes a provider's answer the secret's value, and sends it to the sandboxes that have that.
func (p *Plane) storeTokens(ctx context.Context, o *provider, row db.Secret, token *oauth2.Token) error {
	o.access, o.refresh = secret.New(token.AccessToken), secret.New(token.RefreshToken)
	policy, err := policyOf(row)
	if err != nil {
		return err
	} else if policy.checkValue(row.Name, token.AccessToken) != nil {
		return fault.New(fault.OAuthFailed, "the provider's token is too short, too long, or unfit for a header")
	}
	next := row
	next.Version++
	params := db.StoreTokensParams{
		OrgID: row.OrgID, ID: row.ID, Generation: row.Generation, Sealed: o.keys.Seal(valueLabel(next), o.access), OauthSealed: o.seal(o.keys, row),
	}
	if !token.Expiry.IsZero() {
		// With a third of its life left, and an hour at most.
		life := time.Until(token.Expiry)
		params.RefreshSeconds = new(max(life-min(life/3, time.Hour), time.Second).Seconds())
	}
	if _, err := p.queries.StoreTokens(ctx, params); errors.Is(err, pgx.ErrNoRows) {
		_ = o.revoke(ctx) // Nobody else has them.
		return changedMeanwhile()
	} else if err != nil {
		return err
	}
	return p.announce(ctx, row.OrgID)
}

func (p *Plane) noteProblem(ctx context.Context, row db.Secret, problem string, retrySeconds *float64) error {
	return p.queries.NoteOAuthProblem(ctx, db.NoteOAuthProblemParams{OrgID: row.OrgID, ID: row.ID, Generation: row.Generation, Problem: problem, RetrySeconds: retrySeconds})
}

// refreshDue starts the refresh of each token whose time has come.
func (p *Plane) refreshDue(ctx context.Context, r *repairs) error {
	due, err := p.queries.ListDueRefreshes(ctx)
	for _, s := range due {
		r.start(ctx, s.ID, func() error {
			var row db.Secret
			err := p.perform(ctx, system(s.OrgID, s.Project), action{
				name: "secret.refresh", needs: SecretsManage, inputs: details{"secret": s.ID},
				intend: func(ctx context.Context, q *db.Queries) (err error) {
					row, err = q.ClaimRefresh(ctx, db.ClaimRefreshParams{OrgID: s.OrgID, ID: s.ID})
					return whenAbsent(err, fault.New(fault.SecretNotFound, "another replica refreshes it"))
				},
				// Through a shutdown too: a provider that has answered may have ended the old refresh token.
				act: func(ctx context.Context, _ details) error { return p.refresh(context.WithoutCancel(ctx), row) },
			})
			if fault.Is(err, fault.SecretNotFound) {
				return nil
			}
			return err
		})
	}
	return err
}

func (p *Plane) refresh(ctx context.Context, row db.Secret) error {
	o, err := p.provider(ctx, row)
	if err != nil {
		return err
	}
	why, final := "it is about to expire, and the provider gave no refresh token", true
	if o.refresh.Reveal() != "" {
		token, err := o.token(ctx, func(ctx context.Context, config *oauth2.Config) (*oauth2.Token, error) {
			return config.TokenSource(ctx, &oauth2.Token{RefreshToken: o.refresh.Reveal()}).Token()
		})
		if err != nil {
			why, final = explainProvider(err)
		} else if err = p.storeTokens(ctx, o, row, token); fault.Is(err, fault.OAuthFailed) {
			why = fault.From(err).Message
		} else {
			return err
		}
	}
	retry := new(refreshRetry.Seconds())
	if final {
		retry, why = nil, why+"; connect it again"
	}
	return errors.Join(fault.New(fault.OAuthFailed, "%s was not refreshed: %s", row.Name, why), p.noteProblem(ctx, row, "it was not refreshed: "+why, retry))
}
