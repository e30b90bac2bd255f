package trail

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/limits"
)

const (
	// A batch is small enough that one org's flood keeps the others waiting for only a moment.
	batchRecords = 1000
	batchBytes   = 4 * limits.MiB
	// sealers is how many of the pool's connections sealing takes.
	sealers = 2
	// signAfter is how long a record waits for its checkpoint.
	signAfter = 5 * time.Second
	patience  = 30 * time.Second
)

// chain is an org's, while its lock is held.
type chain struct {
	*Trail
	head
	tx pgx.Tx
}

// withChain runs change in a transaction. Unless it may wait, it does nothing while another replica has the chain.
func (t *Trail) withChain(ctx context.Context, orgID string, wait bool, change func(context.Context, *chain) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if wait {
		done, err := t.waiting.Take(ctx, orgID)
		if err != nil {
			return err
		}
		defer done()
	}
	// Not cancelled with its caller, which would cost the connection.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	c := &chain{Trail: t}
	err := pgx.BeginFunc(ctx, t.pool, func(tx pgx.Tx) (err error) {
		lock, lockTimeout := `pg_try_advisory_xact_lock(hashtextextended('audit ' || $1, 0))`, "100ms"
		if wait {
			lock, lockTimeout = `pg_advisory_xact_lock(hashtextextended('audit ' || $1, 0)) IS NOT NULL`, "15s"
		}
		// A replica that freezes loses the lock. The queue's statistics are always stale, and must not lead to sorting all of it.
		var locked bool
		err = tx.QueryRow(ctx, `SELECT `+lock+` FROM set_config('lock_timeout', $2, true) a,
			set_config('idle_in_transaction_session_timeout', '10s', true) b, set_config('enable_sort', 'off', true) c`, orgID, lockTimeout).Scan(&locked)
		if err != nil || !locked {
			return err
		}
		c.tx = tx
		if c.head, err = t.readHead(ctx, tx, orgID); err != nil {
			return err
		}
		return change(ctx, c)
	})
	if err == nil && c.tx != nil {
		t.remember(c.head)
	}
	return err
}

// take seals the oldest queued records, of those that are committed and in a range of the queue's numbers.
// It returns the number of the last if there may be more, and otherwise 0.
func (c *chain) take(ctx context.Context, after, through int64) (int64, error) {
	rows, _ := c.tx.Query(ctx, `SELECT seq, least(greatest(at, 'epoch'), '9999-01-01Z'), project, request_id, actor_kind, actor_id, account_id, delegation,
			action, sandbox_id, outcome, tier, rule, policies, approval_id, details::text
		FROM records WHERE org_id = $1 AND seq > $2 AND seq <= $3 ORDER BY seq LIMIT $4`, c.orgID, after, through, batchRecords)
	defer rows.Close()
	var queued []int64
	var lines []string
	from, size := c.seq, 0
	for size < batchBytes && rows.Next() {
		r := audit.Record{OrgID: c.orgID, Seq: c.seq + 1, Prev: c.hash}
		var account string
		if err := rows.Scan(&after, &r.At, &r.Project, &r.RequestID, &r.Actor.Kind, &r.Actor.ID, &account, &r.Actor.Delegation,
			&r.Action, &r.SandboxID, &r.Outcome, &r.Tier, &r.Rule, &r.Policies, &r.ApprovalID, (*[]byte)(&r.Details)); err != nil {
			return 0, err
		}
		complete(&r, account)
		line, err := r.Seal()
		if err != nil {
			return 0, err
		}
		c.seq, c.hash, size = r.Seq, r.Hash, size+len(line)
		queued, lines = append(queued, after), append(lines, string(line))
	}
	if rows.Close(); rows.Err() != nil || len(queued) == 0 {
		return 0, rows.Err()
	}
	_, err := c.tx.Exec(ctx, `SELECT audit_append($1, $2, $3, $4, $5, $6)`, c.orgID, from, queued, lines, c.hash, c.mac())
	if err != nil || len(queued) < batchRecords && size < batchBytes {
		return 0, err
	}
	return after, nil
}

// complete works out what a queued row only implies.
func complete(r *audit.Record, account string) {
	if r.Kind = audit.Outcome; r.Outcome == audit.Intent || r.Outcome == audit.Event {
		r.Kind, r.Outcome = r.Outcome, ""
	}
	switch r.Actor.Kind {
	case "key", "sandbox", "sandbox_token", "agent_token":
		r.Actor.Type = "agent"
	case "system":
		r.Actor.Type = "system"
	default:
		r.Actor.Type = "person"
	}
	if len(r.Actor.Delegation) == 0 && account != "" {
		if r.Actor.Delegation = []string{"person:" + account}; r.Actor.ID != "" {
			r.Actor.Delegation = append(r.Actor.Delegation, r.Actor.Kind+":"+r.Actor.ID)
		}
	}
}

// sign adds a checkpoint, unless the chain ends with one or is empty.
func (c *chain) sign(ctx context.Context) error {
	var unsigned bool
	err := c.tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM audit_heads WHERE org_id = $1 AND unsigned_since IS NOT NULL)`, c.orgID).Scan(&unsigned)
	if err != nil || !unsigned {
		return err
	}
	return c.addCheckpoint(ctx)
}

func (c *chain) addCheckpoint(ctx context.Context) error {
	r := audit.NewCheckpoint(c.generation.AuditKey(), c.orgID, c.seq+1, time.Now().Truncate(time.Microsecond), c.hash, c.first, c.keys.Handovers(c.generation)...)
	line, err := r.Seal()
	if err != nil {
		return err
	}
	c.seq, c.hash = r.Seq, r.Hash
	_, err = c.tx.Exec(ctx, `SELECT audit_sign($1, $2, $3, $4, $5)`, c.orgID, c.seq-1, string(line), c.hash, c.mac())
	return err
}

// Seal gives every org with queued records one turn, and signs the chains that are due. It reports whether any has more.
// An org that fails doesn't stop the others.
func (t *Trail) Seal(ctx context.Context) (more bool, err error) {
	listing, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	// Hops from org to org in the queue's index. It is planned anew each time, as the queue's size changes so much.
	rows, _ := t.pool.Query(listing, `WITH RECURSIVE queued (org_id) AS (
			SELECT min(org_id) FROM records
			UNION ALL SELECT (SELECT min(org_id) FROM records WHERE org_id > q.org_id) FROM queued q WHERE q.org_id IS NOT NULL)
		SELECT org_id, bool_or(due) FROM (SELECT org_id, false AS due FROM queued WHERE org_id IS NOT NULL
			UNION ALL SELECT org_id, true FROM audit_heads WHERE unsigned_since <= now() - $1::interval) o GROUP BY org_id`,
		pgx.QueryExecModeCacheDescribe, signAfter)
	orgs, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct {
		ID  string
		Due bool
	}])
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(sealers)
	for _, org := range orgs {
		group.Go(func() error {
			var last int64
			failure := t.withChain(ctx, org.ID, false, func(ctx context.Context, c *chain) (err error) {
				if last, err = c.take(ctx, 0, math.MaxInt64); err != nil || !org.Due {
					return err
				}
				return c.sign(ctx)
			})
			mu.Lock()
			defer mu.Unlock()
			more, err = more || last > 0 && failure == nil, errors.Join(err, failure)
			return nil
		})
	}
	_ = group.Wait()
	return more, err
}

// Flush seals all of an org's records that are committed now.
func (t *Trail) Flush(ctx context.Context, orgID string) error {
	var through int64
	err := t.pool.QueryRow(ctx, `SELECT coalesce(max(seq), 0) FROM records WHERE org_id = $1`, pgx.QueryExecModeCacheDescribe, orgID).Scan(&through)
	for after, more := int64(0), through > 0; more && err == nil; more = after > 0 {
		err = t.withChain(ctx, orgID, true, func(ctx context.Context, c *chain) (err error) {
			after, err = c.take(ctx, after, through)
			return err
		})
	}
	return err
}

// Checkpoint flushes an org's records, and returns the checkpoint that its chain then ends with.
func (t *Trail) Checkpoint(ctx context.Context, orgID string) (e Entry, err error) {
	if err := t.Flush(ctx, orgID); err != nil {
		return e, err
	}
	err = t.withChain(ctx, orgID, true, func(ctx context.Context, c *chain) error {
		if err := c.sign(ctx); err != nil {
			return err
		}
		var line []byte
		err := c.tx.QueryRow(ctx, `SELECT line FROM audit_chain WHERE org_id = $1 AND seq = $2`, orgID, c.seq).Scan(&line)
		if e = newEntry(c.seq, line); errors.Is(err, pgx.ErrNoRows) || err == nil && (e.Kind != audit.Checkpoint || e.Hash != c.hash) {
			return ErrTampered
		}
		return err
	})
	return e, err
}
