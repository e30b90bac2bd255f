// Package changes writes the upper directory of an overlay as a layer of an OCI image. A virtual machine's agent
// runs it, and so does a node for the disks that it mounts itself.
//
// The tree is a workload's. Each name is opened relative to its directory, and no symlink is followed.
package changes

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
)

// Write archives all below dir, in order of name, except the relative paths in skip.
// Nothing may be changing it, and the overlay must not redirect directories.
func Write(to io.Writer, dir int, skip ...string) error {
	out := bufio.NewWriterSize(to, guestproto.Chunk)
	w := &writer{Writer: tar.NewWriter(out), buf: make([]byte, guestproto.Chunk), linked: map[uint64]string{}, skip: skip}
	top, err := open(dir, ".", unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer top.Close()
	if err := w.dir(top, ""); err != nil {
		return err
	}
	return errors.Join(w.Close(), out.Flush())
}

type writer struct {
	*tar.Writer
	buf []byte
	// linked has the first name of each file that has several.
	linked map[uint64]string
	skip   []string
	count  int
}

func open(dir int, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %.200q: %w", name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (w *writer) dir(dir *os.File, prefix string) error {
	names, err := dir.Readdirnames(limits.ImageFiles + 1)
	if err != nil && err != io.EOF {
		return err
	}
	if w.count += len(names); w.count > limits.ImageFiles || strings.Count(prefix, "/") > limits.ImageDepth {
		return fault.New(fault.LimitExceeded, "there are over %d files, or directories over %d deep", limits.ImageFiles, limits.ImageDepth)
	}
	slices.Sort(names)
	for _, name := range names {
		if slices.Contains(w.skip, prefix+name) {
			continue
		}
		if err := w.entry(int(dir.Fd()), prefix, name); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) entry(dir int, prefix, name string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	h := &tar.Header{Name: prefix + name, Mode: int64(stat.Mode & 0o7777), Uid: int(stat.Uid), Gid: int(stat.Gid), ModTime: time.Unix(stat.Mtim.Sec, 0)}
	kind := stat.Mode & unix.S_IFMT
	switch {
	case kind == unix.S_IFSOCK:
		return nil
	case kind == unix.S_IFCHR && stat.Rdev == 0:
		return w.WriteHeader(&tar.Header{Name: prefix + ".wh." + name})
	case kind == unix.S_IFDIR:
		h.Typeflag, h.Name = tar.TypeDir, h.Name+"/"
		return w.opened(dir, name, h)
	case kind == unix.S_IFLNK:
		n, err := unix.Readlinkat(dir, name, w.buf)
		if err != nil {
			return err
		}
		h.Typeflag, h.Linkname = tar.TypeSymlink, string(w.buf[:n])
	case kind == unix.S_IFIFO:
		h.Typeflag = tar.TypeFifo
	case kind != unix.S_IFREG: // For the reader to refuse.
		h.Typeflag = tar.TypeBlock
	case w.linked[stat.Ino] != "":
		h.Typeflag, h.Linkname = tar.TypeLink, w.linked[stat.Ino]
	default:
		if h.Typeflag, h.Size = tar.TypeReg, stat.Size; stat.Nlink > 1 {
			w.linked[stat.Ino] = h.Name
		}
		return w.opened(dir, name, h)
	}
	return w.WriteHeader(h)
}

// opened writes a regular file or a directory.
func (w *writer) opened(dir int, name string, h *tar.Header) error {
	f, err := open(dir, name, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	opaque, err := w.xattrs(int(f.Fd()), h)
	if err == nil {
		err = w.WriteHeader(h)
	}
	if err == nil && opaque {
		err = w.WriteHeader(&tar.Header{Name: h.Name + ".wh..wh..opq"})
	}
	if err != nil {
		return err
	} else if h.Typeflag == tar.TypeDir {
		return w.dir(f, h.Name)
	}
	_, err = io.CopyBuffer(w, io.LimitReader(f, h.Size), w.buf)
	return err
}

// xattrs adds a file's to h, and reports whether it is a directory that hides the template's.
func (w *writer) xattrs(fd int, h *tar.Header) (opaque bool, err error) {
	n, err := unix.Flistxattr(fd, w.buf)
	if n <= 0 || errors.Is(err, unix.ENOTSUP) {
		return false, nil
	}
	h.PAXRecords = map[string]string{}
	for name := range strings.SplitSeq(string(w.buf[:n-1]), "\x00") {
		if n, err = unix.Fgetxattr(fd, name, w.buf); err != nil {
			return false, fmt.Errorf("the attribute %.200q of %.200q: %w", name, h.Name, err)
		}
		switch value := string(w.buf[:n]); {
		case name == "trusted.overlay.opaque":
			opaque = value == "y" && h.Typeflag == tar.TypeDir
		case name == "security.capability":
			h.PAXRecords["SCHILY.xattr."+name] = portable(value)
		case !strings.HasPrefix(name, "trusted.") && !strings.Contains(name, "="):
			h.PAXRecords["SCHILY.xattr."+name] = value
		}
	}
	return opaque, nil
}

// portable turns file capabilities that are bound to one user namespace's root into those of any, as capabilities(7) describes.
func portable(value string) string {
	const namespacedSize, plainSize, revisionAt = 24, 20, 3
	if len(value) != namespacedSize {
		return value
	}
	return value[:revisionAt] + "\x02" + value[revisionAt+1:plainSize]
}
