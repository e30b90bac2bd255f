package files

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/call"
)

// Read answers OpRead.
func Read(in *call.Call, _ *account.User, name string) error {
	f, info, err := openRegular(name, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	var offset int64
	if in.Offset != nil {
		if offset = *in.Offset; offset < 0 {
			offset = max(0, info.Size()+offset)
		}
		if offset >= info.Size() {
			return fault.New(fault.RangeInvalid, "%s has only %d bytes", name, info.Size())
		}
	}
	length := info.Size() - offset
	if in.Length > 0 {
		length = min(length, in.Length)
	}
	in.Reply(guestproto.Reply{Files: []guestproto.FileInfo{describe(name, info)}, Offset: offset, Length: length})
	return copyExactly(in, io.NewSectionReader(f, offset, length), length, make([]byte, min(length+1, guestproto.Chunk)))
}

func openRegular(name string, flags int) (*os.File, fs.FileInfo, error) {
	f, err := open(name, flags)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil {
		err = requireRegular(name, info)
	}
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

func requireRegular(name string, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return fault.New(fault.FileError, "%s is a directory", name).Remedy("Name a file, or transfer the directory as a tree.")
	case !info.Mode().IsRegular():
		return fault.New(fault.FileError, "%s is not a regular file", name).Remedy("Use a command for pipes, sockets and devices.")
	}
	return nil
}

func copyExactly(to io.Writer, from io.Reader, length int64, buf []byte) error {
	n, err := io.CopyBuffer(to, io.LimitReader(from, length), buf)
	if err == nil && n < length {
		return errors.New("a file shrank while it was being read")
	}
	return err
}

// Write answers OpWrite.
func Write(in *call.Call, user *account.User, name string) error {
	if strings.HasSuffix(in.Path, "/") {
		return fault.New(fault.InvalidArgument, "%s names a directory", in.Path).Remedy("Add the file's name.")
	}
	name, old, err := follow(name)
	if err != nil {
		return err
	}
	mode := uint32(0o644)
	if old != nil {
		if err := requireRegular(name, old); err != nil {
			return err
		}
		// Renaming over a file asks only the directory's permission.
		if err := unix.Faccessat2(unix.AT_FDCWD, name, unix.W_OK, unix.AT_EACCESS); err != nil {
			return err
		}
		mode = old.Sys().(*syscall.Stat_t).Mode & 0o7777
	}
	if in.Mode != nil {
		mode = *in.Mode
	}
	if err := makeDirs(in, user, path.Dir(name)); err != nil {
		return err
	}
	root, err := makeRoot(path.Dir(name))
	if err != nil {
		return err
	}
	defer root.Close()
	err = replace(root, path.Base(name), in, make([]byte, guestproto.Chunk), func(f *os.File) error {
		if in.Entry != nil {
			return finishEntry(in, user, f, mode)
		} else if old != nil {
			// Only root can keep another's ownership.
			stat := old.Sys().(*syscall.Stat_t)
			_ = f.Chown(int(stat.Uid), int(stat.Gid))
		}
		return unix.Fchmod(int(f.Fd()), mode)
	})
	if err != nil {
		return err
	}
	return Stat(in, user, name)
}

// follow resolves a final symlink, so that a write goes through it, and returns what is there, if anything.
func follow(name string) (string, fs.FileInfo, error) {
	for range 40 {
		info, err := os.Lstat(name)
		if errors.Is(err, fs.ErrNotExist) {
			return name, nil, nil
		}
		if err != nil || info.Mode().Type() != fs.ModeSymlink {
			return name, info, err
		}
		target, err := os.Readlink(name)
		if err != nil {
			return name, nil, err
		}
		if !path.IsAbs(target) {
			dir, err := filepath.EvalSymlinks(path.Dir(name))
			if err != nil {
				return name, nil, err
			}
			target = path.Join(dir, target)
		}
		name = target
	}
	return name, nil, unix.ELOOP
}

// makeRoot opens a directory to write in, making it if need be.
func makeRoot(name string) (*os.Root, error) {
	if err := os.MkdirAll(name, 0o755); err != nil {
		return nil, err
	}
	dir, err := open(name, unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	// By descriptor, as the path may lead elsewhere by now.
	return os.OpenRoot("/proc/self/fd/" + strconv.Itoa(int(dir.Fd())))
}

func tempBeside(root *os.Root, name string) string {
	prefix := tempPrefix
	if _, err := root.Lstat(name); err != nil {
		prefix = newPrefix
	}
	return path.Join(path.Dir(name), prefix+strconv.FormatUint(rand.Uint64(), 36)) //nolint:gosec // O_EXCL guards it.
}

// replace puts content at name in one step, once all of it is written and finish has succeeded.
func replace(root *os.Root, name string, content io.Reader, buf []byte, finish func(*os.File) error) error {
	temp := tempBeside(root, name)
	f, err := root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// The wrapper hides ReadFrom, which would ignore buf.
	if _, err = io.CopyBuffer(struct{ io.Writer }{f}, content, buf); err == nil {
		err = finish(f)
	}
	return commit(root, temp, name, errors.Join(err, f.Close()))
}

// commit moves temp to name, unless there has been an error.
func commit(root *os.Root, temp, name string, err error) error {
	if err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil {
		_ = root.Remove(temp)
	}
	return err
}
