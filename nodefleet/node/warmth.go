package node

import (
	"slices"

	"hutch.dev/hutch/internal/warmth"
)

// warm returns the keys of the pools that have a box, and of the layers that were used last.
func (n *Node) warm() (keys []uint64) {
	n.pools.mu.Lock()
	for of, pool := range n.pools.byKind {
		if len(pool.ready) > 0 && len(keys) < warmth.Most/2 {
			keys = append(keys, warmth.Pool(of.scope, of.digest, of.size.VCPU, of.size.MemoryMiB, of.size.DiskMiB))
		}
	}
	n.pools.mu.Unlock()
	keys = append(keys, n.cache.Warm(warmth.Most-len(keys))...)
	slices.Sort(keys)
	return keys
}
