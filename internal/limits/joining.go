package limits

import "time"

// Of joining, and of what a node tells a replica.
const (
	DefaultJoinToken = time.Hour
	MaxJoinToken     = 30 * 24 * time.Hour
	// JoinTokenRecord is how long a token is listed after it has expired.
	JoinTokenRecord = 30 * 24 * time.Hour
	// JoinMessage bounds a request to join, its answer, and each message of a renewal.
	JoinMessage = 16 * KiB

	// NodeSandboxes is the most that a node is believed to have room for.
	NodeSandboxes = 100_000
	// NodeRepairs bounds the memory of the jobs of one kind, for one node, that wait in a replica. The others are found again.
	NodeRepairs = 64 * MiB
	// SnapshotSlackMiB is what a snapshot may have beyond twice its sandbox's disk, memory and volumes.
	SnapshotSlackMiB = 128

	DefaultCertificate = 24 * time.Hour
	MinCertificate     = 4 * time.Second
	MaxCertificate     = 30 * 24 * time.Hour
)

var (
	// JoinsByAddress counts those that prove no token and no identity.
	JoinsByAddress = Attempts{100, 15 * time.Minute}
	// JoinsByNode counts all of one token, or of one node.
	JoinsByNode = Attempts{60, 15 * time.Minute}
)
