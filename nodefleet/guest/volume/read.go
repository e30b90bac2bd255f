package volume

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
)

func (r *request) stat() error { return r.answer(r.root.Lstat(r.name)) }

func (r *request) read() error {
	return r.withFile(r.name, func(f *os.File, info fs.FileInfo) error {
		if err := r.answer(info, requireRegular(info)); err != nil {
			return err
		}
		n, err := io.CopyBuffer(r.Call, io.LimitReader(f, info.Size()), make([]byte, min(info.Size()+1, guestproto.Chunk)))
		if err == nil && n < info.Size() {
			return errors.New("it shrank while it was being read")
		}
		return err
	})
}

// listBatch keeps a reply under the frame limit even when every byte of its paths is escaped.
const listBatch = guestproto.MaxReply / 8

// listing is a directory's entries in order, each directory before its contents. It follows no symlink below the first, and leaves out mount points.
type listing struct {
	*request
	batch       []guestproto.FileInfo
	size, count int
}

func (r *request) list() error {
	info, err := r.root.Stat(r.name)
	if err = r.own(info, err); err != nil {
		return err
	} else if !info.IsDir() {
		return errors.New("not a directory")
	}
	l := &listing{request: r}
	if err = l.add(r.name, r.Volume.Depth); err == nil {
		r.Reply(guestproto.Reply{Files: l.batch})
	}
	return err
}

func (l *listing) add(name string, depth int32) error {
	if len(name) > limits.Path {
		return unix.ENAMETOOLONG
	}
	dir, err := l.root.OpenRoot(name + "/.")
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := l.names(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := dir.Lstat(entry)
		if entry = path.Join(name, entry); err == nil && !madeByMkfs(entry, info) && l.own(info, nil) == nil {
			if err = l.send(l.describe(entry, info)); err == nil && info.IsDir() && depth > 1 {
				err = l.add(entry, depth-1)
			}
		}
		// What has been removed meanwhile is no error.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// madeByMkfs is true of all that a volume has before its first writer.
func madeByMkfs(name string, info fs.FileInfo) bool {
	return name == "lost+found" && info.Mode() == fs.ModeDir|0o700 && statOf(info).Uid == 0
}

func (l *listing) names(dir *os.Root) ([]string, error) {
	f, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(limits.DirectoryEntries - l.count + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if l.count += len(names); l.count > limits.DirectoryEntries {
		return nil, fault.New(fault.LimitExceeded, "the listing has over %d entries", limits.DirectoryEntries).Remedy("List a directory below it, or less deeply.")
	}
	slices.Sort(names)
	return names, nil
}

func (l *listing) send(file guestproto.FileInfo) error {
	l.batch = append(l.batch, file)
	if l.size += 200 + len(file.Path) + len(file.Target); l.size <= listBatch {
		return nil
	}
	l.Reply(guestproto.Reply{Files: l.batch})
	l.batch, l.size = l.batch[:0], 0
	return l.Flush()
}
