package controlplane

import (
	"context"
	"net/url"
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/twostep"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

const codeField = "the code"

// personalSeal is for what belongs to no org. Its labels have a space, so they are no org's id.
func (p *Plane) personalSeal() vault.Wrapper { return vault.FromKeyring(p.config.Keys) }

func (p *Plane) twoStepKey(ctx context.Context, account db.Account) ([]byte, error) {
	return p.personalSeal().Unwrap(ctx, twoStepLabel(account.ID), account.TwoStepKey)
}

func twoStepLabel(accountID string) string { return "two-step " + accountID }

func (p *Plane) recoveryDigests(accountID, code string) [][]byte {
	return p.config.Keys.Digests("recovery code "+accountID, []byte(twostep.Clean(code)))
}

func saveTwoStep(ctx context.Context, q *db.Queries, a db.Account) error {
	return q.SetTwoStep(ctx, db.SetTwoStepParams{
		ID: a.ID, TwoStepKey: a.TwoStepKey, TwoStepSince: a.TwoStepSince, TwoStepLast: a.TwoStepLast, RecoveryDigests: a.RecoveryDigests,
	})
}

func (p *Plane) codeTallies(ctx context.Context, accountID string) []tally {
	return []tally{
		p.byAddress(ctx, "wrong codes", limits.CodesByAddress),
		{"wrong codes", accountID, limits.CodesByAccount}, {"wrong codes today", accountID, limits.CodesByAccountDaily},
	}
}

// withCodeAttempt throttles something that calls spendCode.
func (p *Plane) withCodeAttempt(ctx context.Context, accountID string, try func() error) error {
	tallies := p.codeTallies(ctx, accountID)
	if err := p.countAttempt(ctx, tallies...); err != nil {
		return err
	} else if err := try(); err != nil {
		return err
	}
	p.refund(ctx, tallies...)
	return nil
}

// spendCode takes an authenticator's code or a recovery code of a locked account, so that it never works again.
func (p *Plane) spendCode(ctx context.Context, q *db.Queries, account *db.Account, code secret.String) error {
	wrong := fault.New(fault.CodeWrong, "the code is wrong, or has been used").On(codeField)
	if account.TwoStepSince == nil {
		return wrong
	}
	key, err := p.twoStepKey(ctx, *account)
	if err != nil {
		return err
	}
	digests := p.recoveryDigests(account.ID, code.Reveal())
	i := slices.IndexFunc(account.RecoveryDigests, func(stored []byte) bool { return oneOfDigests(stored, digests) })
	if step := twostep.Step(key, code.Reveal(), time.Now()); step > account.TwoStepLast {
		account.TwoStepLast = step
	} else if i >= 0 {
		account.RecoveryDigests = slices.Delete(account.RecoveryDigests, i, i+1)
	} else {
		return wrong
	}
	return saveTwoStep(ctx, q, *account)
}

func twoStepIs(state string) error {
	return invalid("two-step sign-in is %s", state).Remedy("Reload the account's page.")
}

// BeginTwoStep makes a key, which TwoStepSetup shows until EnableTwoStep.
func (p *Plane) BeginTwoStep(ctx context.Context, who Actor, pass secret.String) error {
	a := ownAction(who, "account.begin_two_step")
	if a.invalid == nil && !who.verified {
		// Or whoever took an address first could keep its owner out for good.
		a.invalid = fault.New(fault.EmailUnverified, "two-step sign-in needs a confirmed address")
	}
	a.prepare = func(ctx context.Context) error { return p.reconfirm(ctx, who, "the password", pass) }
	return p.changeAccount(ctx, who, a, func(ctx context.Context, q *db.Queries, account db.Account) (err error) {
		if account.TwoStepSince != nil {
			return twoStepIs("on already")
		} else if account.TwoStepKey, err = p.personalSeal().Wrap(ctx, setupLabel(who), twostep.NewKey()); err != nil {
			return err
		}
		return saveTwoStep(ctx, q, account)
	})
}

// setupLabel keeps a key that is being set up from the account's other sessions.
func setupLabel(who Actor) string { return "two-step set-up " + who.sessionID }

func (p *Plane) keyBeingSetUp(ctx context.Context, who Actor, account db.Account) ([]byte, error) {
	key, err := p.personalSeal().Unwrap(ctx, setupLabel(who), account.TwoStepKey)
	if err != nil {
		return nil, twoStepIs("not being set up in this browser")
	}
	return key, nil
}

// TwoStepSetup returns the key that who's session has begun with.
func (p *Plane) TwoStepSetup(ctx context.Context, who Actor) (setup twostep.Setup, err error) {
	a := ownAction(who, "account.get_two_step")
	a.polls, a.act = true, func(ctx context.Context, _ details) error {
		account, _, err := p.findAccount(ctx, who.email)
		if err != nil {
			return err
		}
		key, err := p.keyBeingSetUp(ctx, who, account)
		if err != nil {
			return err
		}
		issuer := "Hutch"
		if u, err := url.Parse(p.config.PublicURL); err == nil && u.Scheme == "https" {
			issuer += " (" + u.Hostname() + ")"
		}
		setup, err = twostep.NewSetup(key, issuer, who.email)
		return err
	}
	err = p.perform(ctx, who, a)
	return setup, err
}

// withCode performs a change that takes a code.
func (p *Plane) withCode(ctx context.Context, who Actor, name, news string, change func(context.Context, *db.Queries, db.Account) error) error {
	a := ownAction(who, name)
	if a.invalid != nil { // Refused, and so not counted.
		return p.perform(ctx, who, a)
	}
	err := p.withCodeAttempt(ctx, who.accountID, func() error { return p.changeAccount(ctx, who, a, change) })
	if err == nil {
		p.tell(who.email, news)
	}
	return err
}

func (p *Plane) renewRecoveryCodes(ctx context.Context, q *db.Queries, account db.Account, codes []string) error {
	account.RecoveryDigests = nil
	for _, code := range codes {
		account.RecoveryDigests = append(account.RecoveryDigests, p.recoveryDigests(account.ID, code)[0])
	}
	return saveTwoStep(ctx, q, account)
}

// EnableTwoStep takes the authenticator's first code, ends who's other sessions, and returns the recovery codes.
func (p *Plane) EnableTwoStep(ctx context.Context, who Actor, code secret.String) ([]string, error) {
	codes := twostep.NewRecoveryCodes()
	return codes, p.withCode(ctx, who, "account.enable_two_step", "Two-step sign-in was turned on.", func(ctx context.Context, q *db.Queries, account db.Account) error {
		key, err := p.keyBeingSetUp(ctx, who, account)
		if err != nil {
			return err
		} else if account.TwoStepKey, err = p.personalSeal().Wrap(ctx, twoStepLabel(account.ID), key); err != nil {
			return err
		}
		account.TwoStepSince = new(time.Now())
		if err := p.spendCode(ctx, q, &account, code); err != nil {
			return err
		} else if err := p.renewRecoveryCodes(ctx, q, account, codes); err != nil {
			return err
		}
		return q.EndSessions(ctx, db.EndSessionsParams{AccountID: account.ID, But: who.sessionID})
	})
}

// RenewRecoveryCodes replaces all of who's.
func (p *Plane) RenewRecoveryCodes(ctx context.Context, who Actor, code secret.String) ([]string, error) {
	codes := twostep.NewRecoveryCodes()
	return codes, p.withCode(ctx, who, "account.renew_recovery_codes", "Its recovery codes were replaced.", func(ctx context.Context, q *db.Queries, account db.Account) error {
		if account.TwoStepSince == nil {
			return twoStepIs("off")
		} else if err := p.spendCode(ctx, q, &account, code); err != nil {
			return err
		}
		return p.renewRecoveryCodes(ctx, q, account, codes)
	})
}

// DisableTwoStep takes a last code.
func (p *Plane) DisableTwoStep(ctx context.Context, who Actor, code secret.String) error {
	return p.withCode(ctx, who, "account.disable_two_step", "Two-step sign-in was turned off.", func(ctx context.Context, q *db.Queries, account db.Account) error {
		if account.TwoStepSince == nil {
			return twoStepIs("off")
		} else if err := p.spendCode(ctx, q, &account, code); err != nil {
			return err
		}
		return saveTwoStep(ctx, q, db.Account{ID: account.ID})
	})
}
