// Package spawn forks and execs commands.
//
// It stands in for syscall.ForkExec, which can't join v1 cgroups or set limits in the child, and which waits for the
// exec without telling Go's scheduler: a workload that stopped the child just then would stop the whole agent.
package spawn

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// MarkLimit is the resource limit that holds Spec.Mark. Descendants inherit it through fork, exec, setsid
// and sudo, can't raise it, and have no cause to lower it: it only concerns real-time tasks.
// gVisor can't set it, so the agent's start there chooses another.
var MarkLimit = unix.RLIMIT_RTTIME

// IgnoredSignals has a bit for each signal that this process may ignore, with SIGHUP's the lowest.
var IgnoredSignals = ^uint64(1<<(unix.SIGKILL-1) | 1<<(unix.SIGSTOP-1))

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

// Run starts a child that leads its own session, and waits until it has exec'd or died.
// The kernel stores the child's pid before the child runs, so whoever reaps it already knows it.
// If a child was made but could not exec, the error is an *Error.
func Run(spec *Spec, pid *atomic.Int32) error {
	p, err := newPlan(spec, pid)
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var mask unix.Sigset_t
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, &mask); err != nil {
		return err
	}
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &mask, nil) //nolint:errcheck // It has just worked.
	if result := p.fork(); result < 0 {
		return syscall.Errno(-result)
	}
	if p.failure.Errno != 0 {
		return &p.failure
	}
	return nil
}
