package volume

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
)

// The default modes let any user of any template work with what a call has made.
const fileMode, dirMode = 0o666, 0o777

// tempPrefix starts the name of a file that is still being written. It is the one that watches leave out.
const tempPrefix = ".hutch-upload-"

// rights are a file's owners and its mode.
type rights struct{ uid, gid, mode uint32 }

func rightsOf(info fs.FileInfo) rights {
	stat := statOf(info)
	return rights{stat.Uid, stat.Gid, stat.Mode & 0o7777}
}

// wanted returns what the call asks for, and the usual where it is silent.
func (r *request) wanted(usual rights) rights {
	return rights{*cmp.Or(r.Volume.UID, &usual.uid), *cmp.Or(r.Volume.GID, &usual.gid), *cmp.Or(r.Mode, &usual.mode)}
}

// give sets the mode last, as a change of owner clears its set-id bits.
func (to rights) give(f *os.File) error {
	if err := f.Chown(int(to.uid), int(to.gid)); err != nil {
		return err
	}
	return unix.Fchmod(int(f.Fd()), to.mode)
}

func (r *request) change() error {
	return r.withFile(r.name, func(f *os.File, info fs.FileInfo) error {
		// As with chown, a program doesn't come to run as its new owner unless the call says so.
		usual := rightsOf(info)
		if !info.IsDir() && (r.Volume.UID != nil || r.Volume.GID != nil) {
			usual.mode &^= unix.S_ISUID | unix.S_ISGID
		}
		if err := r.wanted(usual).give(f); err != nil {
			return err
		}
		return r.answer(f.Stat())
	})
}

func (r *request) remove() error {
	if r.name == "." {
		return fault.New(fault.InvalidArgument, "the volume's top directory can't be removed").Remedy("Remove what is in it, or delete the volume.")
	} else if err := r.ownAll(r.root, r.name); err != nil {
		return err
	}
	return r.root.RemoveAll(r.name)
}

// ownAll refuses a tree that has a mount point in it.
func (r *request) ownAll(parent *os.Root, name string) error {
	info, err := parent.Lstat(name)
	if err = r.own(info, err); err != nil || !info.IsDir() {
		return err
	}
	dir, err := parent.OpenRoot(name + "/.")
	if err != nil {
		return err
	}
	defer dir.Close()
	f, err := dir.Open(".")
	if err != nil {
		return err
	}
	defer f.Close()
	for {
		names, err := f.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if err := r.ownAll(dir, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
}

func (r *request) makeDir() error {
	if err := r.makeOne(r.name, r.wanted(rights{r.top.Uid, r.top.Gid, dirMode})); err != nil {
		return err
	}
	return r.answer(r.root.Stat(r.name))
}

func (r *request) makeOne(name string, as rights) error {
	mkdir := func() error {
		if err := r.own(r.root.Stat(path.Dir(name))); err != nil {
			return err
		}
		return r.root.Mkdir(name, 0o755)
	}
	err := mkdir()
	if errors.Is(err, fs.ErrNotExist) && r.Volume.Force && name != "." {
		if err = r.makeParent(name); err == nil {
			err = mkdir()
		}
	}
	if errors.Is(err, fs.ErrExist) && r.Volume.Force {
		if info, missing := r.root.Stat(name); escapes(missing) || missing == nil && info.IsDir() {
			return missing
		}
	}
	if err != nil {
		return err
	}
	return r.withFile(name+"/.", func(f *os.File, _ fs.FileInfo) error { return as.give(f) })
}

// makeParent gives it the call's owners, but not its mode.
func (r *request) makeParent(name string) error {
	as := r.wanted(rights{r.top.Uid, r.top.Gid, 0})
	as.mode = dirMode
	return r.makeOne(path.Dir(name), as)
}

// write puts the content in place in one step, once all of it has come.
func (r *request) write() error {
	if _, err := r.root.Stat(path.Dir(r.name)); errors.Is(err, fs.ErrNotExist) && r.Volume.Force {
		if err := r.makeParent(r.name); err != nil {
			return err
		}
	}
	name, old, err := r.follow()
	if err != nil {
		return err
	}
	usual := rights{r.top.Uid, r.top.Gid, fileMode}
	if old != nil {
		if err := requireRegular(old); err != nil {
			return err
		} else if !r.Volume.Force {
			return unix.EEXIST
		}
		usual = rightsOf(old)
		usual.mode &^= unix.S_ISUID | unix.S_ISGID
	}
	dir, _ := path.Split(name)
	return r.withFile(dir+".", func(parent *os.File, _ fs.FileInfo) error { return r.receive(parent, name, r.wanted(usual)) })
}

// receive gives the file no name until it is whole, so that the sandbox's end leaves nothing. gVisor can't do that.
func (r *request) receive(parent *os.File, name string, as rights) error {
	at, base := int(parent.Fd()), path.Base(name)
	temp := tempPrefix + strconv.FormatUint(rand.Uint64(), 36) //nolint:gosec // O_EXCL guards it.
	fd, err := unix.Openat(at, ".", unix.O_WRONLY|unix.O_TMPFILE|unix.O_CLOEXEC, 0o600)
	unnamed := err == nil
	if !unnamed {
		if fd, err = unix.Openat(at, temp, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600); err != nil {
			return err
		}
	}
	f := os.NewFile(uintptr(fd), name)
	defer f.Close()
	// The wrapper hides ReadFrom, which would ignore the buffer.
	if _, err = io.CopyBuffer(struct{ io.Writer }{f}, r.Call, make([]byte, guestproto.Chunk)); err == nil {
		err = as.give(f)
	}
	if err == nil && unnamed {
		err = unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), at, temp, unix.AT_SYMLINK_FOLLOW)
	}
	if err == nil && r.Volume.Force {
		err = unix.Renameat(at, temp, at, base)
	} else if err == nil {
		err = unix.Linkat(at, temp, at, base, 0) // Which fails if another has come first.
	}
	if _ = unix.Unlinkat(at, temp, 0); err != nil {
		return err
	}
	return r.answer(f.Stat())
}

// follow resolves a final symlink, so that a write goes through it, and returns what is there, if anything.
func (r *request) follow() (string, fs.FileInfo, error) {
	name := r.name
	for range 8 { // As many as os.Root follows.
		info, err := r.root.Lstat(name)
		if errors.Is(err, fs.ErrNotExist) {
			return name, nil, nil
		} else if err != nil || info.Mode().Type() != fs.ModeSymlink {
			return name, info, err
		}
		target, err := r.root.Readlink(name)
		if err != nil {
			return name, nil, err
		} else if path.IsAbs(target) {
			return name, nil, errEscapes
		}
		// Not cleaned, as what ".." means depends on the links before it.
		dir, _ := path.Split(name)
		name = dir + target
	}
	return name, nil, unix.ELOOP
}
