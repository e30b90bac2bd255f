package guestproto

// VolumeCall is the rest of an OpVolume, whose Request.Path is absolute within the volume.
type VolumeCall struct {
	// Mount is the Path of one of Boot.Volumes.
	Mount string `json:"mount"`
	// Op is OpStat, OpList, OpRead, OpWrite, OpMkdir, OpChange or OpRemove. OpChange answers as OpStat, and OpRemove is recursive.
	Op Op `json:"op"`
	// UID and GID go with Request.Mode. A new file's default to those of the volume's top directory.
	UID *uint32 `json:"uid,omitempty"`
	GID *uint32 `json:"gid,omitempty"`
	// Force has OpWrite and OpMkdir make the parents, and accept that the file or the directory is there.
	Force bool `json:"force,omitempty"`
	// Depth is how many levels OpList has.
	Depth int32 `json:"depth,omitempty"`
}
