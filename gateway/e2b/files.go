package e2b

import (
	"cmp"
	"io/fs"
	"path"
	"time"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func (d *door) mountFiles(r chi.Router) {
	d.mountTransfers(r)
	r.Post("/filesystem.Filesystem/Stat", unary(d, statEntry))
	r.Post("/filesystem.Filesystem/MakeDir", unary(d, makeDir))
	r.Post("/filesystem.Filesystem/Move", unary(d, moveEntry))
	r.Post("/filesystem.Filesystem/ListDir", unary(d, listDir))
	r.Post("/filesystem.Filesystem/Remove", unary(d, removeEntry))
	r.Post("/filesystem.Filesystem/WatchDir", serverStream(d, watchDir))
	r.Post("/filesystem.Filesystem/CreateWatcher", unary(d, createWatcher))
	r.Post("/filesystem.Filesystem/GetWatcherEvents", unary(d, getWatcherEvents))
	r.Post("/filesystem.Filesystem/RemoveWatcher", unary(d, removeWatcher))
}

type entryInfo struct {
	Name          string            `json:"name"`
	Path          string            `json:"path"`
	Type          string            `json:"type,omitempty"`
	Size          int64             `json:"size,string"`
	Mode          uint32            `json:"mode"`
	Permissions   string            `json:"permissions"`
	Owner         string            `json:"owner"`
	Group         string            `json:"group"`
	ModifiedTime  time.Time         `json:"modifiedTime"`
	SymlinkTarget string            `json:"symlinkTarget,omitempty"`
	IsSymlink     bool              `json:"isSymlink,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

var entryTypes = map[string]string{"file": "FILE_TYPE_FILE", "directory": "FILE_TYPE_DIRECTORY", "symlink": "FILE_TYPE_SYMLINK"}

// entryOf gives a symlink the type and the mode of the file at which it ends.
func entryOf(e *controlplane.FileEntry) *entryInfo {
	if e == nil {
		return nil
	}
	d := e.Details
	info := &entryInfo{
		Name: path.Base(e.Path), Path: e.Path, Type: cmp.Or(entryTypes[d.FinalType], entryTypes[e.Type]), Size: e.Size,
		Mode: e.Mode & 0o777, Permissions: permissions(e), Owner: d.Owner, Group: d.Group, ModifiedTime: time.Unix(0, e.ModifiedAt).UTC(),
		SymlinkTarget: cmp.Or(d.FinalPath, e.Target), IsSymlink: e.Type == "symlink", Metadata: d.Metadata,
	}
	if d.FinalPath != "" {
		info.Mode = d.FinalMode & 0o777
	}
	return info
}

var (
	modeOfType = map[string]fs.FileMode{"directory": fs.ModeDir, "symlink": fs.ModeSymlink, "other": fs.ModeIrregular}
	modeOfBit  = map[uint32]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky}
)

// permissions are as Go writes them, which is what E2B's programs get: "drwxr-xr-x", "Lrwxrwxrwx".
func permissions(e *controlplane.FileEntry) string {
	mode := fs.FileMode(e.Mode).Perm() | modeOfType[e.Type]
	for bit, flag := range modeOfBit {
		if e.Mode&bit != 0 {
			mode |= flag
		}
	}
	return mode.String()
}

type entryAnswer struct {
	Entry *entryInfo `json:"entry"`
}

func answerEntry(e *controlplane.FileEntry, err error) (entryAnswer, error) {
	return entryAnswer{entryOf(e)}, err
}

type pathRequest struct{ Path string }

func (c *call) file(name string) *hutchv1.StatFileRequest {
	return &hutchv1.StatFileRequest{SandboxId: c.sandbox, Path: name, User: c.user()}
}

func statEntry(c *call, asked *pathRequest) (entryAnswer, error) {
	return answerEntry(do(c, c.plane.StatEntry, c.file(asked.Path)))
}

func makeDir(c *call, asked *pathRequest) (entryAnswer, error) {
	return answerEntry(do(c, c.plane.MakeDirEntry, c.file(asked.Path)))
}

func moveEntry(c *call, asked *struct{ Source, Destination string }) (entryAnswer, error) {
	return answerEntry(do(c, c.plane.MoveEntry, &hutchv1.MoveFileRequest{SandboxId: c.sandbox, Path: asked.Source, Destination: asked.Destination, User: c.user()}))
}

// removeEntry takes a directory with all that it holds, and a file that is not there as removed.
func removeEntry(c *call, asked *pathRequest) (empty, error) {
	_, err := do(c, c.plane.RemoveEntry, &hutchv1.RemoveFileRequest{SandboxId: c.sandbox, Path: asked.Path, User: c.user(), Recursive: true})
	if fault.Is(err, fault.FileNotFound) {
		err = nil
	}
	return empty{}, err
}

type listDirRequest struct {
	Path  string
	Depth uint32
}

func listDir(c *call, asked *listDirRequest) (map[string][]*entryInfo, error) {
	dir := c.file(asked.Path)
	found, err := c.plane.ListEntries(c.step(dir), c.who, dir, max(asked.Depth, 1))
	entries := make([]*entryInfo, len(found))
	for i := range found {
		entries[i] = entryOf(&found[i])
	}
	return map[string][]*entryInfo{"entries": entries}, err
}
