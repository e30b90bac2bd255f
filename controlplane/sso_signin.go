package controlplane

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"net/url"
	"slices"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/idp"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

// realm is a provider, and whose it is.
type realm struct {
	// Provider has no OrgID for the installation's.
	db.Provider
	idp *idp.Provider
}

func (p *Plane) realmOf(ctx context.Context, orgID string) (r realm, err error) {
	if orgID == "" {
		c, network := p.config.Entry.Provider, p.config.Outbound
		if c.Issuer == "" {
			return r, fault.New(fault.ProviderNotFound, "this installation has no identity provider").Remedy("Sign in another way.")
		}
		r.Issuer, r.ClientID = c.Issuer, c.ClientID
		r.idp, err = idp.Discover(ctx, idp.Config{
			Issuer: c.Issuer, ClientID: c.ClientID, ClientSecret: c.ClientSecret, RedirectURL: p.callbackOf(""), HTTP: idp.NewHTTPClient(network.DialOwn, network.Roots()),
		})
		if err != nil {
			return r, providerFailed(err)
		}
		return r, nil
	}
	if !ids.Valid(orgID) {
		return r, noProvider()
	} else if r.Provider, err = p.queries.GetProvider(ctx, orgID); err != nil {
		return r, whenAbsent(err, noProvider())
	}
	r.idp, err = p.discover(ctx, r.Provider)
	return r, err
}

// flowOf derives a sign-in's values from the secret that its browser holds, so none is stored and none works in another browser.
func flowOf(g keyring.Generation, browser secret.String) idp.Flow {
	derive := func(what string) secret.String {
		return secret.New(base64.RawURLEncoding.EncodeToString(g.Digest("sign-in "+what, []byte(browser.Reveal()))))
	}
	return idp.Flow{State: derive("state"), Nonce: derive("nonce"), Verifier: derive("verifier")}
}

// Departure says which provider to sign in through: an org's, by its id or by an address at its domain, or else the installation's.
type Departure struct {
	OrgID string
	Email *string
	Next  string
}

// LeaveForProvider returns where to send a browser, and the secret that it must bring back.
func (p *Plane) LeaveForProvider(ctx context.Context, d Departure) (address string, browser secret.String, err error) {
	if err := p.countAttempt(ctx, p.byAddress(ctx, "sign-ins", limits.StartsByAddress)); err != nil {
		return "", browser, err
	}
	orgID, email := normalName(d.OrgID), normalEmail(valueOr(d.Email, ""))
	unknown := fault.New(fault.ProviderNotFound, "no org signs in through a provider with addresses at that domain").
		Remedy("Check the address, or sign in with a password.").On("the email address")
	if d.Email != nil {
		if err := checkEmail(email); err != nil {
			return "", browser, err
		}
		owner, err := p.queries.FindDomainOwner(ctx, domainOf(email))
		if err != nil {
			return "", browser, whenAbsent(err, unknown)
		}
		orgID = owner.OrgID
	}
	r, err := p.realmOf(ctx, orgID)
	if d.Email != nil && fault.Is(err, fault.ProviderNotFound) {
		err = unknown
	} else if err == nil {
		// This is no action yet: it names nobody, and anyone may do it.
		browser, err = p.issueTicket(ctx, p.queries, ticket{purpose: forProvider, OrgID: orgID, Issuer: r.Issuer, Next: d.Next}, limits.SignInStep)
	}
	if err != nil {
		return "", secret.String{}, err
	}
	return r.idp.SignInURL(flowOf(p.config.Keys.Active(), browser), email), browser, nil
}

// ReturnFromProvider finishes a sign-in. orgID is from the callback's path, and answer is its query.
func (p *Plane) ReturnFromProvider(ctx context.Context, orgID string, holder Holder, answer url.Values) (Entry, error) {
	t, err := p.readTicket(ctx, holder.Browser, forProvider)
	if err != nil {
		return Entry{}, err
	}
	var flow idp.Flow
	if !slices.ContainsFunc(p.config.Keys.Accepted(), func(g keyring.Generation) bool {
		flow = flowOf(g, holder.Browser)
		return subtle.ConstantTimeCompare([]byte(answer.Get("state")), []byte(flow.State.Reveal())) == 1
	}) {
		return Entry{}, spentTicket(forProvider)
	} else if err := t.spend(ctx, p.queries); err != nil {
		return Entry{}, err
	}
	r, err := p.realmOf(ctx, t.OrgID)
	switch code := answer.Get("error"); {
	case err != nil:
		return Entry{}, err
	case orgID != t.OrgID || r.Issuer != t.Issuer || cmp.Or(answer.Get("iss"), r.Issuer) != r.Issuer:
		return Entry{}, fault.New(fault.ProviderFailed, "the answer came from another provider than the one that was asked")
	case idp.ErrorCode.MatchString(code):
		return Entry{}, fault.New(fault.ProviderFailed, "the identity provider answered %s", code)
	case answer.Get("code") == "":
		return Entry{}, fault.New(fault.ProviderFailed, "the identity provider's answer has no code")
	}
	person, refresh, err := r.idp.Redeem(ctx, flow, secret.New(answer.Get("code")))
	if err != nil {
		return Entry{}, p.perform(ctx, entering(r.OrgID, ""), action{name: "account.sign_in", needs: accountEnter, invalid: providerFailed(err)})
	}
	session, err := p.wholeSession(ctx, holder.Session)
	if err != nil {
		return Entry{}, err
	}
	return p.arrive(ctx, arrival{realm: r, person: person, refresh: refresh, session: session, ticket: t})
}

// arrival is someone whom a provider has named.
type arrival struct {
	realm
	person  idp.Person
	refresh secret.String
	// session is the one that their browser has, if it is not confined.
	session db.Session
	ticket  ticket
}

func (p *Plane) arrive(ctx context.Context, a arrival) (Entry, error) {
	known, err := p.queries.FindIdentity(ctx, db.FindIdentityParams{Realm: a.OrgID, Issuer: a.Issuer, Subject: a.person.Subject})
	if err := whenAbsent(err, nil); err != nil {
		return Entry{}, err
	}
	// The subject says who it is. An address counts only the first time, but an org's provider must always give one of its own.
	said, refusal := believe(ctx, p.queries, a.OrgID, a.person)
	if known.Email != "" && a.OrgID == "" {
		refusal = nil
	}
	email := cmp.Or(known.Email, said)
	account, who, err := p.findAccount(ctx, email)
	if err != nil {
		return Entry{}, err
	}
	entry, name := Entry{New: account.ID == "" && refusal == nil, OrgID: a.OrgID, Next: a.ticket.Next}, "account.sign_in"
	if entry.New {
		if entry.Invited, refusal = p.welcome(ctx, p.queries, email); errors.Is(refusal, errWaiting) {
			return Entry{Waiting: true}, p.joinWaitList(ctx, email)
		} else if refusal == nil {
			who, name = entering(ids.New(), ids.New()), "account.sign_up"
		}
	}
	who.orgID = cmp.Or(a.OrgID, who.orgID)
	identity := identityParams(db.Identity{ID: cmp.Or(known.Identity.ID, ids.New()), Realm: a.OrgID, Issuer: a.Issuer, Subject: a.person.Subject, AccountID: who.accountID}, said)
	if a.OrgID != "" {
		entry.Invited = false // This session could not accept another org's.
		if identity.RefreshSealed, err = p.sealRefresh(ctx, a.OrgID, a.person.Subject, a.refresh); err != nil {
			return Entry{}, err
		}
	}
	var role roleChange
	act := signInAction(ctx, name, a.ticket, func(ctx context.Context, q *db.Queries) (err error) {
		if err := holdRealm(ctx, q, a.realm, a.person); err != nil {
			return err
		} else if account, err = p.takeAccount(ctx, q, a, who, email, entry.New); err != nil {
			return err
		} else if role, err = settleRole(ctx, q, a.OrgID, account, a.person.Groups); err != nil {
			return err
		} else if a.ticket.IdentityID, err = q.PutIdentity(ctx, identity); violation(err).Code == uniqueViolation {
			return fault.New(fault.ProviderRefused, "%s belongs to someone else at this provider", email).Because("The provider has given the address to another subject.").
				Remedy("Sign in with a password and unlink the provider, or for an org's provider have an admin remove the member first.")
		} else if err != nil {
			return err
		} else if a.session.AccountID == account.ID {
			return vouch(ctx, q, a.session.ID, a.ticket)
		}
		admitted, err := p.letIn(ctx, q, account, a.ticket)
		entry.Session, entry.SecondStep = admitted.Session, admitted.SecondStep
		return err
	})
	act.invalid, act.inputs["issuer"], act.inputs["subject"] = refusal, a.Issuer, a.person.Subject
	act.act = func(_ context.Context, results details) error {
		role.note(results)
		return nil
	}
	defer p.actors.clear()
	if err = p.perform(ctx, who, act); fault.Is(err, fault.ProviderRefused) && a.OrgID != "" && known.Email != "" {
		err = cmp.Or(p.lapse(ctx, known.Identity, err), err)
	}
	return entry.unless(err)
}

// takeAccount makes or locks the account of an address that a provider has verified.
func (p *Plane) takeAccount(ctx context.Context, q *db.Queries, a arrival, who Actor, email string, isNew bool) (db.Account, error) {
	if isNew {
		account, err := p.insertAccount(ctx, q, db.InsertAccountParams{ID: who.accountID, Email: email, Verified: true})
		if err == nil && a.OrgID == "" {
			err = foundOwnOrg(ctx, q, who.orgID, account)
		}
		return account, emailTaken(err, email)
	}
	account, err := q.LockAccount(ctx, email)
	switch {
	case err != nil || account.EmailVerifiedAt != nil:
		return account, err
	case a.session.AccountID == account.ID: // One person holds both the account and the address.
		return account, q.MarkVerified(ctx, account.ID)
	case a.OrgID != "": // A hand-over would cost them their other orgs, and this session could not mend that.
		return account, fault.New(fault.EmailUnverified, "%s has an account whose address is not confirmed", email).
			Remedy("Sign in with its password, and then go through the provider again. If it is not yours, reset its password.")
	}
	return account, handOver(ctx, q, account, nil)
}

// vouch notes that a session's browser has been through an org's provider.
func vouch(ctx context.Context, q *db.Queries, sessionID string, how ticket) error {
	if how.OrgID == "" {
		return nil
	}
	_, err := q.VouchForSession(ctx, db.VouchForSessionParams{SessionID: sessionID, IdentityID: how.IdentityID})
	return whenAbsent(err, spentTicket(forProvider))
}
