package workspace

import (
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/tree"
	"hutch.dev/hutch/nodefleet/guest/account"
)

const careful = unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC

// top is a workspace's directory, open for one call.
type top struct {
	path string
	fd   int
	stat unix.Stat_t
	buf  []byte
	// chain has the directories down to the one last entered, as the next is usually near it.
	chain []link
}

type link struct {
	name string
	fd   int
}

// openTop returns nil if nothing is there.
func openTop(name string) (*top, error) {
	if !path.IsAbs(name) {
		return nil, fault.New(fault.InvalidArgument, "a workspace's path is absolute, and %.200q is not", name)
	}
	name = path.Clean(name) // With a slash at its end, a symlink would be followed.
	// Never with O_DIRECTORY, which makes gVisor follow a symlink all the same.
	t := &top{path: name, buf: make([]byte, guestproto.Chunk)}
	fd, err := unix.Open(name, careful, 0)
	if t.fd = fd; errors.Is(err, unix.ENOENT) {
		return nil, nil
	} else if err == nil {
		err = unix.Fstat(fd, &t.stat)
	}
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENXIO) || err == nil && t.stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		unix.Close(fd)
		return nil, fault.New(fault.FileError, "%s is a symlink or a file, and a workspace must be a directory", name).
			Remedy("Put a directory in its place.")
	} else if err == nil && account.InProc(fd) {
		err = unix.EXDEV
	}
	if err != nil {
		t.close()
		return nil, failure(err, "open", name, "")
	}
	return t, nil
}

func (t *top) close() {
	t.leave(0)
	unix.Close(t.fd)
}

// open opens name in dir, and fills stat. Its error is EXDEV for a mount, and ENOENT unless a file of that kind is there.
func (t *top) open(dir int, name string, kind uint32, stat *unix.Stat_t) (int, error) {
	fd, err := unix.Openat(dir, name, careful, 0)
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ENXIO) {
		return -1, unix.ENOENT
	} else if err != nil {
		return -1, err
	}
	switch err = unix.Fstat(fd, stat); {
	case err != nil:
	case stat.Mode&unix.S_IFMT != kind:
		err = unix.ENOENT
	case t.mounted(fd, stat):
		err = unix.EXDEV
	default:
		return fd, nil
	}
	unix.Close(fd)
	return -1, err
}

// mounted reports whether an open file is the root of a mount.
func (t *top) mounted(fd int, stat *unix.Stat_t) bool {
	var about unix.Statx_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH, 0, &about) == nil && about.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return about.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	}
	return t.foreign(fd, stat)
}

// foreign goes by devices, for a kernel that doesn't say, as gVisor may not. On an overlay, only directories all have one.
func (t *top) foreign(fd int, stat *unix.Stat_t) bool {
	return stat.Dev != t.stat.Dev && (stat.Mode&unix.S_IFMT == unix.S_IFDIR || account.InProc(fd))
}

// enter returns the directory at a checked path, which stays open until the next call.
func (t *top) enter(dir string) (int, error) {
	fd, depth := t.fd, 0
	for name := range strings.FieldsFuncSeq(dir, func(r rune) bool { return r == '/' }) {
		if depth == len(t.chain) || t.chain[depth].name != name {
			t.leave(depth)
			next, err := t.open(fd, name, unix.S_IFDIR, new(unix.Stat_t))
			if err != nil {
				return -1, err
			}
			t.chain = append(t.chain, link{name, next})
		}
		fd, depth = t.chain[depth].fd, depth+1
	}
	return fd, nil
}

func (t *top) leave(depth int) {
	for _, l := range t.chain[depth:] {
		unix.Close(l.fd)
	}
	t.chain = t.chain[:depth]
}

// nameCost is the memory that a name takes beside its bytes.
const nameCost = 24

// names returns a directory's, sorted, and what is left of the room that they may take.
func (t *top) names(dir, room int) (names []string, left int, err error) {
	for {
		n, err := unix.Getdents(dir, t.buf)
		if errors.Is(err, unix.ENOENT) || err == nil && n == 0 {
			slices.Sort(names)
			// A name that is removed and made again meanwhile can come twice.
			return slices.Compact(names), room, nil
		} else if err != nil {
			return nil, 0, err
		}
		before := len(names)
		_, _, names = unix.ParseDirent(t.buf[:n], -1, names)
		for _, name := range names[before:] {
			room -= len(name) + nameCost
		}
		if room < 0 {
			return nil, 0, tree.TooLarge("over %d MiB of names in one directory and those above it", limits.Listing/limits.MiB)
		}
	}
}

// copy reads at most size bytes, so that a file that keeps growing has an end.
func (t *top) copy(to io.Writer, fd int, size int64) (copied int64, err error) {
	for copied < size {
		n, err := unix.Read(fd, t.buf[:min(size-copied, int64(len(t.buf)))])
		if n <= 0 {
			return copied, err
		} else if _, err := to.Write(t.buf[:n]); err != nil {
			return copied, err
		}
		copied += int64(n)
	}
	return copied, nil
}
