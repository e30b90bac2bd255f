package files

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/call"
)

const watchMask = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVE |
	unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK

// audience takes a watch's events.
type audience interface {
	Reply(guestproto.Reply)
	Flush() error
}

type watcher struct {
	to     audience
	fd     int
	events *os.File
	buf    []byte
	root   string
	// only is the one file that is wanted, when its directory is watched for its sake.
	only      string
	recursive bool
	// entry is set under OpEntry.
	entry *guestproto.EntryCall
	dirs  map[int32]string
	// upload is the cookie of a rename that finishes a write through the API, and uploadIsNew says that it replaces nothing.
	upload      uint32
	uploadIsNew bool
	gone        bool
}

// Watch answers OpWatch. It ends when the watched directory is removed or moved.
func Watch(in *call.Call, _ *account.User, name string) error {
	w, err := newWatcher(in, name, in)
	if err != nil {
		return err
	}
	defer w.events.Close()
	defer context.AfterFunc(in.Context(), func() { w.events.Close() })()

	w.emit("ready", name)
	for !w.gone {
		if err := in.Flush(); err != nil {
			return err
		}
		n, err := w.events.Read(w.buf)
		if err == nil {
			err = w.handleAll(w.buf[:n])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func newWatcher(in *call.Call, name string, to audience) (*watcher, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	w := &watcher{to: to, root: name, recursive: in.Recursive, entry: in.Entry, dirs: map[int32]string{}, buf: make([]byte, 16*limits.KiB)}
	switch {
	case in.Entry != nil && !info.IsDir():
		return nil, unix.ENOTDIR
	case in.Entry != nil && !in.Entry.OnNetwork && onNetwork(name):
		return nil, fault.New(fault.InvalidArgument, "%s is on a network filesystem", name).
			Because("It may change without an event.").Remedy("Allow network mounts to watch it all the same.")
	case !info.IsDir():
		w.root, w.only, w.recursive = path.Dir(name), name, false
	}
	if w.fd, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); err != nil {
		return nil, fault.New(fault.LimitExceeded, "the sandbox can have no more watches: %v", err).Remedy("Close one first.")
	}
	w.events = os.NewFile(uintptr(w.fd), "inotify")
	if err := w.add(w.root, false); err != nil {
		w.events.Close()
		return nil, err
	}
	return w, nil
}

func onNetwork(name string) bool {
	var filesystem unix.Statfs_t
	kinds := []uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC}
	return unix.Statfs(name, &filesystem) == nil && slices.Contains(kinds, uint32(filesystem.Type))
}

// add watches dir and, for a recursive watch, what is below it. A new directory may have been filled
// before its watch was in place, so announce reports its contents as created.
func (w *watcher) add(dir string, announce bool) error {
	err := w.addOne(dir)
	if err == nil && w.recursive {
		err = walk(dir, func(file string, entry fs.DirEntry) error {
			if announce {
				w.announce(file, entry)
				if err := w.to.Flush(); err != nil {
					return err
				}
			}
			if entry.IsDir() {
				return w.addOne(file)
			}
			return nil
		})
	}
	if errors.Is(err, fs.SkipDir) || announce && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (w *watcher) announce(file string, entry fs.DirEntry) {
	if w.emit("create", file); w.entry != nil && entry.Type().IsRegular() {
		if info, err := entry.Info(); err == nil && info.Size() > 0 {
			w.emit("write", file)
		}
	}
}

// addOne skips a directory below the root that has gone, or that the user may not read.
func (w *watcher) addOne(dir string) error {
	id, err := unix.InotifyAddWatch(w.fd, dir, watchMask)
	switch {
	case errors.Is(err, unix.ENOSPC) || len(w.dirs) >= limits.WatchedDirs:
		return fault.New(fault.LimitExceeded, "%s holds over %d directories", w.root, len(w.dirs)).Remedy("Watch a smaller tree.")
	case err != nil && dir == w.root:
		return err
	case err != nil:
		return fs.SkipDir
	}
	w.dirs[int32(id)] = dir
	return nil
}

// forget stops watching a tree that has moved, and whose events would come under its old name.
func (w *watcher) forget(dir string) {
	for id, watched := range w.dirs {
		if watched == dir || strings.HasPrefix(watched, dir+"/") {
			_, _ = unix.InotifyRmWatch(w.fd, uint32(id))
			delete(w.dirs, id)
		}
	}
}

// handleAll decodes the records that inotify(7) describes.
func (w *watcher) handleAll(buf []byte) error {
	for len(buf) >= unix.SizeofInotifyEvent {
		field := func(i int) uint32 { return binary.NativeEndian.Uint32(buf[4*i:]) }
		end := unix.SizeofInotifyEvent + field(3)
		name := bytes.TrimRight(buf[unix.SizeofInotifyEvent:end], "\x00")
		if err := w.handle(int32(field(0)), field(1), field(2), string(name)); err != nil {
			return err
		}
		buf = buf[end:]
	}
	return nil
}

func (w *watcher) handle(id int32, mask, cookie uint32, name string) error {
	dir, known := w.dirs[id]
	file, has := path.Join(dir, name), func(bits uint32) bool { return mask&bits != 0 }
	switch {
	case has(unix.IN_Q_OVERFLOW):
		w.to.Reply(guestproto.Reply{Event: &guestproto.FileEvent{Type: "overflow"}})
	case !known:
	case has(unix.IN_IGNORED):
		delete(w.dirs, id)
	case has(unix.IN_DELETE_SELF|unix.IN_MOVE_SELF) && dir == w.root:
		w.emit(w.leaving(has(unix.IN_MOVE_SELF)), dir)
		w.gone = true
	case name == "": // A directory's parent reports it too.
	case isTemp(name):
		w.upload, w.uploadIsNew = cookie, strings.HasPrefix(name, newPrefix)
	case has(unix.IN_MOVED_TO) && cookie == w.upload && w.uploadIsNew && w.entry != nil: // As if it had been made in place.
		w.emit("create", file)
		w.emit("chmod", file)
		w.emit("write", file)
	case has(unix.IN_MOVED_TO) && cookie == w.upload, has(unix.IN_MODIFY):
		w.emit("write", file)
	case has(unix.IN_CREATE | unix.IN_MOVED_TO):
		w.emit("create", file)
		if has(unix.IN_ISDIR) && w.recursive {
			return w.add(file, true)
		}
	case has(unix.IN_DELETE | unix.IN_MOVED_FROM):
		w.emit(w.leaving(has(unix.IN_MOVED_FROM)), file)
		if has(unix.IN_ISDIR) && has(unix.IN_MOVED_FROM) {
			w.forget(file)
		}
	case has(unix.IN_ATTRIB):
		w.emit("chmod", file)
	}
	return nil
}

// leaving returns the kind of event for a name that is no longer there.
func (w *watcher) leaving(moved bool) string {
	if moved && w.entry != nil {
		return "rename"
	}
	return "remove"
}

func (w *watcher) emit(kind, file string) {
	if w.only != "" && w.only != file || isTemp(file) {
		return
	}
	event := &guestproto.FileEvent{Type: kind, Path: file}
	if w.entry != nil {
		event.Path, _ = filepath.Rel(w.root, file)
		if w.entry.Described && kind != "remove" && kind != "rename" {
			if about, err := describeEntry(file, new(account.Names)); err == nil {
				event.File = &about
			}
		}
	}
	w.to.Reply(guestproto.Reply{Event: event})
}
