// Package spawn forks and execs commands.
//
// It stands in for syscall.ForkExec, which can't join v1 cgroups or set limits in the child, and which uses
// vfork: a workload that stopped that child before its exec would stop the agent with it.
package spawn

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// MarkLimit is the resource limit that holds Spec.Mark. Descendants inherit it through fork, exec, setsid
// and sudo, can't raise it, and have no cause to lower it: it only concerns real-time tasks.
const MarkLimit = unix.RLIMIT_RTTIME

// Cgroup is where a child starts. The zero value is the agent's own.
type Cgroup struct {
	// Tasks are the `tasks` files of v1 cgroups.
	Tasks []int
	// Dir is the directory of a v2 cgroup, if above zero.
	Dir int
	// CloneKey gets clone3, which Dir needs, past the seccomp filter.
	CloneKey [2]uint64
}

// Spec says what to run, and how.
type Spec struct {
	Path      string
	Argv, Env []string
	Dir       string
	Stdio     [3]int
	// Terminal makes stdin the controlling terminal.
	Terminal bool
	UID, GID uint32
	Groups   []uint32
	Cgroup   Cgroup
	CPUs     unix.CPUSet
	Mark     uint64
}

// Step is what a child was doing when it failed.
type Step uint32

// The steps.
const (
	StepSetup Step = iota
	StepUser
	StepDir
	StepExec
)

// Error is a child's failure to become the command.
type Error struct {
	Step  Step
	Errno syscall.Errno
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: %v", [...]string{"set up", "set user", "chdir", "exec"}[e.Step], e.Errno)
}

func (e *Error) Unwrap() error { return e.Errno }

// Child is a forked process that leads its own session.
type Child struct {
	PID    int
	status *os.File
}

// Fork starts a child, and returns without waiting for it.
func Fork(spec *Spec) (*Child, error) {
	p, err := newPlan(spec)
	if err != nil {
		return nil, err
	}
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, err
	}
	defer unix.Close(pipe[1])
	p.status = pipe[1]

	runtime.LockOSThread()
	pid, errno := p.fork()
	runtime.UnlockOSThread()
	if errno != 0 {
		unix.Close(pipe[0])
		return nil, errno
	}
	return &Child{PID: int(pid), status: os.NewFile(uintptr(pipe[0]), "status")}, nil
}

// Started waits until the child has exec'd or died, and returns an *Error if it could not exec.
func (c *Child) Started() error {
	defer c.status.Close()
	var report [8]byte
	if _, err := io.ReadFull(c.status, report[:]); err == nil {
		return &Error{Step(binary.NativeEndian.Uint32(report[:])), syscall.Errno(binary.NativeEndian.Uint32(report[4:]))}
	}
	return nil
}
