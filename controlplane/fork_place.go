package controlplane

import (
	"context"

	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
)

// place chooses the children's node. That is their parent's, unless it takes no more: then it is one that can restore the same memory.
func (f *forking) place(ctx context.Context, own *fleet.Node) (fleet.Placement, error) {
	need, floor := needOf(*f.parent), f.floorFor(f.who, f.parent.Template, f.parent.Tier)
	need.MinTier, need.Only = floor.tier, own.Name
	spokenFor := f.line.nodesSpokenFor()
	try := func() (fleet.Placement, error) {
		return enterNode(func(refused skips) (fleet.Placement, error) {
			need.Skips = func(node string) bool { return refused(node) || isAmong(spokenFor, node) }
			return f.fleet.Place(need)
		}, knock(ctx, f.queries, f.count))
	}
	home, err := try()
	if err != nil && !fault.Is(err, fault.NoCapacity) {
		return home, floor.explain(err)
	} else if err == nil && !home.Full {
		return home, nil
	}
	if need.Only, need.Not, need.Roomy = "", own.Name, true; valueOr(f.req.Memory, true) {
		need.MemoryFit = own.MemoryFit()
	}
	if other, none := try(); none == nil {
		return other, nil
	}
	return home, err
}
