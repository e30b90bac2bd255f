package limits

import "time"

// The limits of the file calls of E2B's clients.
const (
	// FileMetadata bounds a file's keys and values, with each key's prefix, and FileMetadataKey is what that leaves of an attribute's name.
	FileMetadata    = 4 * KiB
	FileMetadataKey = 246
	// FormParts bounds the files and fields of one upload, and FormFields its bytes between two files.
	FormParts  = 10_000
	FormFields = MiB
	// UploadSilence is how long an upload may send nothing.
	UploadSilence = 10 * time.Minute
	// Watchers are the polled watches of one sandbox, and WatcherQueue bounds the events that each keeps.
	Watchers     = 32
	WatcherQueue = 2 * MiB
	// WatcherIdle is how long one must not have been polled, to give way to a new one.
	WatcherIdle = time.Minute

	// SearchedSandboxes is how many are tried for a signature that names none.
	SearchedSandboxes = 10_000
	// FailedSearchesPerMinute and WaitingSearches are an address's, on each replica.
	FailedSearchesPerMinute = 120
	WaitingSearches         = 256
)
