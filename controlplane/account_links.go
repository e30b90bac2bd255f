package controlplane

import (
	"context"
	"errors"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/mail"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

func (p *Plane) makeLink(ctx context.Context, who Actor, t ticket) (link string, err error) {
	life := limits.SignUpLink
	if t.purpose == forReset {
		life = limits.ResetLink
	}
	err = p.perform(ctx, who, action{
		name: "account.make_link", needs: accountEnter, inputs: details{"purpose": t.purpose},
		intend: func(ctx context.Context, q *db.Queries) error {
			value, err := p.issueTicket(ctx, q, t, life)
			link = p.linkTo(t.purpose, value)
			return err
		},
	})
	return link, err
}

func (p *Plane) verification(who Actor, email string) letter {
	return func(ctx context.Context) (mail.Message, error) {
		link, err := p.makeLink(ctx, entering(who.orgID, who.accountID), ticket{purpose: forVerify, email: email})
		return letterTo(email, "Confirm your address for Hutch", "This link confirms that the address is yours. It works once, for a day:\n\n%s", link), err
	}
}

// SendVerification mails who a link that proves their address.
func (p *Plane) SendVerification(ctx context.Context, who Actor) error {
	a := ownAction(who, "account.ask_verification")
	if who.verified {
		a.invalid = invalid("your address is confirmed already").Remedy("There is nothing to do.")
	}
	a.prepare = func(ctx context.Context) error {
		return p.countAttempt(ctx, p.mailTallies(ctx, "verification", who.email)...)
	}
	a.act = func(context.Context, details) error { return p.post(p.verification(who, who.email)) }
	return p.perform(ctx, who, a)
}

// AskReset mails a link for choosing a new password, if the address has an account. It answers alike if not.
func (p *Plane) AskReset(ctx context.Context, email, next string) error {
	email = normalEmail(email)
	if err := checkEmail(email); err != nil {
		return err
	} else if err := p.countAttempt(ctx, p.mailTallies(ctx, "reset", email)...); err != nil {
		return err
	}
	return p.post(func(ctx context.Context) (mail.Message, error) {
		account, who, err := p.findAccount(ctx, email)
		if err != nil || account.ID == "" {
			return mail.Message{}, err
		}
		link, err := p.makeLink(ctx, who, ticket{purpose: forReset, email: email, Next: next})
		return letterTo(email, "Choose a new password for Hutch",
			"This link works once, for an hour:\n\n%s\n\nIf you did not ask for it, you need do nothing: your password stays as it is.", link), err
	})
}

// Link is what a mailed link asks of whoever has opened it.
type Link struct {
	Email string
	// Password means that they choose one, and Code that they give their second step's.
	Password, Code bool
	// Unproven means that the account's address was never verified, so its password, sessions and tokens will end.
	Unproven bool
	// Keeps means that they won't if the link is opened in one of those sessions.
	Keeps bool
}

// Holder is what the browser that has opened a link holds. Either may be empty.
type Holder struct{ Session, Browser secret.String }

// opened is a link, and what it is about.
type opened struct {
	Link
	ticket  ticket
	account db.Account
	who     Actor
}

func (p *Plane) openLink(ctx context.Context, token secret.String, holder Holder, purposes ...string) (o opened, err error) {
	if o.ticket, err = p.readTicket(ctx, token, purposes...); err != nil {
		return o, err
	} else if o.account, o.who, err = p.findAccount(ctx, o.ticket.email); err != nil {
		return o, err
	} else if o.account.EmailVerifiedAt != nil && o.ticket.purpose != forReset {
		return o, spentTicket(o.ticket.purpose)
	}
	o.Link = Link{Email: o.ticket.email, Password: true, Code: o.account.TwoStepSince != nil, Unproven: o.account.ID != "" && o.account.EmailVerifiedAt == nil}
	// A password that was chosen before the address was proved is kept only if the same person did both.
	switch o.ticket.purpose {
	case forSignUp:
		o.Password = !p.config.Keys.Matches(o.ticket.Browser, ticketPurpose, []byte(holder.Browser.Reveal()))
	case forVerify:
		session, err := p.wholeSession(ctx, holder.Session)
		if err != nil {
			return o, err
		} else if session.AccountID == o.account.ID {
			o.Password, o.Unproven = false, false
		}
		o.Keeps = true
	}
	return o, nil
}

// wholeSession returns a session that is not confined to an org, or one without an id.
func (p *Plane) wholeSession(ctx context.Context, session secret.String) (db.Session, error) {
	row, err := p.queries.FindSession(ctx, p.digests(session))
	if err != nil || row.Session.OrgID != nil {
		return db.Session{}, whenAbsent(err, nil)
	}
	return row.Session, nil
}

// ReadVerification describes a link that finishes a sign-up or confirms an address, and leaves it unused.
func (p *Plane) ReadVerification(ctx context.Context, token secret.String, holder Holder) (Link, error) {
	o, err := p.openLink(ctx, token, holder, forSignUp, forVerify)
	return o.Link, err
}

// ReadReset does the same for a link to a new password.
func (p *Plane) ReadReset(ctx context.Context, token secret.String) (Link, error) {
	o, err := p.openLink(ctx, token, Holder{}, forReset)
	return o.Link, err
}

// Verify uses a link that finishes a sign-up or confirms an address. It reads pass only if the link asks for one.
func (p *Plane) Verify(ctx context.Context, token secret.String, holder Holder, pass secret.String) (Entry, error) {
	o, err := p.openLink(ctx, token, holder, forSignUp, forVerify)
	if err != nil {
		return Entry{}, err
	}
	hash := o.ticket.PasswordHash
	if o.Password {
		if hash, err = hashNewPassword(ctx, "the password", pass); err != nil {
			return Entry{}, err
		}
	}
	entry, name := Entry{New: o.ticket.purpose == forSignUp, Next: o.ticket.Next}, "account.verify"
	if entry.New {
		// Even with an account that someone else began, they start in an org that nobody else has had.
		entry.OrgID = ids.New()
	}
	if o.account.ID == "" {
		o.who, name = entering(entry.OrgID, ids.New()), "account.sign_up"
		// An invitation may have been withdrawn.
		if _, err := p.welcome(ctx, p.queries, o.Email); errors.Is(err, errWaiting) {
			return Entry{Waiting: true}, p.joinWaitList(ctx, o.Email)
		} else if err != nil {
			return Entry{}, err
		}
	}
	defer p.actors.clear()
	err = p.perform(ctx, o.who, signInAction(ctx, name, ticket{}, func(ctx context.Context, q *db.Queries) error {
		account, err := p.prove(ctx, q, o, hash)
		if err == nil && entry.New {
			err = foundOwnOrg(ctx, q, entry.OrgID, account)
		}
		if err == nil && hash != "" {
			entry.Session, err = p.openSession(ctx, q, account.ID, ticket{})
		}
		if err != nil {
			return err
		}
		welcome, err := q.GetWelcome(ctx, o.Email)
		entry.Invited = welcome.Invited
		return err
	}))
	return entry.unless(err)
}

// prove spends a link, and verifies its account. Without a new password, the account stays in the same hands.
func (p *Plane) prove(ctx context.Context, q *db.Queries, o opened, hash string) (account db.Account, err error) {
	if o.account.ID == "" {
		account, err = p.insertAccount(ctx, q, db.InsertAccountParams{ID: o.who.accountID, Email: o.Email, PasswordHash: &hash, Verified: true})
	} else if account, err = q.LockAccount(ctx, o.Email); err == nil && account.EmailVerifiedAt != nil {
		err = spentTicket(o.ticket.purpose)
	}
	if err != nil {
		return account, emailTaken(err, o.Email)
	} else if err := o.ticket.spend(ctx, q); err != nil {
		return account, err
	} else if hash == "" {
		return account, q.MarkVerified(ctx, account.ID)
	}
	return account, handOver(ctx, q, account, &hash)
}

// Reset uses a link to set a password. It ends every session, and opens one. With two-step it changes nothing without a code.
func (p *Plane) Reset(ctx context.Context, token, pass, code secret.String) (Entry, error) {
	o, err := p.openLink(ctx, token, Holder{}, forReset)
	if err != nil {
		return Entry{}, err
	}
	hash, err := hashNewPassword(ctx, "the password", pass)
	if err != nil {
		return Entry{}, err
	}
	defer p.actors.clear()
	entry := Entry{Next: o.ticket.Next}
	reset := func() error {
		return p.perform(ctx, o.who, signInAction(ctx, "account.reset_password", ticket{}, func(ctx context.Context, q *db.Queries) error {
			account, err := q.LockAccount(ctx, o.Email)
			if err == nil {
				err = o.ticket.spend(ctx, q)
			}
			if err == nil && account.TwoStepSince != nil {
				if !o.Code { // It was turned on just now, and this attempt has not been counted.
					return fault.New(fault.CodeWrong, "the code is missing").On(codeField)
				}
				err = p.spendCode(ctx, q, &account, code)
			}
			if err == nil {
				err = handOver(ctx, q, account, &hash)
			}
			if err == nil {
				entry.Session, err = p.openSession(ctx, q, account.ID, ticket{})
			}
			return err
		}))
	}
	if o.Code {
		err = p.withCodeAttempt(ctx, o.account.ID, reset)
	} else {
		err = reset()
	}
	if err == nil {
		p.tell(o.Email, "Its password was reset, and its sessions were ended.")
	}
	return entry.unless(err)
}
