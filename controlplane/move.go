package controlplane

import (
	"cmp"
	"context"
	"errors"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// A move is a pause that is stored, and a resume on another node. It begins only once there is one to go to, and its
// node can take it back with its memory until it runs there.

const pauseDrain = "drain"

// moving is true from the start of a drain's pause until the sandbox runs again.
func moving(row db.Sandbox) bool {
	return row.PauseID != "" && row.PauseReason == pauseDrain && row.EndReason == ""
}

// tryMove returns what keeps a sandbox on a draining node, if anything does, and whether it has paused that in vain.
func (p *Plane) tryMove(ctx context.Context, m db.Move) (paused bool, obstacle error) {
	row := db.Sandbox{OrgID: m.OrgID, Project: m.Project, ID: m.SandboxID}
	if err := p.reread(ctx, &row); err != nil {
		return false, whenAbsent(err, nil)
	} else if moving(row) {
		obstacle = p.recordMove(ctx, &row, func(context.Context) error { return nil })
		return !moving(row), obstacle
	}
	drain, err := p.queries.GetDrain(ctx, m.Node)
	if err != nil || drain.DrainStartedAt == nil || row.EndedAt != nil {
		return false, err
	}
	var snapshot db.Snapshot
	if row.State == statePaused {
		if snapshot, err = p.useSnapshot(ctx, row.OrgID, row.PauseID); err != nil || !snapshot.Frozen || snapshot.Node != m.Node {
			return false, err
		}
	} else if row.Node != m.Node {
		return false, nil
	}
	from, err := p.fleet.Node(m.Node)
	switch {
	case err != nil:
		return false, err
	case row.LostAt != nil:
		return false, fault.New(fault.SandboxLost, "it is lost").Because("Its org can restore it, or terminate it.")
	case !from.Up():
		return false, fault.New(fault.NodeUnavailable, "node %s does not answer", m.Node)
	case row.State == stateTerminating && row.SaveError != "":
		return false, fault.New(fault.SaveFailed, "it is terminating, and its work is not saved yet").Because("%s", row.SaveError)
	case row.State == statePaused:
		return false, p.moveFrozen(ctx, row, from)
	case row.State != stateRunning, row.Build:
		return false, errNotYet
	case isHelper(row): // The next call on its volume starts another.
		return false, cmp.Or(p.dismiss(ctx, volumeHolder{row: row}), errNotYet)
	}
	return p.moveRunning(ctx, row, from, drain.DrainRestarts)
}

func (p *Plane) moveRunning(ctx context.Context, row db.Sandbox, from *fleet.Node, restarts bool) (paused bool, obstacle error) {
	suspended := row.SuspendedAt != nil
	if _, err := enterNode(func(refused skips) (fleet.Placement, error) {
		return p.destination(ctx, row, route{from: from.Name, memoryFit: from.MemoryFit(), restarts: restarts, later: suspended, skips: refused})
	}, knock(ctx, p.queries, 1)); err != nil {
		return false, err
	} else if err := p.store.Probe(ctx); err != nil {
		return false, err
	}
	who, req := system(row.OrgID, row.Project), &hutchv1.PauseSandboxRequest{SandboxId: row.ID, WaitStored: true}
	if from.MemoryFit() != "" && !restarts {
		req.Memory = new(true)
	}
	if suspended {
		// As if its suspension had lasted. Lifting that resumes it elsewhere.
		_, err := p.pause(ctx, who, req, pauseSuspended)
		return err != nil, adviseRestart(err)
	}
	obstacle = p.recordMove(ctx, &row, func(ctx context.Context) error {
		now, err := p.pause(ctx, who, req, pauseDrain)
		if err != nil {
			return adviseRestart(err)
		}
		row, paused = now, moving(now)
		return nil
	})
	if obstacle == nil && paused && row.State == stateRunning && row.Node == from.Name { // A caller has come first, and knows why.
		obstacle = fault.New(fault.StartFailed, "no other node has started it")
	}
	return true, obstacle
}

// recordMove performs a move in its org's trail. Pause comes first, unless that has been done.
func (p *Plane) recordMove(ctx context.Context, row *db.Sandbox, pause func(context.Context) error) error {
	return p.perform(ctx, system(row.OrgID, row.Project), action{
		name: "sandbox.move", needs: SandboxManage, sandbox: row.ID, inputs: details{"reason": pauseDrain},
		act: func(ctx context.Context, results details) error {
			before := row.Moves
			if err := pause(ctx); err != nil {
				return err
			}
			setback, err := p.finishMove(ctx, row)
			if results["moved"] = row.Moves > before; row.Moves > before {
				results["kept"] = row.MoveKept
			}
			return cmp.Or(err, setback)
		},
	})
}

// moveFrozen frees the node of a sandbox that was paused in place, whose memory no other could restore. It stays paused.
func (p *Plane) moveFrozen(ctx context.Context, row db.Sandbox, from *fleet.Node) error {
	if _, err := p.destination(ctx, row, route{from: from.Name, later: true}); err != nil {
		return err
	} else if _, err := p.storeSnapshot(ctx, row.OrgID, row.PauseID); err != nil {
		return err
	}
	return p.perform(ctx, system(row.OrgID, row.Project), action{
		name: "sandbox.move", needs: SandboxManage, sandbox: row.ID, inputs: details{"reason": pauseDrain, "paused": true},
		intend: func(ctx context.Context, q *db.Queries) error {
			_, err := q.GiveUpFrozenMemory(ctx, db.GiveUpFrozenMemoryParams{OrgID: row.OrgID, ID: row.ID, Epoch: row.Epoch})
			return err
		},
		act: func(ctx context.Context, results details) error {
			results["moved"], results["kept"] = true, keptFiles
			_ = from.DestroyAt(ctx, row.ID, row.Epoch) // Else the reconciler will.
			return nil
		},
	})
}

// route is what a move asks of the node that it goes to.
type route struct {
	from string
	// memoryFit is empty if the runtime carries no memory. With restarts, files alone will do.
	memoryFit string
	restarts  bool
	// later is for a sandbox that stays paused, and needs no room now.
	later bool
	skips skips
}

// destination returns a node that has just said that it has room.
func (p *Plane) destination(ctx context.Context, row db.Sandbox, r route) (at fleet.Placement, err error) {
	need := needOf(row)
	need.Not, need.Roomy, need.Skips, need.MemoryFit = r.from, !r.later, r.skips, r.memoryFit
	var asked *fleet.Node
	for range rivals {
		at, err = p.fleet.Place(need)
		switch {
		case (fault.Is(err, fault.MemoryUnavailable) || fault.Is(err, fault.NoCapacity)) && r.restarts && need.MemoryFit != "":
			need.MemoryFit = ""
		case err != nil:
			return at, adviseRestart(elsewhere(err))
		case at.Node == asked || r.later:
			return at, nil
		default:
			asked, need.Prefer = at.Node, at.Node.Name
			_ = asked.Answers(context.WithoutCancel(ctx)) // The next choice goes by that.
		}
	}
	return at, err
}

// elsewhere words a refusal for the operator, who knows that the sandbox's own node would do.
func elsewhere(err error) error {
	e := fault.From(err)
	return fault.New(e.Code, "it has nowhere to go: besides its own, %s", e.Message).Because("%s", e.Cause)
}

func adviseRestart(err error) error {
	if !fault.Is(err, fault.MemoryUnavailable) {
		return err
	}
	e := fault.From(err)
	return e.Because("%s A drain that allows restarts moves its files alone.", e.Cause)
}

// finishMove resumes a sandbox that a drain has paused, for whoever comes first. Setback is why it is back on its own node.
func (p *Plane) finishMove(ctx context.Context, row *db.Sandbox) (setback, err error) {
	if !moving(*row) {
		return nil, nil
	}
	a := &landing{Plane: p}
	err = p.perform(ctx, system(row.OrgID, row.Project), action{
		name: "sandbox.resume", needs: SandboxManage, sandbox: row.ID, inputs: details{"woken_by": pauseDrain},
		act: func(ctx context.Context, results details) error {
			err := a.run(ctx, row)
			results["restored"] = row.Restored
			return err
		},
	})
	if errors.Is(a.setback, errUndrained) || a.snapshot.Node != row.Node {
		return nil, err
	}
	return a.setback, err
}
