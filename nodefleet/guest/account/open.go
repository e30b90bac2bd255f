package account

import (
	"errors"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

var lacksOpenat2 atomic.Bool

// Open opens for reading a path that the workload may have pointed at the agent's own /proc. Resolve is openat2's.
//
// gVisor lacks that call, so there it refuses only what ends in /proc. A link through /proc then leads to the
// sandbox's files or to the agent's descriptors, none of which is a regular file with anything to hide.
func Open(name string, flags int, resolve uint64) (int, error) {
	flags |= unix.O_CLOEXEC
	if !lacksOpenat2.Load() {
		fd, err := unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: uint64(flags), Resolve: resolve})
		if !errors.Is(err, unix.ENOSYS) {
			return fd, err
		}
		lacksOpenat2.Store(true)
	}
	fd, err := unix.Open(name, flags, 0)
	if err != nil {
		return -1, err
	}
	if resolve&unix.RESOLVE_NO_XDEV != 0 && InProc(fd) {
		unix.Close(fd)
		return -1, unix.EXDEV
	}
	return fd, nil
}

// InProc reports whether an open file is in /proc, or can't be placed.
func InProc(fd int) bool {
	var filesystem unix.Statfs_t
	return unix.Fstatfs(fd, &filesystem) != nil || filesystem.Type == unix.PROC_SUPER_MAGIC
}
