// Package volume answers OpVolume: calls about the files of one volume, with root's rights, that reach nothing outside it.
//
// The workload may move files and plant links during a call. So each path is resolved by os.Root, from a directory
// that is known to be on the volume's device. That crosses mount points, so what it finds must be on the device too.
package volume

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/call"
)

// Service holds what the calls need to know about the sandbox.
type Service struct {
	// Sync puts a change on disk before its call ends.
	Sync bool
	// devices has each volume's, by its path.
	devices map[string]uint64
}

// New notes where the volumes are. It must come before the workload's first command.
func New(mounts []guestproto.Mount) *Service {
	s := &Service{devices: map[string]uint64{}}
	for _, m := range mounts {
		if info, err := os.Stat(m.Path); err == nil {
			s.devices[m.Path] = statOf(info).Dev
		}
	}
	return s
}

func statOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

// request is one call.
type request struct {
	*call.Call
	root *os.Root
	top  *syscall.Stat_t
	// name is relative to root.
	name string
}

var operations = map[guestproto.Op]struct {
	verb    string
	do      func(*request) error
	changes bool
}{
	guestproto.OpStat:   {"stat", (*request).stat, false},
	guestproto.OpList:   {"list", (*request).list, false},
	guestproto.OpRead:   {"read", (*request).read, false},
	guestproto.OpWrite:  {"write", (*request).write, true},
	guestproto.OpMkdir:  {"make", (*request).makeDir, true},
	guestproto.OpChange: {"change", (*request).change, true},
	guestproto.OpRemove: {"remove", (*request).remove, true},
}

// Handle answers OpVolume.
func (s *Service) Handle(in *call.Call) error {
	if in.Volume == nil || operations[in.Volume.Op].do == nil {
		return fault.New(fault.AgentUnsupported, "the sandbox's agent lacks this call on a volume")
	}
	op, name := operations[in.Volume.Op], path.Clean("/"+in.Path)
	// With the dot, a pipe in its place is not opened.
	root, err := os.OpenRoot(in.Volume.Mount + "/.")
	if err != nil {
		return moved(in.Volume.Mount)
	}
	defer root.Close()
	top, err := root.Stat(".")
	if device, ok := s.devices[in.Volume.Mount]; err != nil || !ok || statOf(top).Dev != device {
		return moved(in.Volume.Mount)
	}
	r := &request{Call: in, root: root, top: statOf(top), name: cmp.Or(name[1:], ".")}
	if err = op.do(r); err == nil && op.changes && s.Sync {
		err = r.withFile(".", func(f *os.File, _ fs.FileInfo) error { return unix.Syncfs(int(f.Fd())) })
	}
	if err != nil {
		return explain(err, op.verb, name)
	}
	return nil
}

func moved(mount string) error {
	return fault.New(fault.FileError, "the volume is no longer at %s in the sandbox that has it", mount).
		Because("Something in that sandbox has moved or unmounted it.").Remedy("Move it back, or terminate the sandbox.")
}

// errEscapes has the words of os.Root's error, which is not exported.
var errEscapes = errors.New("path escapes from parent")

func escapes(err error) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		if err.Error() == errEscapes.Error() {
			return true
		}
	}
	return false
}

func explain(err error, verb, name string) error {
	if _, ok := errors.AsType[*fault.Error](err); ok {
		return err
	} else if escapes(err) {
		return fault.New(fault.FileDenied, "can't %s %s: a symlink leads out of the volume", verb, name).
			Because("Only relative links that stay within it are followed.").Remedy("Name the link's target.")
	}
	code, reason := fault.FileError, err.Error()
	errno, ok := errors.AsType[syscall.Errno](err)
	if ok {
		reason = errno.Error()
	}
	switch {
	case errno == unix.ENOENT, errno == unix.ENOTDIR && verb != "write" && verb != "make": // Below a file, there is nothing.
		code = fault.FileNotFound
	case errno == unix.EEXIST:
		code = fault.FileExists
	case errno == unix.ENOSPC:
		return fault.New(fault.OutOfDisk, "can't %s %s: the volume is full", verb, name).Because("Its size is fixed.").Remedy("Remove files from it.")
	}
	return fault.New(code, "can't %s %s: %s", verb, name, reason)
}

// withFile opens what a path leads to, and doesn't wait for a pipe's other end.
func (r *request) withFile(name string, use func(*os.File, fs.FileInfo) error) error {
	f, err := r.root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err = r.own(info, err); err != nil {
		return err
	}
	return use(f, info)
}

// own refuses a file of something that is mounted below the volume, unless it could not be looked at.
func (r *request) own(info fs.FileInfo, err error) error {
	if err == nil && statOf(info).Dev != r.top.Dev {
		return fault.New(fault.FileDenied, "can't reach %s: a mount point leads out of the volume", path.Join("/", r.name)).Remedy("Unmount it in the sandbox.")
	}
	return err
}

func (r *request) describe(name string, info fs.FileInfo) guestproto.FileInfo {
	stat := statOf(info)
	out := guestproto.FileInfo{
		Path: path.Join("/", name), Type: "other", Size: info.Size(), Mode: stat.Mode & 0o7777, UID: stat.Uid, GID: stat.Gid,
		ModifiedAt: stat.Mtim.Nano(), AccessedAt: stat.Atim.Nano(), ChangedAt: stat.Ctim.Nano(),
	}
	switch info.Mode().Type() {
	case 0:
		out.Type = "file"
	case fs.ModeDir:
		out.Type = "directory"
	case fs.ModeSymlink:
		out.Type = "symlink"
		out.Target, _ = r.root.Readlink(name)
	}
	return out
}

// answer describes the call's file, unless it could not be looked at.
func (r *request) answer(info fs.FileInfo, err error) error {
	if err = r.own(info, err); err == nil {
		r.Reply(guestproto.Reply{Files: []guestproto.FileInfo{r.describe(r.name, info)}})
	}
	return err
}

func requireRegular(info fs.FileInfo) error {
	if info.IsDir() {
		return unix.EISDIR
	} else if !info.Mode().IsRegular() {
		return errors.New("not a regular file")
	}
	return nil
}
