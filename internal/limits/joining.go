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
