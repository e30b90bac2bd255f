package controlplane

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A replica has no timer for a node. It does a job for one when the node asks for that (watch_node.go), when a query about
// the whole fleet finds the need (watch_database.go), or when a round comes by. Rounds go at a bounded pace, so in a large
// fleet they take longer instead of taking the replica: what can't wait doesn't rely on them.

// The least time between two nodes of a round.
const (
	comparePace = 60 * time.Millisecond
	quickPace   = 10 * time.Millisecond
	// Storing usage takes a quarter of one connection's time, unless that makes it slower than this.
	slowestUsagePace = 250 * time.Millisecond
)

// watch is one replica's watch over the nodes.
type watch struct {
	*Plane
	repair bool
	// watchers is replaced, and never changed.
	watchers atomic.Pointer[map[string]*watcher]
	// usageTook is how long the last node's took to store.
	usageTook atomic.Int64
}

// watchNodes returns once ctx has ended, and leaves what it has started to group.
func (p *Plane) watchNodes(ctx context.Context, repair bool, group *sync.WaitGroup) {
	w := &watch{Plane: p, repair: repair}
	w.watchers.Store(&map[string]*watcher{})
	_ = w.list(ctx, group)
	round := func(period time.Duration, pace func() time.Duration, due func(*watcher) bool, bells func(*watcher) []bell) {
		group.Go(func() { w.goRound(ctx, period, pace, due, bells) })
	}
	quick, up := func() time.Duration { return quickPace }, func(n *watcher) bool { return n.node.Up() }
	round(compareEvery, func() time.Duration { return comparePace }, up, func(n *watcher) []bell { return []bell{n.compare, n.suspensions, n.rules} })
	round(tick, quick, func(n *watcher) bool { return !n.node.Up() }, func(n *watcher) []bell { return []bell{n.down} })
	if repair {
		round(tick, quick, (*watcher).hasPools, func(n *watcher) []bell { return []bell{n.pools} })
		round(tick, w.usagePace, up, func(n *watcher) []bell { return []bell{n.usage} })
	}
	group.Go(func() { w.spreadAddresses(ctx) })
	w.watchDatabase(ctx, group)
	p.every(ctx, compareEvery, "list nodes", func() error { return w.list(ctx, group) })
}

// list starts and stops watchers as nodes come, go and change their addresses.
func (w *watch) list(ctx context.Context, group *sync.WaitGroup) error {
	nodes, err := w.nodes(ctx)
	if err != nil {
		return err
	}
	before, now := *w.watchers.Load(), make(map[string]*watcher, len(nodes))
	for _, node := range nodes {
		if now[node.Name] = before[node.Name]; now[node.Name] == nil || now[node.Name].node != node {
			now[node.Name] = w.newWatcher(ctx, node, group)
		}
	}
	w.watchers.Store(&now)
	for name, old := range before {
		if now[name] != old {
			old.stop()
		}
	}
	return nil
}

// watcherOf returns nil for a node that is too new, which is asked for everything as soon as it has one.
func (w *watch) watcherOf(name string) *watcher { return (*w.watchers.Load())[name] }

// goRound rings bells of each node that is due, once a period or as near to that as the pace allows.
func (w *watch) goRound(ctx context.Context, period time.Duration, pace func() time.Duration, due func(*watcher) bool, bells func(*watcher) []bell) {
	for ctx.Err() == nil {
		began := time.Now()
		all := slices.DeleteFunc(slices.Collect(maps.Values(*w.watchers.Load())), func(n *watcher) bool { return !due(n) })
		// In one order, or a node could wait for nearly two rounds.
		slices.SortFunc(all, func(a, b *watcher) int { return strings.Compare(a.node.Name, b.node.Name) })
		for _, n := range all {
			for _, b := range bells(n) {
				b.ring()
			}
			sleep(ctx, pace())
		}
		sleep(ctx, period-time.Since(began))
	}
}

// spreadAddresses tells all nodes of a new one, which no sandbox may reach.
func (w *watch) spreadAddresses(ctx context.Context) {
	var told []netip.Addr
	for ; ctx.Err() == nil; sleep(ctx, tick) {
		now := w.fleet.Addresses()
		if slices.SortFunc(now, netip.Addr.Compare); slices.Equal(now, told) {
			continue
		}
		told = now
		for _, n := range *w.watchers.Load() {
			n.rules.ring()
			sleep(ctx, quickPace)
		}
	}
}

func (w *watch) usagePace() time.Duration {
	return min(max(quickPace, 4*time.Duration(w.usageTook.Load())), slowestUsagePace)
}

// retryPause grows with the fleet, as whatever has failed for one node may well fail for all.
func (w *watch) retryPause() time.Duration {
	return max(tick, time.Duration(len(*w.watchers.Load()))*quickPace)
}

func (n *watcher) hasPools() bool {
	_, status := n.fleet.Describe(n.node)
	return len(status.GetPooled()) > 0
}
