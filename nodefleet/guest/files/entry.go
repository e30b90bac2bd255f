package files

import (
	"cmp"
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

// Entries returns the handler of OpEntry.
func (s *Service) Entries() func(*call.Call) error {
	kept := &watchers{byID: map[string]*keptWatch{}}
	handlers := map[guestproto.Op]func(*call.Call) error{
		guestproto.OpStat:       s.Handler("stat", Stat),
		guestproto.OpList:       s.Handler("list", listEntries),
		guestproto.OpMkdir:      s.Handler("make", makeNewDir),
		guestproto.OpMove:       s.Handler("move", Move),
		guestproto.OpRemove:     s.Handler("remove", Remove),
		guestproto.OpRead:       s.Handler("read", Read),
		guestproto.OpWrite:      s.Handler("write", Write),
		guestproto.OpWatch:      s.Handler("watch", Watch),
		guestproto.OpKeepWatch:  s.Handler("watch", kept.start),
		guestproto.OpTakeEvents: kept.take,
		guestproto.OpEndWatch:   kept.end,
	}
	return func(in *call.Call) error {
		if in.Entry == nil || handlers[in.Entry.Op] == nil {
			return fault.New(fault.AgentUnsupported, "the sandbox's agent has no such call about a file")
		}
		in.Op = in.Entry.Op
		in.Path, in.Destination = fromHome(in.Path), fromHome(in.Destination)
		return handlers[in.Op](in)
	}
}

func fromHome(name string) string {
	if name == "" || name == "~" || path.IsAbs(name) || strings.HasPrefix(name, "~/") {
		return name
	}
	return "~/" + name
}

// rights returns as whom a call of user's is made.
func rights(in *call.Call, user *account.User) *account.User {
	if in.Entry != nil && in.Entry.AsRoot {
		return &account.User{}
	}
	return user
}

// makeDirs makes a directory and its parents, for user.
func makeDirs(in *call.Call, user *account.User, name string) error {
	if rights(in, user) == user {
		return os.MkdirAll(name, 0o755)
	}
	err := os.Mkdir(name, 0o755)
	if errors.Is(err, fs.ErrNotExist) && name != "/" {
		if err = makeDirs(in, user, path.Dir(name)); err == nil {
			err = os.Mkdir(name, 0o755)
		}
	}
	if err == nil {
		return os.Lchown(name, int(user.UID), int(user.GID))
	} else if errors.Is(err, fs.ErrExist) {
		return os.MkdirAll(name, 0o755) // It refuses what is no directory.
	}
	return err
}

func makeNewDir(in *call.Call, user *account.User, name string) error {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return unix.EEXIST
	} else if _, err := os.Lstat(name); err == nil {
		return fault.New(fault.FileError, "%s exists, and is not a directory", name)
	} else if err := makeDirs(in, user, name); err != nil {
		return err
	}
	return Stat(in, user, name)
}

// finishEntry gives a written file to user, with its metadata. Mode is that of the file that it replaces.
func finishEntry(in *call.Call, user *account.User, f *os.File, mode uint32) error {
	if err := setMetadata(int(f.Fd()), in.Entry.Metadata); err != nil {
		return err
	} else if in.Entry.AsRoot {
		if err := f.Chown(int(user.UID), int(user.GID)); err != nil {
			return err
		}
	}
	// Setuid and setgid were for another content, and maybe another owner.
	return unix.Fchmod(int(f.Fd()), mode&0o777)
}

// listing sends a tree's entries: sorted by name, and each directory's right after it. It follows no symlink below the top.
type listing struct {
	in          *call.Call
	names       account.Names
	batch       []guestproto.FileInfo
	size, count int
}

func listEntries(in *call.Call, _ *account.User, name string) error {
	l := &listing{in: in}
	names, err := sortedNames(name)
	if err == nil {
		err = l.add(name, names, cmp.Or(in.Entry.Depth, 1))
	}
	if err == nil {
		in.Reply(guestproto.Reply{Files: l.batch})
	}
	return err
}

func (l *listing) add(dir string, names []string, depth uint32) error {
	if l.count += len(names); l.count > limits.DirectoryEntries {
		return fault.New(fault.LimitExceeded, "the listing has over %d entries", limits.DirectoryEntries).Remedy("List fewer levels, or stream the output of find.")
	}
	for _, name := range names {
		name = path.Join(dir, name)
		file, err := describeEntry(name, &l.names)
		if errors.Is(err, fs.ErrNotExist) || isTemp(name) {
			continue
		} else if err != nil {
			return err
		} else if err := l.send(file); err != nil {
			return err
		} else if file.Type != "directory" || depth == 1 {
			continue
		}
		below, err := sortedNames(name)
		if err == nil {
			err = l.add(name, below, depth-1)
		}
		// A directory that has gone, or can't be read, is listed without its contents.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) && !fault.Is(err, fault.FileDenied) {
			return err
		}
	}
	return nil
}

func (l *listing) send(file guestproto.FileInfo) error {
	l.batch = append(l.batch, file)
	if l.size += file.Footprint(); l.size <= listBatch {
		return nil
	}
	l.in.Reply(guestproto.Reply{Files: l.batch})
	l.batch, l.size = l.batch[:0], 0
	return l.in.Flush()
}
