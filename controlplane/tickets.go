package controlplane

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
)

// What a ticket is for.
const forSignUp, forVerify, forReset, forSecondStep, forProvider = "sign_up", "verify", "reset", "second_step", "provider"

const forPreview = "preview"

const ticketVersion = 1

// ticket is a mailed link, or a sign-in that is half done. It works once, and only its digest is stored.
type ticket struct {
	digest         []byte
	purpose, email string

	Version int    `json:"version"`
	Next    string `json:"next,omitempty"`
	// A sign-up's password counts only in the browser that chose it, which holds the secret of this digest.
	PasswordHash string `json:"password_hash,omitempty"`
	Browser      []byte `json:"browser,omitempty"`
	// OrgID is that of the provider, if an org's.
	OrgID      string `json:"org_id,omitempty"`
	Issuer     string `json:"issuer,omitempty"`
	IdentityID string `json:"identity_id,omitempty"`
	// A grant makes a session known to the preview of one label.
	SessionID string `json:"session_id,omitempty"`
	Label     string `json:"label,omitempty"`
}

// newTicketSecret has 260 random bits, in letters and digits that no mail program breaks a link at.
func newTicketSecret() secret.String { return secret.New(rand.Text() + rand.Text()) }

const ticketPurpose = "ticket"

func (p *Plane) ticketDigest(value secret.String) []byte {
	return p.config.Keys.Digest(ticketPurpose, []byte(value.Reveal()))
}

func (p *Plane) issueTicket(ctx context.Context, q *db.Queries, t ticket, life time.Duration) (secret.String, error) {
	value := newTicketSecret()
	t.Version = ticketVersion
	data, _ := json.Marshal(t)
	return value, q.InsertTicket(ctx, db.InsertTicketParams{Digest: p.ticketDigest(value), Purpose: t.purpose, Email: t.email, Data: data, Seconds: life.Seconds()})
}

// readTicket changes nothing, so a mail scanner may follow a link.
func (p *Plane) readTicket(ctx context.Context, value secret.String, purposes ...string) (ticket, error) {
	row, err := underAny(p.config.Keys.Digests(ticketPurpose, []byte(value.Reveal())), func(digest []byte) (db.Ticket, error) {
		return p.queries.GetTicket(ctx, db.GetTicketParams{Digest: digest, Purposes: purposes})
	})
	if err != nil {
		return ticket{}, whenAbsent(err, spentTicket(purposes[0]))
	}
	t := ticket{digest: row.Digest, purpose: row.Purpose, email: row.Email}
	if err := json.Unmarshal(row.Data, &t); err != nil || t.Version != ticketVersion {
		return ticket{}, fmt.Errorf("a ticket has version %d, and this Hutch reads %d", t.Version, ticketVersion)
	}
	return t, nil
}

func (t ticket) spend(ctx context.Context, q *db.Queries) error {
	_, err := q.SpendTicket(ctx, t.digest)
	return whenAbsent(err, spentTicket(t.purpose))
}

func spentTicket(purpose string) error {
	if purpose == forSecondStep || purpose == forProvider || purpose == forPreview {
		return fault.New(fault.LinkInvalid, "this sign-in has expired, or began in another browser").Remedy("Start again.")
	}
	return fault.New(fault.LinkInvalid, "the link has been used, or has expired")
}
