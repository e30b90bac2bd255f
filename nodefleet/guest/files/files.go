// Package files answers the agent's calls about files, with the rights of the user that each names.
package files

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/call"
	"hutch.dev/hutch/nodefleet/guest/gauge"
)

// Service holds what the calls need to know about the sandbox.
type Service struct {
	Users *account.Book
	Gauge *gauge.Gauge
	// Sync puts a change on disk before its call ends.
	Sync bool
}

// Op is a call about the file at the absolute path name. It runs with user's rights.
type Op func(in *call.Call, user *account.User, name string) error

// Handler returns op as a call's handler. Verb says what it does, for errors.
func (s *Service) Handler(verb string, op Op) func(*call.Call) error {
	return func(in *call.Call) error {
		user, err := s.Users.Find(in.User)
		if err != nil {
			return err
		}
		name := user.Abs(in.Path)
		err = rights(in, user).Do(func() error {
			if err := cmp.Or(outsideProc(name), outsideProc(user.Abs(in.Destination))); err != nil {
				return err
			}
			return op(in, user, name)
		})
		if err == nil && s.Sync {
			err = syncChange(in.Op, name, user.Abs(in.Destination))
		}
		if err != nil {
			return s.explain(err, verb, name)
		}
		return nil
	}
}

func (s *Service) explain(err error, verb, name string) error {
	if _, ok := errors.AsType[*fault.Error](err); ok {
		return err
	}
	if limit := s.Gauge.Explain(err); limit != nil {
		return limit
	}
	code, reason := fault.FileError, err.Error()
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		reason = errno.Error()
		switch errno {
		case unix.ENOENT:
			code = fault.FileNotFound
		case unix.ENOTDIR:
			if verb == "stat" { // Below a file, there is nothing.
				code = fault.FileNotFound
			}
		case unix.EXDEV:
			return fault.New(code, "can't %s %s to another filesystem", verb, name).Remedy("Run mv, which copies it.")
		case unix.EEXIST:
			code = fault.FileExists
		case unix.EACCES, unix.EPERM, unix.EROFS:
			code = fault.FileDenied
		}
	}
	return fault.New(code, "can't %s %s: %s", verb, name, reason).Because("%v.", err)
}

// open opens a file for reading. The workload can point any path at the agent's own memory or descriptors,
// which the kernel would let the agent reach, so /proc is out of bounds.
func open(name string, flags int) (*os.File, error) {
	fd, err := account.Open(name, flags|unix.O_NONBLOCK|unix.O_NOCTTY, unix.RESOLVE_NO_MAGICLINKS)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	if account.InProc(fd) {
		unix.Close(fd)
		return nil, fault.New(fault.FileDenied, "%s is in /proc", name).
			Because("The files API does not reach /proc.").Remedy("Read it with a command, such as cat.")
	}
	return os.NewFile(uintptr(fd), name), nil
}

// outsideProc keeps calls that only name a file from looking through /proc as well.
func outsideProc(name string) error {
	dir, err := open(path.Dir(name), unix.O_DIRECTORY)
	if err == nil {
		return dir.Close()
	}
	if errors.Is(err, unix.ELOOP) || fault.Is(err, fault.FileDenied) {
		return err
	}
	return nil
}

func describe(name string, info fs.FileInfo) guestproto.FileInfo {
	stat := info.Sys().(*syscall.Stat_t)
	out := guestproto.FileInfo{
		Path: name, Type: "other", Size: info.Size(), Mode: stat.Mode & 0o7777,
		UID: stat.Uid, GID: stat.Gid, ModifiedAt: info.ModTime().UnixNano(),
	}
	switch info.Mode().Type() {
	case 0:
		out.Type = "file"
	case fs.ModeDir:
		out.Type = "directory"
	case fs.ModeSymlink:
		out.Type = "symlink"
		out.Target, _ = os.Readlink(name)
	}
	return out
}

// Stat answers OpStat.
func Stat(in *call.Call, _ *account.User, name string) error {
	if in.Entry != nil {
		file, err := describeEntry(name, new(account.Names))
		if err == nil {
			in.Reply(guestproto.Reply{Files: []guestproto.FileInfo{file}})
		}
		return err
	}
	info, err := os.Lstat(name)
	if err == nil {
		in.Reply(guestproto.Reply{Files: []guestproto.FileInfo{describe(name, info)}})
	}
	return err
}

// listBatch keeps a reply under the frame limit even when every byte of its paths is escaped.
const listBatch = guestproto.MaxReply / 8

func sortedNames(name string) ([]string, error) {
	dir, err := open(name, unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(limits.DirectoryEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(names) > limits.DirectoryEntries {
		return nil, fault.New(fault.LimitExceeded, "%s has over %d entries", name, limits.DirectoryEntries).
			Remedy("Stream the output of find, or download the tree.")
	}
	slices.Sort(names)
	return names, nil
}

// List answers OpList.
func List(in *call.Call, _ *account.User, name string) error {
	names, err := sortedNames(name)
	if err != nil {
		return err
	}
	var batch []guestproto.FileInfo
	size := 0
	for _, entry := range names {
		entry = path.Join(name, entry)
		info, err := os.Lstat(entry)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		file := describe(entry, info)
		batch = append(batch, file)
		if size += 200 + len(file.Path) + len(file.Target); size > listBatch {
			in.Reply(guestproto.Reply{Files: batch})
			if err := in.Flush(); err != nil {
				return err
			}
			batch, size = batch[:0], 0
		}
	}
	in.Reply(guestproto.Reply{Files: batch})
	return nil
}

// MakeDir answers OpMkdir.
func MakeDir(in *call.Call, user *account.User, name string) error {
	if info, err := os.Stat(name); err == nil {
		if !info.IsDir() {
			return unix.EEXIST
		}
		return Stat(in, user, name)
	}
	if err := os.MkdirAll(name, 0o755); err != nil {
		return err
	}
	if in.Mode != nil {
		if err := unix.Chmod(name, *in.Mode); err != nil {
			return err
		}
	}
	return Stat(in, user, name)
}

// Move answers OpMove.
func Move(in *call.Call, user *account.User, name string) error {
	destination := user.Abs(in.Destination)
	if _, err := os.Lstat(name); err != nil {
		return err
	}
	if err := makeDirs(in, user, path.Dir(destination)); err != nil {
		return err
	}
	if err := os.Rename(name, destination); err != nil {
		return err
	}
	return Stat(in, user, destination)
}

// Remove answers OpRemove.
func Remove(in *call.Call, _ *account.User, name string) error {
	err := os.Remove(name)
	switch {
	case !errors.Is(err, unix.ENOTEMPTY):
		return err
	case in.Recursive:
		return os.RemoveAll(name)
	}
	return fault.New(fault.FileError, "can't remove %s: directory not empty", name).
		Remedy("Pass recursive to remove it with all that it holds.")
}

// tempPrefix starts the name of a file that is still being written.
const tempPrefix = ".hutch-upload-"

// newPrefix is for one that replaces no file, which a watch could not tell otherwise.
const newPrefix = tempPrefix + "new-"

func isTemp(name string) bool { return strings.HasPrefix(path.Base(name), tempPrefix) }
