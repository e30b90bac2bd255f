package trail

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/internal/limits"
)

// Status is a chain's extent and retention.
type Status struct {
	First, Last int64
	Days        int32
	// While a warning stands, the records up to PruneThrough go at PruneAt.
	PruneThrough int64
	PruneAt      *time.Time
	// Tampered is as ErrTampered.
	Tampered bool
}

// Status describes an org's chain.
func (t *Trail) Status(ctx context.Context, orgID string) (Status, error) {
	h, err := t.readHead(ctx, t.pool, orgID)
	s := Status{First: h.first, Last: h.seq, Days: limits.DefaultAuditDays, Tampered: errors.Is(err, ErrTampered)}
	if err != nil && !s.Tampered {
		return s, err
	}
	err = t.pool.QueryRow(ctx, `SELECT days, coalesce(warned_through, 0), warned_at + interval '168 hours' FROM audit_retention WHERE org_id = $1`,
		orgID).Scan(&s.Days, &s.PruneThrough, &s.PruneAt)
	if errors.Is(err, pgx.ErrNoRows) {
		return s, nil
	}
	return s, err
}

// Warn gives notice of the org's records that will be past its retention in a week, unless a warning stands.
func (t *Trail) Warn(ctx context.Context, orgID string) error {
	_, err := t.pool.Exec(ctx, `SELECT audit_warn($1)`, orgID)
	return err
}

// Retain prunes and warns wherever that is due. The database's functions decide what may go.
func (t *Trail) Retain(ctx context.Context) error {
	rows, _ := t.pool.Query(ctx, `SELECT h.org_id FROM audit_heads h LEFT JOIN audit_retention r USING (org_id),
			LATERAL (SELECT seq, at FROM audit_chain c WHERE c.org_id = h.org_id ORDER BY seq LIMIT 1) oldest
		WHERE (oldest.seq < h.first_seq OR coalesce(r.warned_at <= now() - interval '168 hours',
			oldest.at <= now() - make_interval(hours => 24 * (coalesce(r.days, $1) - 7))))
		  AND h.org_id NOT IN (SELECT id FROM deleted_orgs)`, limits.DefaultAuditDays)
	orgs, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, orgID := range orgs {
		err = errors.Join(err, t.retain(ctx, orgID))
	}
	return errors.Join(err, t.shred(ctx))
}

// shred deletes the trails of deleted orgs, as soon as the database's function agrees.
func (t *Trail) shred(ctx context.Context) error {
	rows, _ := t.pool.Query(ctx, `SELECT id FROM deleted_orgs WHERE at <= now() - interval '168 hours'`)
	orgs, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, orgID := range orgs {
		for more := true; more && err == nil; {
			err = t.pool.QueryRow(ctx, `SELECT audit_shred($1)`, orgID).Scan(&more)
		}
		if err == nil {
			_, err = t.pool.Exec(ctx, `DELETE FROM deleted_orgs WHERE id = $1 AND NOT EXISTS (SELECT FROM audit_heads WHERE org_id = $1)`, orgID)
		}
	}
	return err
}

func (t *Trail) retain(ctx context.Context, orgID string) error {
	// A checkpoint says where the chain now begins before any record goes.
	err := t.withChain(ctx, orgID, true, func(ctx context.Context, c *chain) error {
		before := c.first
		if err := c.tx.QueryRow(ctx, `SELECT audit_prune($1)`, orgID).Scan(&c.first); err != nil || c.first == before {
			return err
		} else if _, err := c.take(ctx, 0, math.MaxInt64); err != nil {
			return err
		}
		return c.sign(ctx)
	})
	for more := true; more && err == nil; {
		err = t.pool.QueryRow(ctx, `SELECT audit_sweep($1)`, orgID).Scan(&more)
	}
	if err != nil {
		return err
	}
	return t.Warn(ctx, orgID)
}
