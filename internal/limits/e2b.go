package limits

// The limits of the door for E2B's clients.
const (
	// PassHolders is how many credentials' signed URLs work for one sandbox: those that connected last.
	PassHolders = 8
	// ListedLaunch bounds the command and the variables that the agent keeps of a running command, to list them.
	ListedLaunch = 16 * KiB
)
