package controlplane

import (
	"cmp"
	"context"
	"errors"
	"net/mail"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/password"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

const uniqueViolation = "23505"

func normalEmail(email string) string { return strings.ToLower(strings.TrimSpace(email)) }

func checkEmail(email string) error {
	if err := checkRequired("the email address", email, limits.Email); err != nil {
		return err
	}
	if address, err := mail.ParseAddress(email); err != nil || address.Address != email {
		return invalid("%q is not an email address", email).Remedy("Write it as name@example.com.")
	}
	return nil
}

func checkPassword(pass secret.String) error {
	if utf8.RuneCountInString(pass.Reveal()) < limits.MinPassword {
		return invalid("the password is too short").Remedy("Use at least %d characters.", limits.MinPassword)
	}
	return checkText("the password", pass.Reveal(), limits.MaxPassword)
}

// entering is someone who has proved who they are, and has no session yet.
func entering(orgID, accountID string) Actor {
	return Actor{kind: "password", orgID: orgID, project: DefaultProject, accountID: accountID, permissions: []Permission{accountEnter}}
}

// SignUp makes an account that owns a new org, and returns a session.
// With the set-up token, it becomes the operator's account instead, which owns the starter org.
func (p *Plane) SignUp(ctx context.Context, email string, pass, setupToken secret.String) (secret.String, error) {
	email = normalEmail(email)
	if err := cmp.Or(checkEmail(email), checkPassword(pass)); err != nil {
		return secret.String{}, err
	}
	spent := fault.New(fault.Unauthenticated, "the set-up link is not valid").Because("It has been used, or has expired.").
		Remedy("Sign in, or sign up without the link. While nobody is the operator, each start of Hutch prints a new one.")
	who := entering(ids.New(), ids.New())
	if setupToken.Reveal() != "" {
		var err error
		if who, err = p.Authenticate(ctx, setupToken, kindSetup); fault.Is(err, fault.Unauthenticated) {
			return secret.String{}, spent
		} else if err != nil {
			return secret.String{}, err
		}
	}
	hash, err := password.Hash(ctx, pass)
	if err != nil {
		return secret.String{}, err
	}
	err = p.perform(ctx, who, action{
		name: "account.sign_up", needs: accountEnter,
		intend: func(ctx context.Context, q *db.Queries) (err error) {
			if who.kind == kindSetup {
				_, err = q.ClaimOperator(ctx, db.ClaimOperatorParams{AccountID: who.accountID, OrgID: who.orgID, Email: email, PasswordHash: hash})
			} else {
				err = q.SignUp(ctx, db.SignUpParams{
					AccountID: who.accountID, Email: email, PasswordHash: hash, OrgID: who.orgID, OrgName: email, Project: DefaultProject,
				})
			}
			if violation(err).Code == uniqueViolation {
				return fault.New(fault.EmailTaken, "%s already has an account", email)
			}
			return whenAbsent(err, spent)
		},
	})
	if err != nil {
		return secret.String{}, err
	}
	return p.openSession(ctx, entering(who.orgID, who.accountID), db.InsertSessionParams{}, nil)
}

// SignIn returns a session. An unknown email and a wrong password look the same, and take as long.
func (p *Plane) SignIn(ctx context.Context, email string, pass secret.String) (secret.String, error) {
	wrong := fault.New(fault.Unauthenticated, "the email or the password is wrong").
		Because("No account has both.").Remedy("Check them, or sign up.")
	email = normalEmail(email)
	if checkEmail(email) != nil || len(pass.Reveal()) > limits.MaxPassword {
		return secret.String{}, wrong
	}
	account, err := p.queries.GetAccountByEmail(ctx, email)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return secret.String{}, err
	}
	matches, err := password.Matches(ctx, pass, account.PasswordHash)
	switch {
	case err != nil:
		return secret.String{}, err
	case account.ID == "":
		return secret.String{}, wrong
	case !matches:
		return p.openSession(ctx, entering(account.OrgID, account.ID), db.InsertSessionParams{}, wrong)
	}
	return p.openSession(ctx, entering(account.OrgID, account.ID), db.InsertSessionParams{}, nil)
}

// whenAbsent turns the absence of a row into an error for the caller.
func whenAbsent(err, absent error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return absent
	}
	return err
}
