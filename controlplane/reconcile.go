package controlplane

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const (
	// tick is how late a timeout may be enforced, and how soon a node that is back is used.
	tick = 500 * time.Millisecond
	// compareEvery is how often a node's sandboxes are compared with the database's, as far as comparePace allows.
	compareEvery = 2 * time.Second
	// startGrace is how long a new sandbox may be only in the database, or only on its node,
	// before its replica is taken for dead.
	startGrace = 10 * time.Second
)

func (w *watch) expire(ctx context.Context) error {
	p := w.Plane
	rows, err := p.queries.ListExpiredSandboxes(ctx)
	if err != nil {
		return err
	}
	for _, row := range rows {
		n := w.watcherOf(row.Node)
		if n == nil {
			continue
		}
		n.repairs.startFor(ctx, row.OrgID, row.ID, func() error {
			if row.OnTimeout == onTimeoutPause {
				return p.pauseAsSystem(ctx, system(row.OrgID, row.Project), row.ID, endTimeout)
			}
			return p.endAsSystem(ctx, system(row.OrgID, row.Project), row.ID, endTimeout, func(ctx context.Context, q *db.Queries) (db.Sandbox, error) {
				return q.ExpireSandbox(ctx, db.ExpireSandboxParams{OrgID: row.OrgID, ID: row.ID})
			})
		})
	}
	return nil
}

// endAsSystem lets it pass if someone else changed the sandbox first.
func (p *Plane) endAsSystem(ctx context.Context, who Actor, id, reason string, mark func(context.Context, *db.Queries) (db.Sandbox, error)) error {
	if _, err := p.terminate(ctx, who, id, details{"reason": reason}, mark); !fault.Is(err, fault.SandboxNotFound) {
		return err
	}
	return nil
}

// pauseAsSystem lets it pass too.
func (p *Plane) pauseAsSystem(ctx context.Context, who Actor, id, reason string) error {
	_, err := p.pause(ctx, who, &hutchv1.PauseSandboxRequest{SandboxId: id}, reason)
	if fault.Is(err, fault.SandboxBusy) || fault.Is(err, fault.SandboxNotRunning) || fault.Is(err, fault.SandboxLost) {
		return nil
	}
	return err
}

// reconcile reads the database, then the node, then the database. So a sandbox that is being created meanwhile
// is neither missed on the node nor taken for a stray there.
func (p *Plane) reconcile(ctx context.Context, node *fleet.Node, r *nodeRepairs) error {
	rows, err := p.queries.ListNodeSandboxes(ctx, node.Name)
	if err != nil {
		return err
	}
	status, err := node.Status(ctx)
	if err != nil {
		return err
	}
	if err := cmp.Or(p.dropShredded(ctx, node, status.Scopes, r.repairs), p.reconcileSnapshots(ctx, node, status, r), p.makeRoom(ctx, node, status)); err != nil {
		return err
	}
	strays := maps.Clone(status.Sandboxes)
	for _, row := range rows {
		delete(strays, row.ID)
		if repair := p.repairFor(ctx, node, row, status.Sandboxes[row.ID]); repair != nil && row.State == stateTerminating {
			r.ends.startFor(ctx, row.OrgID, row.ID, repair)
		} else if repair != nil {
			r.startFor(ctx, row.OrgID, row.ID, repair)
		}
	}
	if len(strays) == 0 {
		return nil
	}
	newer, err := p.queries.FilterLiveSandboxes(ctx, db.FilterLiveSandboxesParams{Ids: slices.Collect(maps.Keys(strays)), Node: node.Name})
	if err != nil {
		return err
	}
	for _, row := range newer {
		if row.State != statePaused || row.Frozen && strays[row.ID].Held {
			delete(strays, row.ID)
		}
	}
	for id, stray := range strays {
		// A pooled sandbox is claimed while its row is being committed. Any may have moved on since the node was asked.
		if stray.AgeSeconds >= startGrace.Seconds() {
			r.start(ctx, id, func() error { return node.DestroyAt(ctx, id, stray.Epoch) })
		}
	}
	return nil
}

// makeRoom keeps forgotten sandboxes that are frozen from filling a node. Those that lose their memory are then strays.
func (p *Plane) makeRoom(ctx context.Context, node *fleet.Node, status *nodev1.GetStatusResponse) error {
	excess := len(status.Sandboxes) - p.fleet.Most(node)*9/10
	if status.ShortOfMemory {
		excess = max(excess, 1)
	}
	for ; excess > 0 && status.MemoryFit == ""; excess-- {
		id, err := p.queries.DropFrozenMemory(ctx, node.Name)
		if err != nil {
			return whenAbsent(err, nil)
		}
		p.config.Log.Info("a node is crowded, so a paused sandbox keeps only its files", "node", node.Name, "sandbox", id)
	}
	return nil
}

// repairFor returns what brings a row and the node's report of it together, or nil. Actual is nil if there is none.
func (p *Plane) repairFor(ctx context.Context, node *fleet.Node, row db.ListNodeSandboxesRow, actual *nodev1.SandboxStatus) func() error {
	abandon := func(reason string) func() error {
		return func() error {
			return p.endAsSystem(ctx, system(row.OrgID, row.Project), row.ID, reason, func(ctx context.Context, q *db.Queries) (db.Sandbox, error) {
				return q.AbandonSandbox(ctx, db.AbandonSandboxParams{OrgID: row.OrgID, ID: row.ID, State: row.State, Epoch: row.Epoch, Reason: reason})
			})
		}
	}
	// afresh gives a repair the whole row, as it is by then.
	afresh := func(repair func(db.Sandbox) error) func() error {
		return func() error {
			whole := db.Sandbox{OrgID: row.OrgID, Project: row.Project, ID: row.ID}
			if err := p.reread(ctx, &whole); err != nil || whole.State != row.State {
				return err
			}
			return whenAbsent(repair(whole), nil)
		}
	}
	unattended := row.AgeSeconds >= startGrace.Seconds()
	switch {
	case row.State == stateTerminating:
		return afresh(func(row db.Sandbox) error {
			p.finish(ctx, row)
			return nil
		})
	case (row.State == statePausing || row.State == stateResuming) && unattended:
		return afresh(func(row db.Sandbox) error {
			_, err := p.settle(ctx, row)
			return err
		})
	case row.State == statePausing, row.State == stateResuming, row.State == stateStarting && (row.Unfilled || row.ParentID != "") && !unattended:
		return nil
	case row.State == stateStarting && row.ParentID != "":
		return afresh(func(row db.Sandbox) error { return p.abandonFork(ctx, row) })
	case actual == nil && !unattended, actual.GetStarting():
		return nil
	case row.Missing && actual == nil:
		return nil
	case row.Missing:
		return func() error { return p.unmiss(ctx, row.OrgID, row.ID, row.Epoch) }
	case actual == nil && row.State == stateRunning:
		return func() error {
			if _, err := p.miss(ctx, row.OrgID, row.ID, row.Epoch); !errors.Is(err, errOvertaken) {
				return err
			}
			return abandon(endLost)()
		}
	case actual == nil, row.State == stateStarting && row.Unfilled:
		return abandon(endStartFailed)
	case row.State == stateStarting:
		return afresh(func(row db.Sandbox) error {
			_, err := p.setRunning(ctx, node, row, actual.Start)
			return err
		})
	case actual.Held && actual.Epoch < row.Epoch:
		return func() error { return node.Release(ctx, row.ID, row.Epoch) }
	case actual.Idle:
		return func() error {
			if pending, err := p.queries.CountPendingApprovals(ctx, db.CountPendingApprovalsParams{OrgID: row.OrgID, SandboxID: row.ID}); pending > 0 || err != nil {
				return err
			}
			return p.pauseAsSystem(ctx, system(row.OrgID, row.Project), row.ID, pauseIdle)
		}
	case row.Restarts != actual.Restarts:
		return func() error {
			return p.queries.SetSandboxRestarts(ctx, db.SetSandboxRestartsParams{OrgID: row.OrgID, ID: row.ID, Restarts: actual.Restarts})
		}
	}
	return nil
}
