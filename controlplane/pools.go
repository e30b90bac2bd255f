package controlplane

import (
	"context"
	"maps"
	"math"
	"slices"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/plan"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// poolsLimited reports whether the org itself has totals. Its templates are in no project, so caps don't concern their pools.
func (c claim) poolsLimited() bool {
	return slices.ContainsFunc(c.Totals, func(t total) bool { return t.Project == "" })
}

// limitPools tells a node its share of the room that each org's sandboxes leave. All replicas come to the same shares.
func (p *Plane) limitPools(ctx context.Context, node *fleet.Node) error {
	_, status := p.fleet.Describe(node)
	if len(status.GetPooled()) == 0 {
		return nil
	}
	owners, err := p.queries.ListScopeOrgs(ctx, slices.Collect(maps.Keys(status.Pooled)))
	if err == nil {
		owners, err = p.hostedScopes(ctx, node, owners)
	}
	if err != nil {
		return err
	}
	rooms := map[string]*nodev1.PoolRoom{}
	for _, owner := range owners {
		o, err := p.orgPolicy(ctx, owner.OrgID, owner.PolicyEpoch)
		var held []db.SumHoldingsRow
		if err == nil && o.boundsOn("", "").claimFor(db.Sandbox{}, 0).poolsLimited() {
			held, err = p.queries.SumHoldings(ctx, owner.OrgID)
		}
		if err != nil {
			return err
		}
		nodes, _ := p.fleet.Pooling(owner.Scope)
		share := func(name string) int64 {
			most, limited := o.plan.Limits.Most(name)
			if !limited {
				return math.MaxInt64
			}
			return shareOf(max(0, most-heldBy(holder{}, name, held)), nodes, node.Name)
		}
		rooms[owner.Scope] = &nodev1.PoolRoom{Boxes: share(plan.Sandboxes), Vcpu: share(plan.VCPU), MemoryMib: share(plan.MemoryMiB)}
	}
	return node.LimitPools(ctx, rooms)
}

// shareOf divides evenly, and gives what is over to the first.
func shareOf(left int64, among []string, own string) int64 {
	place, n := int64(slices.Index(among, own)), int64(len(among))
	if place < 0 {
		return 0
	}
	return (left + n - 1 - place) / n
}
