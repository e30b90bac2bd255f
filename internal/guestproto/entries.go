package guestproto

// An entry is a file with its FileDetails. OpEntry carries a call about a file, so that an agent that lacks its options refuses it whole.
// There, a relative path starts at the user's home, and what the call writes or makes is the user's.
const (
	OpEntry Op = "entry" // As Request.Entry.Op.

	// These three are only for OpEntry. A watcher is a watch that outlasts its call, and keeps its events until they are taken.
	OpKeepWatch  Op = "keep_watch"  // Nothing.
	OpTakeEvents Op = "take_events" // Reply.Event for each.
	OpEndWatch   Op = "end_watch"   // Nothing.
)

// MetadataPrefix starts the names of the extended attributes that hold a file's metadata. E2B's programs read and set them too.
const MetadataPrefix = "user.e2b."

// EntryCall is what OpEntry is to do.
type EntryCall struct {
	// Op is one of the three above, or OpStat, OpList, OpMkdir, OpMove, OpRemove, OpRead, OpWrite or OpWatch.
	// OpMkdir refuses a directory that exists. OpWatch takes only a directory, names files relative to it, and tells "rename" from "remove".
	Op Op `json:"op"`
	// AsRoot gives it root's rights in place of the user's.
	AsRoot bool `json:"as_root,omitempty"`
	// Depth is how many levels OpList gives.
	Depth uint32 `json:"depth,omitempty"`
	// Metadata is all that a written file then has.
	Metadata map[string]string `json:"metadata,omitempty"`
	// Described events have their File.
	Described bool `json:"described,omitempty"`
	// OnNetwork allows a watch on a filesystem that may change without an event.
	OnNetwork bool   `json:"on_network,omitempty"`
	Watcher   string `json:"watcher,omitempty"`
}

// FileDetails are what OpEntry adds to a FileInfo.
type FileDetails struct {
	// Owner and Group are names, or the ids that have none.
	Owner    string            `json:"owner,omitempty"`
	Group    string            `json:"group,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// These three are of the file at which a symlink ends, if there is one.
	FinalPath string `json:"final_path,omitempty"`
	FinalType string `json:"final_type,omitempty"`
	FinalMode uint32 `json:"final_mode,omitempty"`
}

// Footprint is about what the description takes, in memory or in a frame.
func (f *FileInfo) Footprint() int {
	d := f.Details
	size := 200 + len(f.Path) + len(f.Type) + len(f.Target) + len(d.Owner) + len(d.Group) + len(d.FinalPath) + len(d.FinalType)
	for key, value := range d.Metadata {
		size += 32 + len(key) + len(value)
	}
	return size
}
