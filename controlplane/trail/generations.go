package trail

import (
	"context"
	"errors"
	"math"
	"sync"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

// Behind returns the orgs whose chains' heads are under a former generation of the keys, and apart those of them that were tampered with.
// A deleted org's chain is left as it is unless it has more to take, as a new record would put its shredding off.
func (t *Trail) Behind(ctx context.Context) (sound, tampered []string, err error) {
	var tags []int32
	for _, g := range t.keys.Former() {
		tags = append(tags, int32(g.Tag()))
	}
	rows, _ := t.pool.Query(ctx, `SELECT org_id, seq, first_seq, hash, mac FROM audit_heads h WHERE get_byte(mac || '\x00'::bytea, 0) = ANY ($1)
		AND (unsigned_since IS NOT NULL OR EXISTS (SELECT FROM orgs WHERE id = h.org_id) OR EXISTS (SELECT FROM records r WHERE r.org_id = h.org_id))`, tags)
	var h head
	var mac []byte
	_, err = pgx.ForEachRow(rows, []any{&h.orgID, &h.seq, &h.first, &h.hash, &mac}, func() error {
		if t.keys.Matches(mac, headPurpose, h.text()) {
			sound = append(sound, h.orgID)
		} else {
			tampered = append(tampered, h.orgID)
		}
		return nil
	})
	return sound, tampered, err
}

// Renew ends each sound chain that is behind with a checkpoint by the active key, and returns how many.
func (t *Trail) Renew(ctx context.Context) (int, error) {
	orgs, _, err := t.Behind(ctx)
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(2 * sealers)
	for _, orgID := range orgs {
		group.Go(func() error {
			failure := t.withChain(ctx, orgID, true, func(ctx context.Context, c *chain) error {
				if _, err := c.take(ctx, 0, math.MaxInt64); err != nil {
					return err
				}
				return c.addCheckpoint(ctx)
			})
			mu.Lock()
			defer mu.Unlock()
			if err == nil && !errors.Is(failure, ErrTampered) {
				err = failure
			}
			return nil
		})
	}
	_ = group.Wait()
	return len(orgs), err
}
