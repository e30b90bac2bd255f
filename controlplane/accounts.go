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
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

const uniqueViolation = "23505"

func normalEmail(email string) string { return strings.ToLower(strings.TrimSpace(email)) }

func checkEmail(email string) error {
	const field = "the email address"
	if err := checkRequired(field, email, limits.Email); err != nil {
		return err
	}
	if address, err := mail.ParseAddress(email); err != nil || address.Address != email {
		return invalid("%q is not an email address", email).Remedy("Write it as name@example.com.").On(field)
	}
	return nil
}

func checkPassword(field string, pass secret.String) error {
	if utf8.RuneCountInString(pass.Reveal()) < limits.MinPassword {
		return invalid("%s is too short", field).Remedy("Use at least %d characters.", limits.MinPassword).On(field)
	}
	return checkText(field, pass.Reveal(), limits.MaxPassword)
}

func hashNewPassword(ctx context.Context, field string, pass secret.String) (string, error) {
	if err := checkPassword(field, pass); err != nil {
		return "", err
	}
	return password.Hash(ctx, pass)
}

// entering is someone who is proving who they are, and has no session yet.
func entering(orgID, accountID string) Actor {
	return Actor{kind: "password", orgID: orgID, project: DefaultProject, accountID: accountID, permissions: []Permission{accountEnter}}
}

// findAccount returns one without an id if there is none, and the actor of whoever is trying to get into it.
func (p *Plane) findAccount(ctx context.Context, email string) (db.Account, Actor, error) {
	row, err := p.queries.FindAccount(ctx, email)
	return row.Account, entering(row.Home, row.Account.ID), whenAbsent(err, nil)
}

// replacePassword ends all that the old one opened or began, but for one session. The account must be locked.
func replacePassword(ctx context.Context, q *db.Queries, account db.Account, hash *string, butSession string) error {
	if err := q.SetPassword(ctx, db.SetPasswordParams{Email: account.Email, PasswordHash: hash}); err != nil {
		return err
	}
	return q.EndSessions(ctx, db.EndSessionsParams{AccountID: account.ID, But: butSession})
}

// handOver gives a locked account to whoever has proved its address. If nobody had before, then its maker may have been
// anybody, and keeps no way in.
func handOver(ctx context.Context, q *db.Queries, account db.Account, hash *string) error {
	if account.EmailVerifiedAt == nil {
		if err := cmp.Or(q.RevokeAccountTokens(ctx, account.ID), q.MarkVerified(ctx, account.ID)); err != nil {
			return err
		}
	}
	return replacePassword(ctx, q, account, hash, "")
}

// stillStands refuses an actor whose credential has ended since it was looked up, and holds off a change of password
// until the transaction is over. So nothing is minted in the moment in which an account changes hands.
func stillStands(ctx context.Context, q *db.Queries, who Actor) error {
	if who.kind != KindSession && who.kind != KindToken {
		return nil
	} else if err := q.ShareAccount(ctx, who.accountID); err != nil {
		return err
	}
	row, err := q.GetCredential(ctx, db.GetCredentialParams{OrgID: who.orgID, ID: who.id})
	if err == nil && (row.RevokedAt != nil || who.kind == KindSession && row.SessionID == nil) {
		return unauthenticated()
	}
	return err
}

func noAccount(email string) error {
	return fault.New(fault.MemberNotFound, "no account has the address %.300q", email).Because("Nobody has signed up with it.").Remedy("Check its spelling.")
}

// whenAbsent turns the absence of a row into an error for the caller.
func whenAbsent(err, absent error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return absent
	}
	return err
}
