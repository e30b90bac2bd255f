package kernel

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/nodefleet/kernel/cgroup"
)

// sandbox is a started kernel sandbox. Its agent is PID 1, so ending that ends everything in it.
type sandbox struct {
	dir   string
	group cgroup.Group

	mu sync.Mutex
	// agent is a pidfd, which unlike a pid can never come to mean another process. Nil if there is none.
	agent *os.File
}

// atSocket calls fn with a name for the agent's socket that is short enough however long dir is.
func atSocket(dir string, fn func(name string) error) error {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return fn(fmt.Sprintf("/proc/self/fd/%d/agent.sock", fd))
}

func (b *sandbox) Dial(ctx context.Context) (conn net.Conn, err error) {
	err = atSocket(b.dir, func(name string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", name)
		return err
	})
	return conn, err
}

func (b *sandbox) Alive() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.agent != nil && !exited(b.agent)
}

func (b *sandbox) Stop() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.agent != nil {
		if err := kill(b.agent); err != nil {
			return err
		}
		b.agent.Close()
		b.agent = nil
	}
	return b.group.Remove()
}

func (b *sandbox) Release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.agent.Close()
	b.agent = nil
}

// pollable wraps a descriptor so that waiting for it holds no thread.
func pollable(fd int) *os.File {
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

// findAgent returns a pidfd of the PID 1 in group, or nil. Membership is checked again once the pidfd is open,
// so a pid that was recycled in between is never taken for the agent.
func findAgent(group cgroup.Group) *os.File {
	for _, pid := range group.Members() {
		fd, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			continue
		}
		pidfd := pollable(fd)
		if isInit(pid) && slices.Contains(group.Members(), pid) && !exited(pidfd) {
			return pidfd
		}
		pidfd.Close()
	}
	return nil
}

// isInit reports whether pid is PID 1 of a namespace below this process's.
func isInit(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for line := range strings.Lines(string(status)) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[0] == "NSpid:" {
			return fields[len(fields)-1] == "1"
		}
	}
	return false
}
