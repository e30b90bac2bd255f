package limits

// What one page of the console shows.
const (
	// ShownLog is the end of a build's log. The rest can be downloaded.
	ShownLog = 256 * KiB
	// A revision's page has DiffPaths paths. Of text files up to DiffFile it shows DiffLines lines, each cut at DiffLine bytes.
	DiffPaths = 25
	DiffFile  = 256 * KiB
	DiffLines = 500
	DiffLine  = 1000
)
