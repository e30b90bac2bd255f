package limits

import "time"

// The limits of calls on a volume's files.
const (
	// HelperIdleSeconds is how long a helper sandbox is kept after a call.
	HelperIdleSeconds = 15
	// HelperAge is when one that writes is saved and replaced, at the first call that finds no other open.
	HelperAge = 5 * time.Minute
	// HelperMemoryMiB is a helper's, which runs only the agent.
	HelperMemoryMiB = 256
	// VolumeWait bounds the wait for a sandbox that is taking a volume, or giving it back.
	VolumeWait = 30 * time.Second
	// HelperGrace is how long open calls may keep a helper that is ending from being saved. It is well within VolumeWait.
	HelperGrace = 10 * time.Second
	// VolumeCall bounds one call.
	VolumeCall = time.Hour
	// OwnerID is the highest uid and gid that a sandbox has.
	OwnerID = 65535
)
