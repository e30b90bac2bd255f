package limits

// Sinks.
const (
	// Sinks bounds an org's.
	Sinks          = 16
	SinkRecipients = 50
	// SinkField bounds a URL or a credential.
	SinkField = 2 * KiB
	// SinkLog is how many attempts a sink's log keeps.
	SinkLog = 200
	// SinkAnswer is how much of a receiver's answer is read.
	SinkAnswer = 16 * KiB
	// How long a webhook's old secret goes on signing.
	DefaultSecretOverlapSeconds = 24 * 3600
	MaxSecretOverlapSeconds     = 7 * 24 * 3600
)
