package controlplane

import (
	"cmp"
	"context"
	"slices"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// A replica's view of the nodes is seconds old, so the database has the last word on cordons and caps.

// Their constraints.
const cordon, nodeCap = "cordon", "node_cap"

// turnedAway returns the refusal that a constraint stands for, or nil if it is neither of those.
func turnedAway(constraint string) error {
	switch constraint {
	case cordon:
		return fleet.Cordoned()
	case nodeCap:
		return fault.New(fault.NoCapacity, "no node has room").
			Because("Those that fit are at the caps that the operator has set.").Remedy("Create with wait, or try again later.")
	}
	return nil
}

// skips is fleet.Need's.
type skips = func(node string) bool

// enterNode places a sandbox and stores that, and goes on to another node whenever the database turns one away.
// Store returns the constraint that has, or fails with its violation.
func enterNode(place func(skips) (fleet.Placement, error), store func(fleet.Placement) (constraint string, err error)) (fleet.Placement, error) {
	var tried []string
	var refusal error
	for range limits.PlaceTries {
		at, err := place(func(node string) bool { return slices.Contains(tried, node) })
		if err != nil {
			return fleet.Placement{}, cmp.Or(refusal, err)
		}
		constraint, err := store(at)
		if refusal = turnedAway(cmp.Or(constraint, violation(err).ConstraintName)); refusal == nil {
			return at, err
		}
		at.Node.Refused()
		tried = append(tried, at.Node.Name)
	}
	return fleet.Placement{}, refusal
}

// knock asks whether a node takes more sandboxes. In a transaction, the answer holds until that ends.
func knock(ctx context.Context, q *db.Queries, more int32) func(fleet.Placement) (string, error) {
	return func(at fleet.Placement) (string, error) {
		return q.TryNode(ctx, db.TryNodeParams{Node: at.Node.Name, More: more})
	}
}

// failsOver reports whether another node might start what one has not.
func failsOver(err error) bool {
	return fault.Is(err, fault.NoCapacity) || fault.Is(err, fault.NodeUnavailable)
}
