package fleet

import (
	"context"
	"maps"
	"slices"

	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// Capacities returns how many sandboxes each of the named nodes may have, or each of all, if it answers and is not cordoned.
func (f *Fleet) Capacities(names ...string) map[string]int64 {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if len(names) == 0 {
		names = slices.Collect(maps.Keys(f.nodes))
	}
	most := make(map[string]int64, len(names))
	for _, name := range names {
		if n := f.nodes[name]; n != nil && n.Up() && !n.settings.Cordoned {
			most[name] = int64(n.most(n.status.Load()))
		}
	}
	return most
}

// Most returns how many sandboxes a node may have, by its own limit and the operator's cap.
func (f *Fleet) Most(n *Node) int {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return int(n.most(n.status.Load()))
}

// Pooling returns the nodes that have or want boxes of a scope's templates, sorted, and how many they have.
func (f *Fleet) Pooling(scope string) (nodes []string, boxes int64) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for name, n := range f.nodes {
		if ready, wants := n.status.Load().GetPooled()[scope]; wants && n.Up() && !n.disowned(scope) {
			nodes, boxes = append(nodes, name), boxes+int64(ready)
		}
	}
	slices.Sort(nodes)
	return nodes, boxes
}

// LimitPools says how much the node's pools may hold, by scope.
func (n *Node) LimitPools(ctx context.Context, rooms map[string]*nodev1.PoolRoom) error {
	_, err := ask(ctx, n, n.rpc.LimitPools, &nodev1.LimitPoolsRequest{Rooms: rooms})
	return err
}
