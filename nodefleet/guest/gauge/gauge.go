// Package gauge notices when a sandbox runs out of something, and says what.
package gauge

import (
	"bytes"
	"errors"
	"strconv"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
)

// Gauge reads one sandbox's counters.
type Gauge struct {
	MemoryMiB, DiskMiB int32
	// Open files of the commands' cgroup.
	MemoryEvents, PidsEvents, PidsCurrent int
	// Events stands in for the first two, where the kernel keeps no such counts.
	Events func() (oomKills, refusedForks int64)
}

// Reading is how the sandbox stood at some moment.
type Reading struct {
	oomKills, refusedForks int64
	diskFull, shmFull      bool
}

// Read takes a reading.
func (g *Gauge) Read() Reading {
	now := Reading{diskFull: full("/"), shmFull: full("/dev/shm")}
	if g.Events != nil {
		now.oomKills, now.refusedForks = g.Events()
	} else {
		now.oomKills, now.refusedForks = counter(g.MemoryEvents, "oom_kill "), counter(g.PidsEvents, "max ")
	}
	return now
}

// Processes returns how many the commands have, threads included.
func (g *Gauge) Processes() int64 { return counter(g.PidsCurrent, "") }

// Crowded reports whether a new command would find too few processes left to be of use.
func (g *Gauge) Crowded() bool {
	return g.Processes() > limits.Processes-limits.RescueProcesses
}

// Since names what the sandbox has run out of since before, if anything.
// The kernel counts no refused writes, so a filesystem is blamed if it has become full, or if noSpace says
// that the command failed and complained of that.
func (g *Gauge) Since(before Reading, noSpace bool) *guestproto.Limit {
	now := g.Read()
	switch {
	case now.oomKills > before.oomKills:
		return limit("memory", g.MemoryMiB, g.outOfMemory())
	case now.refusedForks > before.refusedForks:
		return limit("processes", limits.Processes, outOfProcesses())
	case now.shmFull && (!before.shmFull || noSpace && !now.diskFull):
		return limit("shared_memory", limits.SharedMemoryMiB(g.MemoryMiB), g.outOfSharedMemory())
	case now.diskFull && !before.diskFull, noSpace:
		return limit("disk", g.DiskMiB, g.outOfDisk())
	}
	return nil
}

// Explain returns the limit that is behind a system call's error, or nil.
func (g *Gauge) Explain(err error) *fault.Error {
	switch {
	case errors.Is(err, unix.ENOSPC) && !full("/") && full("/dev/shm"):
		return g.outOfSharedMemory()
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return g.outOfDisk()
	case errors.Is(err, unix.ENOMEM):
		return g.outOfMemory()
	case errors.Is(err, unix.EAGAIN):
		return outOfProcesses()
	}
	return nil
}

func (g *Gauge) outOfMemory() *fault.Error {
	return fault.New(fault.OutOfMemory, "the sandbox ran out of memory: its limit is %d MiB", g.MemoryMiB)
}

func (g *Gauge) outOfSharedMemory() *fault.Error {
	return fault.New(fault.OutOfMemory, "the sandbox ran out of shared memory: /dev/shm holds %d MiB", limits.SharedMemoryMiB(g.MemoryMiB)).
		Remedy("Remove files from /dev/shm, or create a sandbox with a larger memory_mib.")
}

func (g *Gauge) outOfDisk() *fault.Error {
	return fault.New(fault.OutOfDisk, "the sandbox ran out of disk space: its limit is %d MiB", g.DiskMiB)
}

func outOfProcesses() *fault.Error {
	return fault.New(fault.OutOfProcesses, "the sandbox ran out of processes: its limit is %d, threads included", limits.Processes)
}

func limit(resource string, value int32, e *fault.Error) *guestproto.Limit {
	return &guestproto.Limit{Resource: resource, Limit: value, Message: e.Message, Remediation: e.Remediation}
}

// full allows for the last blocks, which a filesystem may refuse to a large write.
func full(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && (int64(fs.Bavail)*fs.Bsize < 4*limits.MiB || fs.Files > 0 && fs.Ffree == 0)
}

// counter returns the number on the line that starts with key.
func counter(fd int, key string) int64 {
	var buf [512]byte
	n, _ := unix.Pread(fd, buf[:], 0)
	for line := range bytes.Lines(buf[:max(n, 0)]) {
		if value, ok := bytes.CutPrefix(line, []byte(key)); ok {
			count, _ := strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
			return count
		}
	}
	return 0
}
