package limits

// Builds and their logs.
const (
	// BuildLog is how much of a log's start is kept. Of the rest, only the last BuildLogTail is.
	BuildLog     = 2 * MiB
	BuildLogTail = 64 * KiB
	// OpenBuilds is how many an org may have under way or waiting when it starts a detached one.
	OpenBuilds = 32
	// A project keeps its last KeptBuilds, for BuildDays after their end.
	KeptBuilds = 200
	BuildDays  = 30
)
