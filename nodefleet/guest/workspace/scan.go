package workspace

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/tree"
	"hutch.dev/hutch/nodefleet/guest/call"
)

// Scan answers OpScan. A missing directory is an empty one.
func (s *Service) Scan(in *call.Call) error {
	ctx := in.Context()
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := openTop(in.Path)
	if err != nil {
		return err
	} else if t == nil {
		return fault.New(fault.FileNotFound, "there is no %s", in.Path).
			Because("It has been moved or removed.").Remedy("Put it back. To commit an empty workspace, make an empty directory.")
	}
	defer t.close()
	if s.hashes.round++; in.Thorough {
		s.hashes = cache{}
	}
	out := bufio.NewWriterSize(in, guestproto.Chunk)
	w := &scanner{top: t, listing: tree.NewEncoder(out), hashes: &s.hashes, hasher: hasher{sha256.New(), ctx}}
	if err := w.dir(t.fd, "", limits.Listing); err != nil {
		return failure(err, "read", t.path, "")
	}
	s.hashes.sweep()
	if err := errors.Join(w.listing.Close(), out.Flush()); err != nil {
		return err
	}
	// One reply each: together, long paths could be over a frame's limit.
	for _, path := range w.leftOut {
		in.Reply(guestproto.Reply{LeftOut: []string{path}})
	}
	return nil
}

type scanner struct {
	*top
	listing *tree.Encoder
	tally   tree.Tally
	hashes  *cache
	hasher  hasher
	leftOut []string
}

// hasher stops when the caller hangs up, which nothing else would notice during a large file.
type hasher struct {
	hash.Hash
	ctx context.Context
}

func (h *hasher) Write(p []byte) (int, error) {
	if err := h.ctx.Err(); err != nil {
		return 0, err
	}
	return h.Hash.Write(p)
}

func (w *scanner) dir(fd int, prefix string, room int) error {
	names, room, err := w.names(fd, room)
	if err != nil {
		return err
	}
	for _, name := range names {
		path := prefix + name
		if err := w.entry(fd, name, path, room); errors.Is(err, unix.EXDEV) {
			w.leaveOut(path)
		} else if err != nil && !errors.Is(err, unix.ENOENT) {
			return failure(err, "read", w.path, path)
		}
	}
	return nil
}

func (w *scanner) leaveOut(path string) {
	if len(w.leftOut) < limits.LeftOut {
		w.leftOut = append(w.leftOut, printable(path))
	}
}

func (w *scanner) entry(dir int, name, path string, room int) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	switch kind := stat.Mode & unix.S_IFMT; {
	case tree.Credential(path):
	case kind == unix.S_IFREG:
		return w.file(dir, name, path, &stat)
	case kind == unix.S_IFLNK:
		n, err := unix.Readlinkat(dir, name, w.buf)
		if errors.Is(err, unix.EINVAL) { // It is no longer one.
			return nil
		} else if err != nil {
			return err
		}
		return w.add(tree.Entry{Path: path, Type: tree.Symlink, Mode: tree.Permissions, Target: string(w.buf[:n])})
	case kind == unix.S_IFDIR:
		fd, err := w.open(dir, name, kind, &stat)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		if err := w.add(tree.Entry{Path: path, Type: tree.Directory, Mode: stat.Mode & tree.Permissions}); err != nil {
			return err
		}
		return w.dir(fd, path+"/", room)
	}
	w.leaveOut(path)
	return nil
}

func (w *scanner) add(e tree.Entry) error {
	if err := w.tally.Add(e); err != nil {
		return err
	}
	return w.listing.Encode(e)
}

func (w *scanner) file(dir int, name, path string, stat *unix.Stat_t) error {
	if sum, ok := w.hashes.get(stat); ok {
		return w.add(tree.Entry{Path: path, Type: tree.File, Mode: stat.Mode & tree.Permissions, Size: stat.Size, SHA256: sum})
	}
	began := time.Now()
	fd, err := w.open(dir, name, unix.S_IFREG, stat)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	// Counted before it is read, as a sparse file can be of any size.
	e := tree.Entry{Path: path, Type: tree.File, Mode: stat.Mode & tree.Permissions, Size: stat.Size}
	if err := w.tally.Add(e); err != nil {
		return err
	}
	w.hasher.Reset()
	if e.Size, err = w.copy(&w.hasher, fd, stat.Size); err != nil {
		return err
	}
	if copy(e.SHA256[:], w.hasher.Sum(w.buf[:0])); e.Size == stat.Size {
		w.hashes.put(stat, e.SHA256, began)
	}
	return w.listing.Encode(e)
}
