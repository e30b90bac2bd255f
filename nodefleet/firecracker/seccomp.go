package firecracker

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// shortestFilter is in instructions. A debug build's filter has a few, which allow everything.
const shortestFilter = 30

// checkFiltered returns an error unless every thread of the VMM is under seccomp. KVM's own workers, which show
// among them, run no code of the VMM's. The filters themselves are read only once, as that stops each thread.
func (r *Runtime) checkFiltered(pid int) error {
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	if err != nil {
		return errors.New("the VMM has exited")
	}
	for _, thread := range threads {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/status", pid, thread.Name()))
		if err != nil {
			return err
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(string(status), "Name:\t"), "\n")
		switch tid, _ := strconv.Atoi(thread.Name()); {
		case strings.HasPrefix(name, "kvm-"):
		case !strings.Contains(string(status), "\nSeccomp:\t2\n"):
			return fmt.Errorf("the VMM's thread %q has no seccomp filter", name)
		case !r.filtersRead.Load():
			if length, err := filterLength(tid); err != nil {
				return fmt.Errorf("read the seccomp filter of the VMM's thread %q: %w (the node must be allowed to ptrace, and not be under seccomp)", name, err)
			} else if length < r.shortestFilter {
				return fmt.Errorf("the VMM's thread %q has a seccomp filter of only %d instructions, as a debug build does: install a release build", name, length)
			}
		}
	}
	r.filtersRead.Store(true)
	return nil
}

func filterLength(tid int) (_ int, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.PtraceSeize(tid); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, unix.PtraceDetach(tid)) }()
	if err := unix.PtraceInterrupt(tid); err != nil {
		return 0, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(tid, nil, unix.WALL, nil)
	}
	if err != nil {
		return 0, err
	}
	length, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SECCOMP_GET_FILTER, uintptr(tid), 0, 0, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(length), nil
}
