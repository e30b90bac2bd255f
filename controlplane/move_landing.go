package controlplane

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
)

// landingTries other nodes may fail to start a sandbox before its own takes it back.
const landingTries = 3

var errUndrained = errors.New("the drain has been called off")

// landing is one caller's attempt at the second half of a move.
type landing struct {
	*Plane
	snapshot db.Snapshot
	tried    []string
	setback  error
	home     bool
}

func (a *landing) run(ctx context.Context, row *db.Sandbox) error {
	for {
		before := len(a.tried)
		err := a.steer(ctx, row, func(at db.Sandbox) (*db.Sandbox, error) { return a.begin(ctx, at) })
		if err == nil && a.snapshot.Frozen && row.State == stateRunning && row.Node != a.snapshot.Node {
			if from, err := a.fleet.Node(a.snapshot.Node); err == nil {
				_ = from.DestroyAt(ctx, row.ID, row.Epoch) // Else the reconciler will.
			}
		}
		if err == nil || a.home || len(a.tried) == before || row.State != statePaused {
			return err
		}
		e := fault.From(err)
		a.setback = fault.New(e.Code, "node %s did not start it: %s", a.tried[len(a.tried)-1], e.Message).Because("%s", e.Cause)
	}
}

// begin is steer's.
func (a *landing) begin(ctx context.Context, at db.Sandbox) (next *db.Sandbox, err error) {
	if !moving(at) {
		return nil, nil
	}
	if _, err := a.queries.KeepSuspended(ctx, db.KeepSuspendedParams{OrgID: at.OrgID, ID: at.ID, Epoch: at.Epoch}); !errors.Is(err, pgx.ErrNoRows) {
		return &at, cmp.Or(err, errOvertaken)
	}
	snapshot, err := a.useSnapshot(ctx, at.OrgID, at.PauseID)
	if err != nil {
		return a.unlessResumed(ctx, at, err)
	}
	a.snapshot = snapshot
	drain, err := a.queries.GetDrain(ctx, snapshot.Node)
	if err != nil {
		return nil, err
	} else if drain.DrainStartedAt == nil {
		a.setback = errUndrained
	} else if len(a.tried) < landingTries {
		if next, err = a.beginElsewhere(ctx, at, drain.DrainRestarts); next != nil {
			return next, err
		}
		a.setback = cmp.Or(a.setback, err)
	}
	a.home = true
	node, err := a.fleet.Node(snapshot.Node)
	if err != nil || !node.Up() {
		// As any other that is paused. It is in the store.
		return a.resumeSomewhere(ctx, at, snapshot, nil, nil)
	}
	_, status := a.fleet.Describe(node)
	if status == nil {
		return &at, errOvertaken
	}
	return a.resumeOn(ctx, at, snapshot.ID, nil, fleet.Placement{Node: node, Status: status})
}

// beginElsewhere returns no sandbox if no other node takes it.
func (a *landing) beginElsewhere(ctx context.Context, at db.Sandbox, restarts bool) (next *db.Sandbox, err error) {
	var memory *bool
	if a.snapshot.MemoryFit != "" && !restarts {
		memory = new(true)
	}
	place, err := enterNode(func(refused skips) (fleet.Placement, error) {
		return a.destination(ctx, at, route{
			from: a.snapshot.Node, memoryFit: a.snapshot.MemoryFit, restarts: restarts,
			skips: func(node string) bool { return refused(node) || slices.Contains(a.tried, node) },
		})
	}, func(place fleet.Placement) (_ string, err error) {
		next, err = a.resumeOn(ctx, at, a.snapshot.ID, memory, place)
		return "", err
	})
	if err == nil {
		a.tried = append(a.tried, place.Node.Name)
	} else if !errors.Is(err, errOvertaken) {
		next = nil
	}
	return next, err
}
