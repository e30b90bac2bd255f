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
	// A project keeps its last PendingBuilds that have not been started, for PendingBuildSeconds.
	PendingBuilds       = 200
	PendingBuildSeconds = 2 * 3600
	// UploadURLSeconds is how soon an upload to a signed URL must begin.
	UploadURLSeconds = 15 * 60
	// PolledLines is how many lines of a log one poll returns.
	PolledLines = 100
	// RecipeReadySeconds is how long a recipe's ready check may take to pass.
	RecipeReadySeconds = 300
)
