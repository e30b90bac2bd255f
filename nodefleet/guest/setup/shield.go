package setup

import (
	"errors"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/nodefleet/guest/spawn"
)

// everyThread makes a system call whose effect is its thread's alone on all of them.
func everyThread(trap, a1, a2 uintptr) error {
	if _, _, errno := syscall.AllThreadsSyscall6(trap, a1, a2, 0, 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

const (
	// ContainerCaps are what root has in a sandbox that is no virtual machine.
	// Debian's ping won't start without NET_RAW, nor sudo without AUDIT_WRITE.
	ContainerCaps = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
		1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_SETFCAP |
		1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_NET_RAW | 1<<unix.CAP_SYS_CHROOT | 1<<unix.CAP_AUDIT_WRITE

	// MachineCaps are what root has in a virtual machine. With CAP_SYS_RESOURCE, sudo would wipe a command's mark;
	// with CAP_SYS_BOOT, poweroff would leave the machine halted, and not exited.
	MachineCaps = ^uint64(1<<unix.CAP_SYS_RESOURCE | 1<<unix.CAP_SYS_BOOT)
)

// Package-level, so that they stay put while other threads use them.
var (
	capHeader = unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	capData   [2]unix.CapUserData
)

// DropCapabilities leaves commands only workloadCaps. The agent keeps one more, to read any command's mark. That also
// shields it: the kernel lets no process inspect, renice or pin one that has a capability that it lacks.
func DropCapabilities(workloadCaps uint64) error {
	if err := unix.Capget(&capHeader, &capData[0]); err != nil {
		return err
	}
	for i := range capData {
		kept := capData[i].Permitted & uint32((workloadCaps|1<<unix.CAP_SYS_RESOURCE)>>(32*i))
		capData[i] = unix.CapUserData{Effective: kept, Permitted: kept}
	}
	for capability := range uintptr(64) {
		if workloadCaps&(uint64(1)<<capability) != 0 {
			continue
		}
		if err := everyThread(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability); errors.Is(err, unix.EINVAL) {
			break // Past this kernel's last.
		} else if err != nil {
			return err
		}
	}
	if err := everyThread(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&capHeader)), uintptr(unsafe.Pointer(&capData))); err != nil {
		return err
	}
	return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

// DropSignalHandlers makes the agent deaf. signal.Ignore would leave some of Go's handlers in place, and a signal
// from sigqueue would still crash it. Nor is SIG_DFL enough: the kernel spares PID 1 such a signal only if the
// thread that it is aimed at doesn't have it blocked, as each thread has while it handles another.
func DropSignalHandlers() error {
	return ignoreSignals(^signalSet(unix.SIGKILL, unix.SIGSTOP, unix.SIGCHLD, unix.SIGURG))
}

// DropFatalSignalHandlers ignores only the signals that would end or stop a Go program. It is for gVisor, where each
// ignored signal makes every command's start dearer. Go's handlers discard the others, and an exec resets those.
func DropFatalSignalHandlers() error {
	return ignoreSignals(signalSet(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGILL, unix.SIGTRAP, unix.SIGABRT, unix.SIGBUS, unix.SIGFPE,
		unix.SIGSEGV, unix.SIGTERM, unix.SIGSTKFLT, unix.SIGSYS, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, 32, 34))
}

func signalSet(signals ...unix.Signal) (set uint64) {
	for _, sig := range signals {
		set |= 1 << (sig - 1)
	}
	return set
}

func ignoreSignals(set uint64) error {
	ignore := [4]uint64{1} // A struct sigaction with SIG_IGN.
	for sig := uintptr(1); sig <= 64; sig++ {
		if set&(1<<(sig-1)) == 0 {
			continue
		}
		if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, sig, uintptr(unsafe.Pointer(&ignore)), 0, 8, 0, 0); errno != 0 {
			return errno
		}
	}
	spawn.IgnoredSignals = set
	return nil
}

// GuardLimits keeps root from lowering the agent's resource limits where no seccomp filter does.
// prlimit refuses a target whose real and saved groups differ.
func GuardLimits() error {
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_SETRESGID, 0, 0, 1); errno != 0 {
		return errno
	}
	return nil
}

// RestrictCalls puts every thread under a seccomp filter, in the kernel's layout.
func RestrictCalls(filter []byte) error {
	if len(filter) == 0 {
		return errors.New("the node sent no filter")
	}
	program := unix.SockFprog{Len: uint16(len(filter) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
	stuck, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	} else if stuck != 0 {
		return errors.New("a thread could not take the filter")
	}
	return nil
}
