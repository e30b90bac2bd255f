package kernel

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/osthread"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/guest/loopback"
)

// sandbox is a started kernel sandbox. Its agent is PID 1, so ending that ends everything in it.
type sandbox struct{ *cell.Cell }

func (b *sandbox) Dial(ctx context.Context) (conn net.Conn, err error) {
	err = b.AtSocket(func(name string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", name)
		return err
	})
	return conn, err
}

// Socket implements box.Reachable.
func (b *sandbox) Socket(family int) (fd int, err error) {
	namespace, err := b.Network()
	if err != nil {
		return 0, err
	}
	defer namespace.Close()
	err = osthread.Disposable(func() (err error) {
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			fd, err = loopback.Socket(family)
		}
		return err
	})
	return fd, err
}

// DiskUsed implements box.Transparent. The agent's root is the node's own overlay, which no guest can change for another.
func (b *sandbox) DiskUsed() (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(fmt.Sprintf("/proc/%d/root", b.PID()), &stat)
	return int64(stat.Blocks-stat.Bfree) * stat.Bsize, err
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
