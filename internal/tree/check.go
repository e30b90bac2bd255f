package tree

import (
	"bufio"
	"strings"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// maxName is the longest name that Linux's filesystems take.
const maxName = 255

// CheckPath refuses a path that no tree has.
func CheckPath(path string) error {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." || len(name) > maxName || strings.IndexByte(name, 0) >= 0 {
			return malformed("%.200q is not a plain relative path", path)
		}
	}
	if Credential(path) {
		return malformed("%.200q is a place for credentials", path)
	}
	return nil
}

// Tally holds a tree to the limits of a workspace.
type Tally struct{ entries, names, bytes int64 }

// Add counts an entry.
func (t *Tally) Add(e Entry) error {
	t.entries++
	t.names += int64(len(e.Path) + len(e.Target))
	switch {
	case t.entries > limits.WorkspaceEntries:
		return TooLarge("over %d files, directories and symlinks", limits.WorkspaceEntries)
	case t.names > limits.WorkspaceNames:
		return TooLarge("over %d MiB of paths and symlink targets", limits.WorkspaceNames/limits.MiB)
	case len(e.Path) > limits.Path:
		return TooLarge("a path of over %d bytes", limits.Path)
	case strings.Count(e.Path, "/") >= limits.WorkspaceDepth:
		return TooLarge("a path over %d deep", limits.WorkspaceDepth)
	}
	return t.AddBytes(e.Size)
}

// AddBytes counts content.
func (t *Tally) AddBytes(size int64) error {
	if size > limits.WorkspaceBytes-t.bytes {
		return TooLarge("over %d GiB of files", limits.WorkspaceBytes/limits.GiB)
	}
	t.bytes += size
	return nil
}

// TooLarge is the error of a workspace that has more of something than limit.
func TooLarge(format string, limit int) error {
	return fault.New(fault.LimitExceeded, "the workspace has "+format, limit).
		Remedy("Move what need not be kept out of the workspace, or to a volume.")
}

// Reader reads a listing, and trusts nothing in it. What it has returned is always a tree within the limits.
type Reader struct {
	decoder  *Decoder
	tally    Tally
	previous Entry
}

// NewReader returns a reader that takes no byte beyond the listing's end.
func NewReader(from *bufio.Reader) *Reader { return &Reader{decoder: NewDecoder(from)} }

// Next returns an entry, or io.EOF at the listing's proper end.
func (r *Reader) Next() (Entry, error) {
	e, err := r.decoder.Next()
	if err == nil {
		err = r.check(e)
	}
	if err != nil {
		r.decoder.err = err
		return Entry{}, err
	}
	r.previous = e
	return e, nil
}

func (r *Reader) check(e Entry) error {
	if err := CheckPath(e.Path); err != nil {
		return err
	}
	// In this order, the only directories that can still get entries are the previous one and those above it.
	dir, _ := Split(e.Path)
	switch {
	case Compare(r.previous.Path, e.Path) >= 0:
		return malformed("%.200q is out of order, or there twice", e.Path)
	case !Below(r.previous.Path, dir) && (dir != r.previous.Path || r.previous.Type != Directory):
		return malformed("%.200q is not in a listed directory", e.Path)
	case e.Type == Symlink && (e.Target == "" || strings.IndexByte(e.Target, 0) >= 0 || e.Mode != Permissions):
		return malformed("%.200q is a symlink that Linux can't have", e.Path)
	}
	return r.tally.Add(e)
}
