package files

import (
	"os"
	"path"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
)

// syncChange waits until what op did is on disk. Syncing a name also commits the directories that were made for it.
func syncChange(op guestproto.Op, name, destination string) error {
	switch op {
	case guestproto.OpWrite, guestproto.OpMkdir, guestproto.OpChange:
		return syncOpened(name, (*os.File).Sync)
	case guestproto.OpMove:
		return syncOpened(path.Dir(destination), (*os.File).Sync)
	case guestproto.OpRemove:
		return syncOpened(path.Dir(name), (*os.File).Sync)
	case guestproto.OpWriteTree:
		return syncOpened(name, func(f *os.File) error { return unix.Syncfs(int(f.Fd())) })
	}
	return nil
}

func syncOpened(name string, sync func(*os.File) error) error {
	f, err := open(name, 0)
	if err != nil {
		unix.Sync() // The workload has moved it on, or it can't be opened.
		return nil
	}
	defer f.Close()
	return sync(f)
}
