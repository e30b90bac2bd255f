package spawn

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// plan holds all that the child needs, made before the fork. The child has one thread and no working
// Go runtime: it must not allocate, grow its stack or take a signal.
type plan struct {
	*Spec
	path, dir  *byte
	argv, env  []*byte
	mark, core unix.Rlimit
	clone      cloneArgs
	status     int
	report     [2]uint32
}

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags      uint64
	_          [3]uint64
	exitSignal uint64
	_          [5]uint64
	cgroup     uint64
}

var (
	self          = [...]byte{'0'}
	oomPath       = []byte("/proc/self/oom_score_adj\x00")
	oomFirst      = [...]byte{'1', '0', '0', '0'}
	allSignals    = ^uint64(0)
	noSignals     = uint64(0)
	defaultAction [4]uint64
)

func newPlan(spec *Spec) (p *plan, err error) {
	p = &plan{
		Spec: spec,
		mark: unix.Rlimit{Cur: spec.Mark, Max: spec.Mark},
		// One byte is the kernel's sign not to hand cores to the host's core_pattern program either.
		core:  unix.Rlimit{Cur: 1, Max: 1},
		clone: cloneArgs{flags: unix.CLONE_INTO_CGROUP, exitSignal: uint64(unix.SIGCHLD), cgroup: uint64(spec.Cgroup.Dir)},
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

// fork returns only in the parent.
//
//go:nosplit
//go:norace
func (p *plan) fork() (pid uintptr, errno syscall.Errno) {
	var mask uint64
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK,
		uintptr(unsafe.Pointer(&allSignals)), uintptr(unsafe.Pointer(&mask)), 8, 0, 0)
	if p.Cgroup.Dir > 0 {
		pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE3, uintptr(unsafe.Pointer(&p.clone)), unsafe.Sizeof(p.clone),
			uintptr(p.Cgroup.CloneKey[0]), uintptr(p.Cgroup.CloneKey[1]), 0, 0)
	} else {
		pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	}
	if pid == 0 && errno == 0 {
		p.become()
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&mask)), 0, 8, 0, 0)
	return pid, errno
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
	p.must(StepSetup, unix.SYS_PRLIMIT64, 0, MarkLimit, uintptr(unsafe.Pointer(&p.mark)), 0)
	// These two can fail only where the host allows no cores, or has taken the CPUs away.
	_, _, _ = syscall.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_CORE, uintptr(unsafe.Pointer(&p.core)), 0, 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_SCHED_SETAFFINITY, 0, unsafe.Sizeof(p.CPUs), uintptr(unsafe.Pointer(&p.CPUs)), 0, 0, 0)

	// Wherever memory runs out, commands are killed before any agent.
	oom := p.must(StepSetup, unix.SYS_OPENAT, 0, uintptr(unsafe.Pointer(&oomPath[0])), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	p.must(StepSetup, unix.SYS_WRITE, oom, uintptr(unsafe.Pointer(&oomFirst)), uintptr(len(oomFirst)), 0)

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

	// The agent has handlers for these two alone.
	p.must(StepSetup, unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(&defaultAction)), 0, 8)
	p.must(StepSetup, unix.SYS_RT_SIGACTION, uintptr(unix.SIGURG), uintptr(unsafe.Pointer(&defaultAction)), 0, 8)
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
		p.report = [2]uint32{uint32(step), uint32(errno)}
		_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, uintptr(p.status), uintptr(unsafe.Pointer(&p.report)), 8, 0, 0, 0)
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 127, 0, 0, 0, 0, 0)
	}
	return result
}
