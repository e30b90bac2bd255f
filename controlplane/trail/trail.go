// Package trail keeps each org's audit chain in the database: it seals queued records into it, signs, reads and prunes it.
// internal/audit has the format.
package trail

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/keyed"
)

// Trail is one replica's way to the chains. Any number may work at once.
type Trail struct {
	pool *pgxpool.Pool
	keys *keyring.Keyring
	// waiting lets one caller of an org wait for its chain with a connection, or they could take them all.
	waiting keyed.Turns[string]

	mu sync.Mutex
	// reached is how far this replica has itself taken each chain, so that it notices one that is wound back.
	reached map[string]int64
}

// New returns a trail that signs with a key derived from keys.
func New(pool *pgxpool.Pool, keys *keyring.Keyring) *Trail {
	return &Trail{pool: pool, keys: keys, reached: map[string]int64{}}
}

// Entry is a record of a chain.
type Entry struct {
	audit.Record
	// Line is its exact encoding, without a newline.
	Line []byte
}

// ErrTampered means that a chain's head is not one that Hutch wrote. Nothing is added to that chain, and its records stay queued.
var ErrTampered = errors.New("the head of the audit chain was changed in the database")

// PublicKey returns the key that new checkpoints and receipts are checked with.
func (t *Trail) PublicKey() string { return audit.PublicKey(t.keys.Active().AuditKey()) }

// PublicKeys returns that and the former ones, as a verifier takes them.
func (t *Trail) PublicKeys() string { return audit.FormatPins(t.keys.AuditKeys()) }

// head is the end of an org's chain.
type head struct {
	orgID      string
	seq, first int64
	hash       string
	// generation is the one to go on with. It never goes back, though this replica may not know of a rotation yet.
	generation keyring.Generation
}

const headPurpose = "audit head"

func (h head) text() []byte { return fmt.Appendf(nil, "%s %d %d %s", h.orgID, h.seq, h.first, h.hash) }

func (h head) mac() []byte { return h.generation.Digest(headPurpose, h.text()) }

type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// readHead also returns the head that it finds with ErrTampered.
func (t *Trail) readHead(ctx context.Context, q querier, orgID string) (head, error) {
	t.mu.Lock()
	reached := t.reached[orgID]
	t.mu.Unlock()
	h := head{orgID: orgID, first: 1, hash: audit.Origin, generation: t.keys.Active()}
	var mac []byte
	err := q.QueryRow(ctx, `SELECT seq, first_seq, hash, mac FROM audit_heads WHERE org_id = $1`, orgID).Scan(&h.seq, &h.first, &h.hash, &mac)
	switch {
	case err != nil && !errors.Is(err, pgx.ErrNoRows):
		return h, err
	case err == nil && !t.keys.Matches(mac, headPurpose, h.text()):
		return h, fmt.Errorf("org %s: %w", orgID, ErrTampered)
	case h.seq < reached:
		return h, fmt.Errorf("org %s: %w: it is at record %d, and was at %d", orgID, ErrTampered, h.seq, reached)
	}
	if found, _ := t.keys.Of(mac); found.Number > h.generation.Number {
		h.generation = found
	}
	return h, nil
}

const maxRemembered = 100_000

func (t *Trail) remember(h head) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.reached) >= maxRemembered {
		clear(t.reached)
	}
	t.reached[h.orgID] = max(t.reached[h.orgID], h.seq)
}

// Head returns the number of an org's newest sealed record, or 0.
func (t *Trail) Head(ctx context.Context, orgID string) (seq int64, err error) {
	err = t.pool.QueryRow(ctx, `SELECT coalesce((SELECT seq FROM audit_heads WHERE org_id = $1), 0)`, orgID).Scan(&seq)
	return seq, err
}

// SignReceipt returns a receipt's text.
func (t *Trail) SignReceipt(r *audit.Receipt) ([]byte, error) {
	g := t.keys.Active()
	r.Handovers = t.keys.Handovers(g)
	return r.Sign(g.AuditKey())
}
