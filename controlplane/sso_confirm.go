package controlplane

import (
	"context"
	"errors"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/idp"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// confirmDue asks orgs' providers about each person whose time has come. If one can't be reached, its last word runs out by itself.
func (p *Plane) confirmDue(ctx context.Context, r *repairs) error {
	due, err := p.queries.ListDueIdentities(ctx)
	for _, i := range due {
		// Through a shutdown too: a provider that has answered may have ended the old refresh token.
		r.startFor(ctx, i.Realm, i.ID, func() error { return whenAbsent(p.confirm(context.WithoutCancel(ctx), i.ID), nil) })
	}
	return err
}

// confirm fails with the absence of a row if another replica, or a sign-in, has come between.
func (p *Plane) confirm(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*storePatience)
	defer cancel()
	identity, err := p.queries.ClaimIdentity(ctx, db.ClaimIdentityParams{ID: id, AgainSeconds: limits.ConfirmEvery.Seconds()})
	if err != nil {
		return err
	}
	r, err := p.realmOf(ctx, identity.Realm)
	if err != nil {
		return err
	}
	keys, err := p.vault.Org(ctx, r.OrgID)
	if err != nil {
		return err
	}
	refresh, err := keys.Open(refreshLabel(identity.Subject), identity.RefreshSealed)
	if err != nil {
		return err
	}
	person, refresh, refusal := r.idp.Confirm(ctx, identity.Subject, refresh)
	sealed := keys.Seal(refreshLabel(identity.Subject), refresh)
	if _, err := p.queries.SwapRefreshToken(ctx, db.SwapRefreshTokenParams{ID: id, Old: identity.RefreshSealed, New: sealed}); err != nil {
		return err
	}
	if e, ok := errors.AsType[*idp.Error](refusal); ok && e.Revoked {
		return p.lapse(ctx, identity, providerFailed(refusal))
	} else if refusal != nil {
		return providerFailed(refusal)
	}
	identity.RefreshSealed = sealed
	if err = p.renew(ctx, r, identity, person); fault.Is(err, fault.ProviderRefused) {
		return p.lapse(ctx, identity, err)
	}
	return err
}

// renew extends the provider's word. That is an action, with records, only if the person's role changes.
func (p *Plane) renew(ctx context.Context, r realm, identity db.Identity, person idp.Person) error {
	known, err := p.queries.FindIdentity(ctx, db.FindIdentityParams{Realm: identity.Realm, Issuer: identity.Issuer, Subject: identity.Subject})
	if err != nil {
		return err
	}
	var change roleChange
	account := db.Account{ID: identity.AccountID, Email: known.Email}
	extend := func(ctx context.Context, q *db.Queries, role func(context.Context, *db.Queries, string, db.Account, []string) (roleChange, error)) (err error) {
		if err := holdRealm(ctx, q, r, person); err != nil {
			return err
		}
		// A member who was removed meanwhile has no identity, and must not come back.
		if _, err := q.SwapRefreshToken(ctx, db.SwapRefreshTokenParams{ID: identity.ID, Old: identity.RefreshSealed, New: identity.RefreshSealed}); err != nil {
			return err
		} else if change, err = role(ctx, q, r.OrgID, account, person.Groups); err != nil {
			return err
		}
		_, err = q.PutIdentity(ctx, identityParams(identity, normalEmail(person.Email)))
		return err
	}
	if err := p.inTransaction(ctx, func(q *db.Queries) error { return extend(ctx, q, decideRole) }); err != nil || change.from == change.to {
		return err
	}
	defer p.actors.clear()
	return p.perform(ctx, system(r.OrgID, DefaultProject), action{
		name: "org.follow_groups", needs: MembersManage, ofOrg: true, inputs: details{"email": account.Email, "old_role": change.from, "role": change.to},
		transact: func(ctx context.Context, q *db.Queries) error { return extend(ctx, q, settleRole) },
	})
}

// lapse withdraws a provider's word for someone at once.
func (p *Plane) lapse(ctx context.Context, identity db.Identity, why error) error {
	defer p.actors.clear()
	return p.perform(ctx, system(identity.Realm, DefaultProject), action{
		name: "org.lapse_identity", needs: MembersManage, ofOrg: true, inputs: details{"account_id": identity.AccountID, "reason": fault.From(why).Message},
		intend: func(ctx context.Context, q *db.Queries) error {
			return q.LapseIdentities(ctx, db.LapseIdentitiesParams{OrgID: identity.Realm, ID: identity.ID})
		},
	})
}
