package workspace

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"path"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/tree"
	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/call"
)

// backdating is how long before a fill its files seem to have been written. Any later write then changes a file's
// mtime, however soon it comes, which is what lets the cache have their hashes at once.
const backdating = 2 * time.Second

// Fill answers OpFill. If it fails, the directory may have any part of the tree.
func (s *Service) Fill(in *call.Call) error {
	user, err := s.users.Find("")
	if err != nil {
		return err
	}
	// Nothing is removed for a caller that fails before it has anything to send.
	upload := bufio.NewReaderSize(in, guestproto.Chunk)
	if _, err := upload.Peek(1); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := makeTop(in.Path)
	if err != nil {
		return err
	}
	defer t.close()
	if err := t.prepare(user); err != nil {
		return failure(err, "empty", t.path, "")
	}
	s.hashes = cache{}
	f := &filler{top: t, upload: upload, hashes: &s.hashes, written: unix.NsecToTimespec(time.Now().Add(-backdating).UnixNano())}
	// As the user, so that there is no chown by name for the workload to point elsewhere.
	return user.Do(f.run)
}

func makeTop(name string) (*top, error) {
	if t, err := openTop(name); t != nil || err != nil {
		return t, err
	}
	if err := unix.Mkdir(path.Clean(name), 0o755); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, failure(err, "make", name, "")
	}
	if t, err := openTop(name); t != nil || err != nil {
		return t, err
	}
	return nil, failure(unix.ENOENT, "make", name, "")
}

// prepare leaves the directory empty, and user's.
func (t *top) prepare(user *account.User) error {
	if err := t.empty(t.fd, "", limits.Listing); err != nil {
		return err
	}
	return cmp.Or(unix.Fchown(t.fd, int(user.UID), int(user.GID)), unix.Fchmod(t.fd, t.stat.Mode&tree.Permissions|0o700))
}

func (t *top) empty(dir int, prefix string, room int) error {
	names, room, err := t.names(dir, room-len(prefix))
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := t.remove(dir, name, prefix, room); err != nil && !errors.Is(err, unix.ENOENT) {
			return failure(err, "remove", t.path, prefix+name)
		}
	}
	return nil
}

func (t *top) remove(dir int, name, prefix string, room int) error {
	if err := unix.Unlinkat(dir, name, 0); !errors.Is(err, unix.EISDIR) {
		return err
	}
	fd, err := t.open(dir, name, unix.S_IFDIR, new(unix.Stat_t))
	if errors.Is(err, unix.EXDEV) {
		return unix.EBUSY
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := t.empty(fd, prefix+name+"/", room); err != nil {
		return err
	}
	return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
}

type filler struct {
	*top
	upload  *bufio.Reader
	hashes  *cache
	written unix.Timespec
	// readOnly are the directories whose mode has to wait until they are filled.
	readOnly []tree.Entry
}

func (f *filler) run() error {
	for entries := tree.NewDecoder(f.upload); ; {
		e, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err = cmp.Or(err, tree.CheckPath(e.Path)); err != nil {
			return err
		} else if err := f.make(e); err != nil {
			return failure(err, "write", f.path, e.Path)
		}
	}
	// Only the upload's end shows that its sender stands by it.
	if _, err := io.Copy(io.Discard, f.upload); err != nil {
		return err
	}
	for _, e := range slices.Backward(f.readOnly) {
		if err := f.setMode(e.Path, e.Mode); err != nil {
			return failure(err, "write", f.path, e.Path)
		}
	}
	return nil
}

func (f *filler) make(e tree.Entry) error {
	parent, name := tree.Split(e.Path)
	dir, err := f.enter(parent)
	switch {
	case err != nil:
		return err
	case e.Type == tree.Symlink:
		return unix.Symlinkat(e.Target, dir, name)
	case e.Type == tree.File:
		return f.file(dir, name, e)
	case e.Mode&0o700 != 0o700:
		f.readOnly = append(f.readOnly, e)
	}
	if err := unix.Mkdirat(dir, name, 0o700); err != nil {
		return err
	}
	return f.setMode(e.Path, e.Mode|0o700)
}

func (f *filler) setMode(dir string, mode uint32) error {
	fd, err := f.enter(dir)
	if err != nil {
		return err
	}
	return unix.Fchmod(fd, mode)
}

func (f *filler) file(dir int, name string, e tree.Entry) error {
	fd, err := unix.Openat(dir, name, careful|unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for left := e.Size; left > 0; {
		piece, err := f.upload.Peek(int(min(left, int64(max(f.upload.Buffered(), 1)))))
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		} else if err != nil {
			return err
		}
		n, err := unix.Write(fd, piece)
		if err != nil {
			return err
		}
		_, _ = f.upload.Discard(n)
		left -= int64(n)
	}
	if err := unix.Fchmod(fd, e.Mode); err != nil {
		return err
	}
	// The library has futimens only by way of /proc.
	times, stat := [2]unix.Timespec{f.written, f.written}, unix.Stat_t{}
	_, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0)
	if errno == 0 && unix.Fstat(fd, &stat) == nil && stat.Size == e.Size && stat.Mtim.Nano() <= f.written.Nano() {
		f.hashes.prime(&stat, e.SHA256)
	}
	return nil
}
