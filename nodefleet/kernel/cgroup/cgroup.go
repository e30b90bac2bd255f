// Package cgroup limits what a sandbox uses of the host, on v2 or on v1 where the host keeps its controllers there.
//
// A kernel sandbox's cgroup holds its agent. Commands run in cgroups below it, whose limits are the sandbox's size;
// what the outer one allows beyond that is the agent's reserve. Another runtime's cgroup holds its whole kernel.
//
// The files are written directly: opencontainers/cgroups joins through cgroup.procs, which costs 7 ms,
// and has no way to hand a cgroup to a process that forks into it.
package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
)

const (
	// AgentMemoryMiB is the agent's reserve: kept output, and requests under way.
	AgentMemoryMiB = 192
	// agentThreads has room for every open call to be blocked in the kernel.
	agentThreads = limits.OpenCalls + 128
	cpuPeriod    = 100_000 // Microseconds.
)

// The bounds of one sandbox's disk traffic.
const (
	BytesPerSecond = 1024 * limits.MiB
	OpsPerSecond   = 20_000
)

// Limits is a sandbox's size.
type Limits struct {
	VCPU, MemoryMiB int32
	// Whole is set for a sandbox that has its own kernel.
	Whole *Whole
}

// Whole is what a sandbox's kernel, and all that it runs, may use.
type Whole struct {
	MemoryMiB int32
	// Tasks counts the host's.
	Tasks int
	// SparePercent of a CPU comes on top of the sandbox's own.
	SparePercent int
}

func (l Limits) whole() Whole {
	if l.Whole != nil {
		return *l.Whole
	}
	return Whole{
		// With room for a full /dev/shm, as what the agent writes there is charged to the agent.
		MemoryMiB: l.MemoryMiB + limits.SharedMemoryMiB(l.MemoryMiB) + AgentMemoryMiB,
		Tasks:     limits.Processes + limits.RescueProcesses + agentThreads,
	}
}

func (l Limits) quota() string {
	return strconv.Itoa((100*int(l.VCPU) + l.whole().SparePercent) * cpuPeriod / 100)
}

func (l Limits) totalPids() string   { return strconv.Itoa(l.whole().Tasks) }
func (l Limits) totalMemory() string { return strconv.Itoa(int(l.whole().MemoryMiB) * limits.MiB) }
func (l Limits) workMemory() string  { return strconv.Itoa(int(l.MemoryMiB) * limits.MiB) }

var (
	workPids   = strconv.Itoa(limits.Processes)
	rescuePids = strconv.Itoa(limits.RescueProcesses)
)

// Handle is a file that the agent needs to place commands and to notice limits.
type Handle struct {
	Role guestproto.Role
	File *os.File
}

// Driver sets cgroups up in one version's way.
type Driver interface {
	// Plan names a sandbox's cgroup without making it, so that it can be journalled first.
	Plan(name string) Group
	// PlanCpuset adds one to a plan. It must be pinned before a process enters.
	PlanCpuset(g Group) error
	// Create makes the cgroup in which the agent starts.
	Create(g Group, l Limits) error
	// Enter arranges for a process forked by this thread, with attr, to start in g.
	// The thread must be disposable. The returned file, if any, is closed after the fork.
	Enter(g Group, attr *syscall.SysProcAttr) (*os.File, error)
	// Split makes the commands' cgroups, for an agent with the given pid and host uid.
	Split(g Group, l Limits, pid, uid int) ([]Handle, error)
	// Throttle limits traffic to a block device.
	Throttle(g Group, device uint64) error
}

// Group is one sandbox's cgroup: its directory in each hierarchy, by controller. On v2 there is one.
type Group map[string]string

// Members returns the pids of the processes in g itself or, on v2, in its agent's leaf.
func (g Group) Members() []int {
	var pids []int
	for _, name := range []string{"cgroup.procs", "agent/cgroup.procs"} {
		data, _ := os.ReadFile(filepath.Join(g["pids"], name))
		for field := range bytes.FieldsSeq(data) {
			if pid, err := strconv.Atoi(string(field)); err == nil && pid > 0 {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// Freeze stops every process in g and below, or lets them run again. It doesn't wait for them.
func (g Group) Freeze(frozen bool) error {
	var e editor
	switch dir, v1 := g["freezer"]; {
	case v1 && frozen:
		// The node's thread that forked is a member until it has exited, and may hold a lock of Go's runtime.
		for deadline := time.Now().Add(10 * time.Second); slices.Contains(g.Members(), os.Getpid()); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				return errors.New("a thread of the node is still in the cgroup")
			}
		}
		e.set(dir, "freezer.state", "FROZEN")
	case v1:
		e.set(dir, "freezer.state", "THAWED")
	case frozen:
		e.set(g["pids"], "cgroup.freeze", "1")
	case len(g) > 0:
		e.set(g["pids"], "cgroup.freeze", "0")
	}
	return e.err
}

// Remove deletes g, waiting for the processes in it to finish dying.
func (g Group) Remove() error {
	deadline := time.Now().Add(30 * time.Second)
	for _, top := range g {
		for _, sub := range []string{"work/main", "work/rescue", "work", "rescue", "agent", "."} {
			dir := filepath.Join(top, sub)
			err := unix.Rmdir(dir)
			for errors.Is(err, unix.EBUSY) && time.Now().Before(deadline) {
				time.Sleep(time.Millisecond)
				err = unix.Rmdir(dir)
			}
			if err != nil && !errors.Is(err, unix.ENOENT) {
				return &fs.PathError{Op: "remove cgroup", Path: dir, Err: err}
			}
		}
	}
	return nil
}

// editor changes cgroup files until the first failure, and keeps that.
type editor struct {
	err     error
	handles []Handle
}

func (e *editor) mkdir(dir string) {
	// Controllers that share a hierarchy share the directory.
	if e.err == nil {
		if e.err = os.Mkdir(dir, 0o755); errors.Is(e.err, fs.ErrExist) {
			e.err = nil
		}
	}
}

func (e *editor) set(dir, name, value string) {
	if e.err != nil {
		return
	}
	path := filepath.Join(dir, name)
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		// Setting a memory limit gives up at any signal, whatever SA_RESTART says, and Go's runtime sends many.
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			_, err = unix.Write(fd, []byte(value))
		}
		unix.Close(fd)
	}
	if err != nil {
		e.err = fmt.Errorf("write %q to %s: %w", value, path, err)
	}
}

// noSwap sets a swap limit. A kernel that doesn't count swap lacks the file, which is safe only without swap.
func (e *editor) noSwap(dir, name, value string) {
	if e.err != nil {
		return
	}
	e.set(dir, name, value)
	var info unix.Sysinfo_t
	if errors.Is(e.err, unix.ENOENT) && unix.Sysinfo(&info) == nil && info.Totalswap == 0 {
		e.err = nil
	}
}

func (e *editor) open(role guestproto.Role, dir, name string, flags int) {
	if e.err != nil {
		return
	}
	path := filepath.Join(dir, name)
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		e.err = &fs.PathError{Op: "open", Path: path, Err: err}
		return
	}
	e.handles = append(e.handles, Handle{role, os.NewFile(uintptr(fd), path)})
}

func deviceName(device uint64) string {
	return fmt.Sprintf("%d:%d", unix.Major(device), unix.Minor(device))
}

func missing(have, want []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(want), func(c string) bool { return slices.Contains(have, c) }), ", ")
}
