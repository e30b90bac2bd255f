package fleet

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"hutch.dev/hutch/internal/limits"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// Lease is a node's, unless it says otherwise.
const Lease = 5 * time.Minute

// LeaseOf bounds what a node says of its lease, as its sandboxes can't be restored for that long.
func LeaseOf(milliseconds int64) time.Duration {
	return time.Duration(min(max(milliseconds, 0), limits.MaxLeaseSeconds*1000)) * time.Millisecond
}

// Lease is zero for a node of an older Hutch, and for one that has never answered.
func (n *Node) Lease() time.Duration { return LeaseOf(n.status.Load().GetLeaseMs()) }

// Heard returns when it last answered this replica, which is zero if it never has.
func (n *Node) Heard() time.Time {
	if n.status.Load() == nil {
		return time.Time{}
	}
	return time.Unix(0, n.heard.Load())
}

// Recorded returns when this replica sent the last statement by which the database has it as heard.
func (n *Node) Recorded() (at time.Time) {
	if last := n.recorded.Load(); last != nil {
		at = *last
	}
	return at
}

// SetRecorded is for a statement that has been committed.
func (n *Node) SetRecorded(sent time.Time) { n.recorded.Store(&sent) }

// Lost reports whether no replica hears from it, as the database last said.
func (n *Node) Lost() bool { return n.lost.Load() }

// Lapsed reports whether it is lost, and its lease is out. By then its sandboxes have no network and no secrets.
// That may be seconds old, so what relies on it asks the database.
func (n *Node) Lapsed() bool { return n.lapsed.Load() }

// SetLost takes the names of all the nodes that are lost, and whether each has lapsed.
func (f *Fleet) SetLost(lost map[string]bool) {
	for _, n := range f.Everyone() {
		lapsed, is := lost[n.Name]
		n.lost.Store(is)
		n.lapsed.Store(lapsed)
	}
}

// Everyone returns the nodes, in no order.
func (f *Fleet) Everyone() []*Node {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return slices.Collect(maps.Values(f.nodes))
}

// Grant is SyncEgress with a lease that the database has, and the epochs below which copies on the node are stale.
func (n *Node) Grant(ctx context.Context, nodes []netip.Addr, stamp *nodev1.LeaseStamp, stale map[string]int64) (*nodev1.SyncEgressResponse, error) {
	return n.syncEgress(ctx, nodes, &nodev1.SyncEgressRequest{Grant: stamp, Stale: stale})
}
