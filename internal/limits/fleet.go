package limits

// Placement and drains.
const (
	// A node counts as wholly used once its sandboxes' sizes add up to this many times its CPUs, or its memory.
	CPUOvercommit    = 8
	MemoryOvercommit = 2
	// PlaceTries is how many nodes may turn one start down before it fails.
	PlaceTries = 8
	// MaxNodeCap is the most that a node can run.
	MaxNodeCap = 5000
	// MovesPerNode sandboxes leave a draining node at once, and a replica moves MovesPerReplica.
	MovesPerNode    = 4
	MovesPerReplica = 16
	// StuckShown is how many of the sandboxes that a drain can't move are named.
	StuckShown = 100
)
