package cell

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/safefile"
)

// Each cell has UIDsEach host uids and gids of its own, from the top of the range that systemd leaves to containers.
const (
	UIDsEach  = 1 << 16
	FirstUID  = 0x5000_0000
	uidRanges = 8190
	uidDir    = runDir + "/uids"
)

// ReserveUIDs returns the first of a range of uids. The range is the cell's for as long as its cgroup exists,
// whichever node on this host started it.
func (c *Cell) ReserveUIDs() (int, error) {
	// From a random start, so that a range that has just been freed is seldom the next one used.
	start := rand.IntN(uidRanges) //nolint:gosec // No secret.
	for i := range uidRanges {
		slot := (start + i) % uidRanges
		if taken, err := reserve(filepath.Join(uidDir, strconv.Itoa(slot)), c.Group["pids"]); taken || err != nil {
			return FirstUID + slot*UIDsEach, err
		}
	}
	return 0, errors.New("every range of host uids is in use")
}

// reserve writes owner, a directory, to a range's file, unless the one that is named there still exists.
// A sandbox that an older Hutch started holds the file's lock instead.
func reserve(path, owner string) (bool, error) {
	lock, err := safefile.TryLock(path)
	if errors.Is(err, safefile.ErrLocked) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer lock.Close()
	last, err := io.ReadAll(lock)
	if err != nil {
		return false, err
	}
	if _, err := os.Stat(string(last)); !errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return true, os.WriteFile(path, []byte(owner), 0o600)
}

// ActAs gives the calling thread uid as its effective user and group, while it keeps root's capabilities.
//
// The kernel counts a user namespace's inotify instances, signals and message queues against the uid that made it
// too, so were that root, one sandbox could use up the host's. And overlayfs writes as whoever mounted it,
// who must have a place in the sandbox's uid map.
func ActAs(uid int) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var caps [2]unix.CapUserData
	if err := unix.Capget(&header, &caps[0]); err != nil {
		return err
	}
	// Raw calls, as the library's would change every thread.
	const unchanged = ^uintptr(0)
	for _, trap := range []uintptr{unix.SYS_SETRESGID, unix.SYS_SETRESUID} {
		if _, _, errno := unix.RawSyscall(trap, unchanged, uintptr(uid), unchanged); errno != 0 {
			return errno
		}
	}
	return unix.Capset(&header, &caps[0])
}
