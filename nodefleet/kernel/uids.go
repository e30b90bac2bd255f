package kernel

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/safefile"
)

// Each sandbox has 65,536 host uids and gids of its own, from the top of the range that systemd
// leaves to containers.
const (
	uidDir    = runDir + "/uids"
	uidsEach  = 1 << 16
	firstUID  = 0x5000_0000
	uidRanges = 8190
)

// reserveUIDs returns the first of a range of uids, and the lock that reserves it. The agent holds that lock,
// so the range is taken for exactly as long as the sandbox lives, whichever node on this host started it.
func reserveUIDs() (int, *os.File, error) {
	// From a random start, so that a range that has just been freed is seldom the next one used.
	start := rand.IntN(uidRanges) //nolint:gosec // No secret.
	for i := range uidRanges {
		slot := (start + i) % uidRanges
		lock, err := safefile.TryLock(filepath.Join(uidDir, strconv.Itoa(slot)))
		if !errors.Is(err, safefile.ErrLocked) {
			return firstUID + slot*uidsEach, lock, err
		}
	}
	return 0, nil, errors.New("every range of host uids is in use")
}

// actAs gives the calling thread uid as its effective user and group, while it keeps root's capabilities.
//
// The kernel counts a user namespace's inotify instances, signals and message queues against the uid that made it
// too, so were that root, one sandbox could use up the host's. And overlayfs writes as whoever mounted it,
// who must have a place in the sandbox's uid map.
func actAs(uid int) error {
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
