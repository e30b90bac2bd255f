package files

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path"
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

type watcher struct {
	in   *call.Call
	fd   int
	root string
	// only is the one file that is wanted, when its directory is watched for its sake.
	only string
	dirs map[int32]string
	// upload is the cookie of a rename that finishes a write through the API.
	upload uint32
	gone   bool
}

// Watch answers OpWatch. It ends when the watched directory is removed or moved.
func Watch(in *call.Call, _ *account.User, name string) error {
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return fault.New(fault.LimitExceeded, "the sandbox can have no more watches: %v", err).Remedy("Close one first.")
	}
	events := os.NewFile(uintptr(fd), "inotify")
	defer events.Close()
	w := &watcher{in: in, fd: fd, root: name, dirs: map[int32]string{}}
	if !info.IsDir() {
		w.root, w.only, in.Recursive = path.Dir(name), name, false
	}
	if err := w.add(w.root, false); err != nil {
		return err
	}
	defer context.AfterFunc(in.Context(), func() { events.Close() })()

	w.emit("ready", name)
	buf := make([]byte, 16*limits.KiB)
	for !w.gone {
		if err := in.Flush(); err != nil {
			return err
		}
		n, err := events.Read(buf)
		if err == nil {
			err = w.handleAll(buf[:n])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// add watches dir and, for a recursive watch, what is below it. A new directory may have been filled
// before its watch was in place, so announce reports its contents as created.
func (w *watcher) add(dir string, announce bool) error {
	err := w.addOne(dir)
	if err == nil && w.in.Recursive {
		err = walk(dir, func(file string, entry fs.DirEntry) error {
			if announce {
				w.emit("create", file)
				if err := w.in.Flush(); err != nil {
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
		w.in.Reply(guestproto.Reply{Event: &guestproto.FileEvent{Type: "overflow"}})
	case !known:
	case has(unix.IN_IGNORED):
		delete(w.dirs, id)
	case has(unix.IN_DELETE_SELF|unix.IN_MOVE_SELF) && dir == w.root:
		w.emit("remove", dir)
		w.gone = true
	case name == "": // A directory's parent reports it too.
	case isTemp(name):
		w.upload = cookie
	case has(unix.IN_MOVED_TO) && cookie == w.upload, has(unix.IN_MODIFY):
		w.emit("write", file)
	case has(unix.IN_CREATE | unix.IN_MOVED_TO):
		w.emit("create", file)
		if has(unix.IN_ISDIR) && w.in.Recursive {
			return w.add(file, true)
		}
	case has(unix.IN_DELETE | unix.IN_MOVED_FROM):
		w.emit("remove", file)
		if has(unix.IN_ISDIR) && has(unix.IN_MOVED_FROM) {
			w.forget(file)
		}
	case has(unix.IN_ATTRIB):
		w.emit("chmod", file)
	}
	return nil
}

func (w *watcher) emit(kind, file string) {
	if (w.only == "" || w.only == file) && !isTemp(file) {
		w.in.Reply(guestproto.Reply{Event: &guestproto.FileEvent{Type: kind, Path: file}})
	}
}
