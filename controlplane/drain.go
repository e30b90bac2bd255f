package controlplane

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/keyed"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/pulse"
)

// A drain is a mark on a node's row, and a row in moves for each sandbox that is still on it. Any replica takes one of
// those for a lease, and looks at the sandbox anew: each step can be repeated, so it doesn't matter how far the last got.

const (
	// moveLease is how long a move whose replica has died is left.
	moveLease = 10 * time.Second
	// A sandbox that is on its way to another state is looked at again after movePoll, and one that is stuck after moveRetry.
	movePoll, moveRetry = time.Second, 10 * time.Second
	// setbackRest is how much longer that gets with each try that has paused it in vain.
	setbackRest, longestSetbackRest = 2 * time.Minute, 30 * time.Minute
)

// runDrains carries all drains on until ctx ends.
func (p *Plane) runDrains(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	slots := make(chan struct{}, limits.MovesPerReplica)
	uploads := &repairs{log: p.config.Log, group: &group, slots: make(chan struct{}, limits.MovesPerReplica), byOrg: keyed.Turns[string]{Width: uploadsAtOnce}}
	// work goes from one move to the next for as long as any is due.
	work := func(m db.Move) {
		defer func() { <-slots }()
		for err := error(nil); err == nil && ctx.Err() == nil; m, err = p.takeMove(ctx) {
			if err := p.tend(ctx, m); err != nil && ctx.Err() == nil {
				p.config.Log.Warn("a move is not recorded", "sandbox", m.SandboxID, "error", err)
			}
		}
	}
	p.every(ctx, time.Second, "drain nodes", func() error {
		due, err := p.queries.EnlistMoves(ctx)
		for due && err == nil && len(slots) < cap(slots) {
			var m db.Move
			if m, err = p.takeMove(ctx); err == nil {
				slots <- struct{}{}
				group.Go(func() { work(m) })
			}
		}
		return cmp.Or(whenAbsent(err, nil), p.rescueSnapshots(ctx, uploads))
	})
}

// rescueSnapshots doesn't leave those of a draining node to the reconciler, which may be a while in coming.
func (p *Plane) rescueSnapshots(ctx context.Context, uploads *repairs) error {
	rows, err := p.queries.ListSnapshotsToRescue(ctx)
	for _, row := range rows {
		if node, err := p.fleet.Node(row.Node); err == nil && node.Up() {
			uploads.startFor(ctx, row.OrgID, row.ID, func() error {
				_, err := p.tryToStore(ctx, row.OrgID, row.ID)
				return whenAbsent(err, nil)
			})
		}
	}
	return err
}

func (p *Plane) takeMove(ctx context.Context) (m db.Move, err error) {
	if err := ctx.Err(); err != nil {
		return m, err
	}
	err = p.inTransaction(ctx, func(q *db.Queries) (err error) {
		if err = q.LockMoves(ctx); err == nil {
			m, err = q.TakeMove(ctx, db.TakeMoveParams{Seconds: moveLease.Seconds(), AtOnce: limits.MovesPerNode})
		}
		return err
	})
	return m, err
}

// errNotYet is what a move finds when its sandbox will end, or come to rest, by itself.
var errNotYet = errors.New("not yet")

// tend tries a move that this replica has taken, and notes how that went.
func (p *Plane) tend(ctx context.Context, m db.Move) error {
	stop := pulse.Every(moveLease/4, func() {
		_ = p.queries.RenewMove(ctx, db.RenewMoveParams{SandboxID: m.SandboxID, Seconds: moveLease.Seconds()})
	})
	paused, obstacle := p.tryMove(ctx, m)
	if stop(); ctx.Err() != nil {
		return nil
	} else if obstacle == nil {
		if deleted, err := p.queries.DeleteMove(ctx, m.SandboxID); deleted > 0 || err != nil {
			return err
		}
	}
	later := db.PutMoveOffParams{SandboxID: m.SandboxID, Seconds: movePoll.Seconds(), Setbacks: m.Setbacks}
	if obstacle != nil && !errors.Is(obstacle, errNotYet) && !errors.Is(obstacle, pgx.ErrNoRows) && !fault.Is(obstacle, fault.SandboxNotRunning) {
		if later.Obstacle, later.Seconds = readable(describe(obstacle)), moveRetry.Seconds(); paused {
			later.Setbacks++
			later.Seconds = min(time.Duration(later.Setbacks)*setbackRest, longestSetbackRest).Seconds()
		}
		if later.Obstacle != m.Obstacle {
			p.config.Log.Warn("a drain can't move a sandbox", "node", m.Node, "sandbox", m.SandboxID, "error", obstacle)
		}
	}
	return p.queries.PutMoveOff(ctx, later)
}
