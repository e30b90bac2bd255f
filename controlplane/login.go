package controlplane

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/twostep"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// loginScopes leave out all that is for people alone, as an agent on the same machine can read the token.
var loginScopes = slices.Concat(AgentPermissions, []Permission{PolicyRead, ApprovalsRead})

// newLoginCode has 34 bits in eight consonants, as RFC 8628 suggests: it spells no word, and is easy to type.
func newLoginCode() string {
	const letters = "BCDFGHJKLMNPQRSTVWXZ"
	var code []byte
	for len(code) < 8 {
		code = append(code, slices.DeleteFunc([]byte(rand.Text()), func(b byte) bool { return strings.IndexByte(letters, b) < 0 })...)
	}
	return string(code[:4]) + "-" + string(code[4:8])
}

func (p *Plane) loginCodeDigests(code string) [][]byte {
	return p.config.Keys.Digests("login code", []byte(twostep.Clean(code)))
}

func loginLabel(digest []byte) string { return "login " + hex.EncodeToString(digest) }

func loginGone() *fault.Error {
	return fault.New(fault.LinkInvalid, "the code is wrong, or has expired").Because("No `hutch login` is waiting with it.").
		Remedy("Check it, or run `hutch login` again.").On(codeField)
}

// StartLogin needs no credential. It is no action yet: it names nobody.
func (p *Plane) StartLogin(ctx context.Context, _ Actor, req *hutchv1.StartLoginRequest) (*hutchv1.StartLoginResponse, error) {
	name, value, code := cmp.Or(strings.TrimSpace(req.Name), "hutch login"), newTicketSecret(), newLoginCode()
	if err := cmp.Or(checkText("the name", name, limits.Name), checkScopes(req.ExtraScopes, allScopes)); err != nil {
		return nil, err
	} else if err := p.countAttempt(ctx, p.byAddress(ctx, "logins", limits.StartsByAddress)); err != nil {
		return nil, err
	}
	err := p.queries.InsertLogin(ctx, db.InsertLoginParams{
		Digest: p.ticketDigest(value), CodeDigest: p.loginCodeDigests(code)[0], Name: name, Address: clientOf(ctx).address.String(),
		Scopes: intersect(allScopes, slices.Concat(loginScopes, req.ExtraScopes)), Seconds: limits.SignInStep.Seconds(),
	})
	if err != nil {
		return nil, err
	}
	return &hutchv1.StartLoginResponse{Secret: value.Reveal(), Code: code, Url: p.config.PublicURL + "/cli?code=" + code}, nil
}

// PollLogin needs no credential either.
func (p *Plane) PollLogin(ctx context.Context, _ Actor, req *hutchv1.PollLoginRequest) (*hutchv1.PollLoginResponse, error) {
	var digest []byte
	row, err := underAny(p.config.Keys.Digests(ticketPurpose, []byte(req.Secret)), func(tried []byte) (db.PollLoginRow, error) {
		digest = tried
		return p.queries.PollLogin(ctx, digest)
	})
	switch {
	case err != nil:
		return nil, whenAbsent(err, fault.New(fault.LinkInvalid, "the login has expired").Because("Nobody confirmed it in time.").Remedy("Start it again."))
	case !row.Decided:
		return &hutchv1.PollLoginResponse{}, nil
	case row.Sealed == nil:
		return nil, fault.New(fault.PermissionDenied, "the login was refused").Because("Someone said no to it in the console.").Remedy("Start it again.")
	}
	token, err := p.personalSeal().Unwrap(ctx, loginLabel(digest), row.Sealed)
	return &hutchv1.PollLoginResponse{Token: string(token)}, err
}

// EndLogin revokes the token that asks.
func (p *Plane) EndLogin(ctx context.Context, who Actor, _ *hutchv1.EndLoginRequest) (*hutchv1.EndLoginResponse, error) {
	var problem error
	if who.kind != KindToken || who.pass != nil {
		problem = invalid("only a personal token can end itself").Remedy("Revoke a key in the console, or with RevokeCredential.")
	}
	return answer(&hutchv1.EndLoginResponse{}, p.revokeOwn(ctx, who, who.id, problem))
}

// revokeOwn needs no scope.
func (p *Plane) revokeOwn(ctx context.Context, who Actor, id string, problem error) error {
	defer p.actors.clearFor(who)
	return p.perform(ctx, who, action{
		name: "token.revoke", needs: OrgRead, invalid: problem, inputs: details{"id": id},
		intend: func(ctx context.Context, q *db.Queries) error {
			_, err := q.RevokeCredential(ctx, db.RevokeCredentialParams{OrgID: who.orgID, Project: who.project, ID: id, Kind: KindToken, AccountID: who.accountID})
			return err
		},
	})
}

// Login is a program's request for a token.
type Login struct {
	Name, Address string
	// Elsewhere means that it came from another address than the person does.
	Elsewhere bool
	At        time.Time
	// Scopes has them all, and Extra those that are not the default.
	Scopes, Extra []Permission
}

// findLogin is throttled, as a code is short.
func (p *Plane) findLogin(ctx context.Context, who Actor, code string) (db.Login, error) {
	tallies := []tally{p.byAddress(ctx, "wrong codes", limits.CodesByAddress), {"wrong login codes", who.accountID, limits.LoginCodesByAccount}}
	if err := p.countAttempt(ctx, tallies...); err != nil {
		return db.Login{}, err
	}
	row, err := underAny(p.loginCodeDigests(code), func(digest []byte) (db.Login, error) { return p.queries.FindLoginByCode(ctx, digest) })
	if err == nil {
		p.refund(ctx, tallies...)
	}
	return row, whenAbsent(err, loginGone())
}

// GetLogin describes the request that has a code.
func (p *Plane) GetLogin(ctx context.Context, who Actor, code string) (login Login, err error) {
	err = p.perform(ctx, who, action{name: "account.get_login", needs: accountLeave, polls: true, act: func(ctx context.Context, _ details) error {
		row, err := p.findLogin(ctx, who, code)
		login = Login{row.Name, row.Address, row.Address != clientOf(ctx).address.String(), row.CreatedAt, row.Scopes, without(row.Scopes, loginScopes)}
		return err
	}})
	return login, err
}

// DecideLogin refuses a request, or gives it a token of who's project with those of its scopes that who has.
func (p *Plane) DecideLogin(ctx context.Context, who Actor, code string, allow bool) error {
	var row db.Login
	var made *hutchv1.CreateCredentialResponse
	var sealed []byte
	err := p.perform(ctx, who, action{
		name: "account.decide_login", needs: accountLeave, inputs: details{"allow": allow},
		prepare: func(ctx context.Context) (err error) {
			row, err = p.findLogin(ctx, who, code)
			return err
		},
		act: func(ctx context.Context, _ details) (err error) {
			if allow {
				req := &hutchv1.CreateCredentialRequest{
					Kind: KindToken, Name: row.Name, Scopes: intersect(who.Grantable(KindToken), row.Scopes), ExpiresAt: timestamppb.New(time.Now().Add(limits.LoginToken)),
				}
				if len(req.Scopes) == 0 {
					return fault.New(fault.PermissionDenied, "your role there has none of the scopes that it asks for").Remedy("Choose another project.")
				} else if made, err = p.CreateCredential(ctx, who, req); err != nil {
					return err
				} else if sealed, err = p.personalSeal().Wrap(ctx, loginLabel(row.Digest), []byte(made.Secret)); err != nil {
					return err
				}
			}
			_, err = p.queries.DecideLogin(ctx, db.DecideLoginParams{Digest: row.Digest, Sealed: sealed})
			return whenAbsent(err, loginGone())
		},
	})
	if err != nil && made != nil {
		_ = p.revokeOwn(ctx, who, made.Credential.Id, nil) // Nobody has its secret.
	}
	return err
}
