package controlplane

import (
	"cmp"
	"context"
	"strings"

	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/pulse"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// forksAtOnce are asked of the node. It starts fewer.
const forksAtOnce = 16

// start sets all the children running in one transaction, or none.
func (f *forking) start(ctx context.Context, node *fleet.Node, saved *nodev1.SaveSandboxResponse) error {
	first, memory := f.children[0], memoryWish(f.req.Memory)
	if saved.MemoryFit == "" {
		memory = nodev1.Memory_MEMORY_NONE
	}
	defer pulse.Every(startGrace/4, func() {
		_ = f.queries.AttendForks(ctx, db.AttendForksParams{OrgID: first.OrgID, OriginID: first.OriginID})
	})()
	started := make([]db.SetSandboxStateParams, len(f.children))
	group, failing := errgroup.WithContext(ctx)
	group.SetLimit(forksAtOnce)
	for i, child := range f.children {
		group.Go(func() (err error) {
			req := startRequest(child)
			req.SnapshotId, req.Memory = child.OriginID, memory
			if req.Bundle, err = f.bundleOf(ctx, child); err != nil || failing.Err() != nil {
				return err
			}
			res, err := f.launch(ctx, ctx, node, child, req)
			if err == nil {
				res.Note, started[i] = cmp.Or(res.Note, saved.Note), db.SetSandboxStateParams{OrgID: child.OrgID, ID: child.ID, State: stateRunning}
				started[i].Restored, started[i].Note = restoredBy(res)
			}
			return err
		})
	}
	err := group.Wait()
	if err == nil {
		err = f.inTransaction(ctx, func(q *db.Queries) (err error) {
			for i := range started {
				if f.children[i], err = q.SetSandboxState(ctx, started[i]); err != nil {
					return err
				} else if f.children[i].EndReason != "" {
					return endedWhileStarting(f.children[i])
				}
			}
			// Unlike one sandbox's, this state is not learnt again from the node.
			return q.CommitDurably(ctx)
		})
	}
	if err != nil {
		_ = f.abandonFork(ctx, first) // Else the reconciler will.
	}
	return err
}

// abandonFork ends the children of a fork that has not finished, and gives back its key and what it took of the budget.
func (p *Plane) abandonFork(ctx context.Context, child db.Sandbox) error {
	var ending []db.Sandbox
	err := p.inTransaction(ctx, func(q *db.Queries) error {
		var err error
		if child.ForkRoot != "" { // First, as when it is spent.
			_, err = q.LockForkBudget(ctx, db.LockForkBudgetParams{OrgID: child.OrgID, ID: child.ForkRoot})
		}
		all, lockErr := q.LockForks(ctx, db.LockForksParams{OrgID: child.OrgID, OriginID: child.OriginID})
		for _, row := range all {
			if row.State == stateStarting && err == nil {
				row, err = q.AbandonSandbox(ctx, db.AbandonSandboxParams{OrgID: row.OrgID, ID: row.ID, State: row.State, Reason: endStartFailed})
				ending = append(ending, row)
			}
		}
		if err = cmp.Or(err, lockErr); err != nil || len(ending) == 0 {
			return err
		} else if strings.HasPrefix(valueOr(child.ForkKey, ""), insideKey) {
			err = q.AddToForkBudget(ctx, db.AddToForkBudgetParams{OrgID: child.OrgID, ForkRoot: child.ForkRoot, Change: int32(len(ending))})
		}
		return cmp.Or(err, q.ForgetForkKey(ctx, db.ForgetForkKeyParams{OrgID: child.OrgID, ParentID: child.ParentID, ForkKey: child.ForkKey}))
	})
	for _, row := range ending {
		if err == nil {
			p.finish(ctx, row)
		}
	}
	return err
}
