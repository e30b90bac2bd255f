package controlplane

import (
	"context"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/password"
	"hutch.dev/hutch/internal/clientaddr"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

// tryPassword is throttled. An unknown address, and an account without a password, are counted alike and take as long.
func (p *Plane) tryPassword(ctx context.Context, email string, account db.Account, pass secret.String) (bool, error) {
	// The limit for one address is the lower, so that no one client can keep a person out.
	tallies := []tally{
		p.byAddress(ctx, "wrong passwords", limits.PasswordsByAddress),
		{"wrong passwords", clientaddr.Bucket(clientOf(ctx).address) + " " + email, limits.PasswordsByEmailAndAddress},
		{"wrong passwords for that email", email, limits.PasswordsByEmail},
	}
	if err := p.countAttempt(ctx, tallies...); err != nil || len(pass.Reveal()) > limits.MaxPassword {
		return false, err
	}
	matches, err := password.Matches(ctx, pass, valueOr(account.PasswordHash, ""))
	if matches {
		p.refund(ctx, tallies...)
	}
	return matches, err
}

// SignIn is BeginSignIn for a caller that can't ask for a second step. It returns a session.
func (p *Plane) SignIn(ctx context.Context, email string, pass secret.String) (secret.String, error) {
	return sessionOf(p.BeginSignIn(ctx, email, pass, ""))
}

func sessionOf(entry Entry, err error) (secret.String, error) {
	if err == nil && entry.Session.Reveal() == "" {
		err = fault.New(fault.Unauthenticated, "that takes a further step").Because("A code, a mailed link or the operator has to let you in.").Remedy("Use the console.")
	}
	return entry.Session, err
}

// BeginSignIn checks a password. An unknown email and a wrong password look the same, and take as long: both are recorded.
func (p *Plane) BeginSignIn(ctx context.Context, email string, pass secret.String, next string) (Entry, error) {
	wrong := fault.New(fault.Unauthenticated, "the email or the password is wrong").
		Because("No account has both.").Remedy("Check them, or sign up.")
	email = normalEmail(email)
	if checkEmail(email) != nil {
		return Entry{}, wrong
	}
	account, who, err := p.findAccount(ctx, email)
	if err != nil {
		return Entry{}, err
	}
	matches, err := p.tryPassword(ctx, email, account, pass)
	if err != nil {
		return Entry{}, err
	}
	var entry Entry
	a := signInAction(ctx, "account.sign_in", ticket{}, func(ctx context.Context, q *db.Queries) error {
		locked, err := q.LockAccount(ctx, email)
		if err != nil {
			return err
		} else if valueOr(locked.PasswordHash, "") != *account.PasswordHash {
			return wrong
		}
		entry, err = p.letIn(ctx, q, locked, ticket{Next: next})
		return err
	})
	if !matches {
		a.invalid = wrong
	}
	err = p.perform(ctx, who, a)
	return entry.unless(err)
}

// method is how a ticket's holder has proved who they are.
func (t ticket) method() string {
	if t.Issuer != "" {
		return "provider"
	}
	return "password"
}

func signInAction(ctx context.Context, name string, how ticket, transact func(context.Context, *db.Queries) error) action {
	return action{name: name, needs: accountEnter, inputs: details{"method": how.method(), "address": clientOf(ctx).address}, transact: transact}
}

// letIn follows a first proof, with the account locked: it gives a session, or asks for the second step.
func (p *Plane) letIn(ctx context.Context, q *db.Queries, account db.Account, how ticket) (entry Entry, err error) {
	entry.OrgID, entry.Next = how.OrgID, how.Next
	if account.TwoStepSince == nil {
		entry.Session, err = p.openSession(ctx, q, account.ID, how)
		return entry, err
	}
	how.purpose, how.email = forSecondStep, account.Email
	entry.SecondStep, err = p.issueTicket(ctx, q, how, limits.SignInStep)
	return entry, err
}

// GiveCode finishes a sign-in with an authenticator's code, or a recovery code.
func (p *Plane) GiveCode(ctx context.Context, secondStep, code secret.String) (Entry, error) {
	t, err := p.readTicket(ctx, secondStep, forSecondStep)
	if err != nil {
		return Entry{}, err
	}
	account, who, err := p.findAccount(ctx, t.email)
	if err != nil {
		return Entry{}, err
	} else if t.OrgID != "" {
		who.orgID = t.OrgID
	}
	entry := Entry{OrgID: t.OrgID, Next: t.Next}
	err = p.withCodeAttempt(ctx, account.ID, func() error {
		return p.perform(ctx, who, signInAction(ctx, "account.second_step", t, func(ctx context.Context, q *db.Queries) error {
			locked, err := q.LockAccount(ctx, t.email)
			if err != nil {
				return err
			} else if err := t.spend(ctx, q); err != nil {
				return err
			} else if err := p.spendCode(ctx, q, &locked, code); err != nil {
				return err
			}
			entry.Session, err = p.openSession(ctx, q, locked.ID, t)
			return err
		}))
	})
	return entry.unless(err)
}
