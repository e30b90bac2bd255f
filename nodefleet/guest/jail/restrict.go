package jail

import (
	"errors"
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// everyThread makes a system call whose effect is its thread's alone on all of them.
func everyThread(trap, a1, a2 uintptr) error {
	if _, _, errno := syscall.AllThreadsSyscall6(trap, a1, a2, 0, 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// restrictFiles applies Landlock to this thread. Writing is allowed beneath the sandbox's root and nowhere else, making devices
// is not, and a process under Landlock can't mount, unmount or remount, so the read-only mounts stay that way.
//
// The raw calls are used because go-landlock's set no_new_privs, which breaks sudo.
func restrictFiles() error {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || abi < 2 {
		return fmt.Errorf("this kernel has no Landlock of ABI 2 or later (%w): boot Linux 5.19 or later with landlock in lsm=", errno)
	}
	allowed := uint64(unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO)
	if abi >= 3 {
		allowed |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	// The first field of struct landlock_ruleset_attr, which may be passed alone.
	handled := allowed | unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ruleset))
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	rule := unix.LandlockPathBeneathAttr{Allowed_access: allowed, Parent_fd: int32(root)}
	_, _, errno = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func restrictCalls(filter []byte) error {
	if len(filter) == 0 {
		return errors.New("the node sent no filter")
	}
	program := unix.SockFprog{Len: uint16(len(filter) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_TSYNC|unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}

const (
	// workloadCaps are what root in a sandbox has, within the sandbox's user namespace.
	// Debian's ping won't start without NET_RAW, nor sudo without AUDIT_WRITE.
	workloadCaps = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
		1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_SETFCAP |
		1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_NET_RAW | 1<<unix.CAP_SYS_CHROOT | 1<<unix.CAP_AUDIT_WRITE

	// agentCaps has one more, to read any command's mark. It also shields the agent: the kernel lets no process
	// inspect, renice or pin one that has a capability that it lacks.
	agentCaps = workloadCaps | 1<<unix.CAP_SYS_RESOURCE
)

// Package-level, so that they stay put while other threads use them.
var (
	capHeader = unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	capData   = [2]unix.CapUserData{{Effective: agentCaps, Permitted: agentCaps}}
)

func dropCapabilities() error {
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

// dropSignalHandlers makes the agent deaf. signal.Ignore would leave some of Go's handlers in place, and a signal
// from sigqueue would still crash it. Nor is SIG_DFL enough: the kernel spares PID 1 such a signal only if the
// thread that it is aimed at doesn't have it blocked, as each thread has while it handles another.
func dropSignalHandlers() error {
	ignore := [4]uint64{1} // A struct sigaction with SIG_IGN.
	for sig := unix.Signal(1); sig <= 64; sig++ {
		switch sig {
		case unix.SIGKILL, unix.SIGSTOP, unix.SIGCHLD, unix.SIGURG:
			continue
		}
		if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&ignore)), 0, 8, 0, 0); errno != 0 {
			return errno
		}
	}
	return nil
}
