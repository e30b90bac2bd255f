package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
)

// MountPoint makes a directory for a volume. New ones get the owner of the one that they are in. On a used disk, what
// is in the way is renamed: the workload has put it there, and must not keep the sandbox from ever starting again.
func (s *Steps) MountPoint(dir string, used bool) {
	if s.Err != nil {
		return
	}
	err := makeOwned(dir, os.Stat, false)
	if err != nil && used {
		err = makeOwned(dir, os.Lstat, true)
	}
	if err != nil {
		s.Err = fmt.Errorf("%s%s: %w", guestproto.BootBadMount, dir, err)
	}
}

func makeOwned(dir string, stat func(string) (fs.FileInfo, error), displace bool) error {
	if dir == "/" {
		return nil
	} else if err := makeOwned(path.Dir(dir), stat, displace); err != nil {
		return err
	}
	if info, err := stat(dir); err == nil && info.IsDir() {
		return nil
	} else if err == nil && displace {
		if err := os.Rename(dir, fmt.Sprint(dir, ".displaced-", time.Now().UnixNano())); err != nil {
			return err
		}
	}
	var parent unix.Stat_t
	if err := errors.Join(unix.Stat(path.Dir(dir), &parent), unix.Mkdir(dir, 0o755)); err != nil {
		return err
	}
	return unix.Chown(dir, int(parent.Uid), int(parent.Gid))
}
