package limits

// What a node holds for a person to decide.
const (
	// HeldFlows bounds a sandbox's connections and requests that wait.
	HeldFlows = 64
	// HeldBySandbox and HeldByNode bound the bodies of those together.
	HeldBySandbox = 2 * HeldBody
	HeldByNode    = 16 * HeldBody
	// PushRefs bounds the updates in a push that is read, and PushCommands all that comes before its pack.
	PushRefs     = 4096
	PushCommands = MiB
)
