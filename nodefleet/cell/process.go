package cell

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/nodefleet/kernel/cgroup"
)

// Pollable wraps a descriptor so that waiting for it holds no thread.
func Pollable(fd int) *os.File {
	_ = unix.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), "sandbox")
}

func exited(pidfd *os.File) (yes bool) {
	raw, _ := pidfd.SyscallConn()
	_ = raw.Control(func(fd uintptr) { yes = readable(fd) })
	return yes
}

func readable(fd uintptr) bool {
	for {
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// kill ends a process, waits for that, and reaps it if it is this one's child.
func kill(pidfd *os.File) error {
	raw, _ := pidfd.SyscallConn()
	_ = pidfd.SetReadDeadline(time.Now().Add(time.Minute))
	err := raw.Read(func(fd uintptr) bool {
		_ = unix.PidfdSendSignal(int(fd), unix.SIGKILL, nil, 0)
		if !readable(fd) {
			return false
		}
		_ = unix.Waitid(unix.P_PIDFD, int(fd), new(unix.Siginfo), unix.WEXITED|unix.WNOHANG, nil)
		return true
	})
	if err != nil {
		return fmt.Errorf("wait for the sandbox's processes to end: %w", err)
	}
	return nil
}

// killAll goes round until it finds nobody, as a member may be forking.
func killAll(group cgroup.Group) error {
	for found := true; found; {
		found = false
		for _, pidfd := range members(group, func(int) bool { return true }) {
			found = true
			if err := errors.Join(kill(pidfd), pidfd.Close()); err != nil {
				return err
			}
		}
	}
	return nil
}

// members yields a pidfd, for the caller to close, of each living process in group that is wanted.
// Membership is checked again once the pidfd is open, so a pid that was recycled in between is never taken.
func members(group cgroup.Group, wanted func(pid int) bool) iter.Seq2[int, *os.File] {
	return func(yield func(int, *os.File) bool) {
		for _, pid := range group.Members() {
			// On v1 the node is a member too, until the thread that forked has exited.
			if pid == os.Getpid() {
				continue
			}
			fd, err := unix.PidfdOpen(pid, 0)
			if err != nil {
				continue
			}
			if pidfd := Pollable(fd); !wanted(pid) || !slices.Contains(group.Members(), pid) || exited(pidfd) {
				pidfd.Close()
			} else if !yield(pid, pidfd) {
				return
			}
		}
	}
}
