package spawn

import (
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// plan holds all that the child needs, made before the fork. The child borrows this process's memory
// and this goroutine's stack, but has no Go runtime: it must not allocate, grow the stack or take a signal.
type plan struct {
	*Spec
	pid        *atomic.Int32
	path, dir  *byte
	argv, env  []*byte
	mark, core unix.Rlimit
	clone      cloneArgs
	// call is the system call that forks, and its arguments.
	call    [5]uintptr
	failure Error
}

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags      uint64
	_          [2]uint64
	parentTID  uint64
	exitSignal uint64
	_          [5]uint64
	cgroup     uint64
}

var (
	self          = [...]byte{'0'}
	noSignals     = uint64(0)
	defaultAction [4]uint64
)

// newPlan keeps addresses as numbers. Go doesn't move what is on the heap, as the plan and pid are.
//
//go:noinline
func newPlan(spec *Spec, pid *atomic.Int32) (p *plan, err error) {
	p = &plan{
		Spec: spec, pid: pid,
		mark: unix.Rlimit{Cur: spec.Mark, Max: spec.Mark},
		// One byte is the kernel's sign not to hand cores to the host's core_pattern program either.
		core: unix.Rlimit{Cur: 1, Max: 1},
	}
	// Copying the agent's memory instead, as a plain fork does, would add a millisecond to every command.
	const flags = unix.CLONE_VM | unix.CLONE_VFORK | unix.CLONE_PARENT_SETTID
	pidAddress := uintptr(unsafe.Pointer(pid))
	p.call = [5]uintptr{unix.SYS_CLONE, flags | uintptr(unix.SIGCHLD), 0, pidAddress}
	if group := spec.Cgroup; group.Dir > 0 {
		p.clone = cloneArgs{flags: flags | unix.CLONE_INTO_CGROUP, parentTID: uint64(pidAddress), exitSignal: uint64(unix.SIGCHLD), cgroup: uint64(group.Dir)}
		p.call = [5]uintptr{unix.SYS_CLONE3, uintptr(unsafe.Pointer(&p.clone)), unsafe.Sizeof(p.clone), uintptr(group.CloneKey[0]), uintptr(group.CloneKey[1])}
	}
	if p.path, err = syscall.BytePtrFromString(spec.Path); err != nil {
		return nil, err
	}
	if p.dir, err = syscall.BytePtrFromString(spec.Dir); err != nil {
		return nil, err
	}
	if p.argv, err = syscall.SlicePtrFromStrings(spec.Argv); err != nil {
		return nil, err
	}
	p.env, err = syscall.SlicePtrFromStrings(spec.Env)
	return p, err
}

// vfork returns the system call's raw result: a pid, zero in the child, or a negated errno.
func vfork(trap, a1, a2, a3, a4 uintptr) (result int)

// The runtime keeps these two open to other packages.

//go:linkname entersyscall runtime.entersyscall
func entersyscall()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// fork returns only in the parent.
//
//go:nosplit
//go:norace
//go:noinline
func (p *plan) fork() int {
	entersyscall()
	result := vfork(p.call[0], p.call[1], p.call[2], p.call[3], p.call[4])
	if result == 0 {
		p.become()
	}
	exitsyscall()
	return result
}

// become turns the child into the command.
//
//go:nosplit
//go:norace
func (p *plan) become() {
	for _, fd := range p.Cgroup.Tasks {
		p.must(StepSetup, unix.SYS_WRITE, uintptr(fd), uintptr(unsafe.Pointer(&self)), 1, 0)
	}
	p.must(StepSetup, unix.SYS_SETSID, 0, 0, 0, 0)
	p.must(StepSetup, unix.SYS_PRLIMIT64, 0, uintptr(MarkLimit), uintptr(unsafe.Pointer(&p.mark)), 0)
	// These two can fail only where the host allows no cores, or has taken the CPUs away.
	_, _, _ = syscall.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_CORE, uintptr(unsafe.Pointer(&p.core)), 0, 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_SCHED_SETAFFINITY, 0, unsafe.Sizeof(p.CPUs), uintptr(unsafe.Pointer(&p.CPUs)), 0, 0, 0)

	for to := range p.Stdio {
		p.must(StepSetup, unix.SYS_DUP3, uintptr(p.Stdio[to]), uintptr(to), 0, 0)
	}
	if p.Terminal {
		p.must(StepSetup, unix.SYS_IOCTL, 0, unix.TIOCSCTTY, 0, 0)
	}

	p.must(StepUser, unix.SYS_SETGROUPS, uintptr(len(p.Groups)), uintptr(unsafe.Pointer(unsafe.SliceData(p.Groups))), 0, 0)
	p.must(StepUser, unix.SYS_SETGID, uintptr(p.GID), 0, 0, 0)
	p.must(StepUser, unix.SYS_SETUID, uintptr(p.UID), 0, 0, 0)
	p.must(StepDir, unix.SYS_CHDIR, uintptr(unsafe.Pointer(p.dir)), 0, 0, 0)

	// An exec would leave these ignored.
	for sig := uintptr(1); sig <= 64; sig++ {
		if IgnoredSignals&(1<<(sig-1)) != 0 {
			p.must(StepSetup, unix.SYS_RT_SIGACTION, sig, uintptr(unsafe.Pointer(&defaultAction)), 0, 8)
		}
	}
	p.must(StepSetup, unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&noSignals)), 0, 8)
	p.must(StepExec, unix.SYS_EXECVE,
		uintptr(unsafe.Pointer(p.path)), uintptr(unsafe.Pointer(&p.argv[0])), uintptr(unsafe.Pointer(&p.env[0])), 0)
}

// must makes a system call. If that fails, the child reports it and exits.
//
//go:nosplit
//go:norace
func (p *plan) must(step Step, trap, a1, a2, a3, a4 uintptr) uintptr {
	result, _, errno := syscall.RawSyscall6(trap, a1, a2, a3, a4, 0, 0)
	if errno != 0 {
		p.failure = Error{step, errno}
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 127, 0, 0, 0, 0, 0)
	}
	return result
}
