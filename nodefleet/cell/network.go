package cell

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
)

// EnterNetwork moves the calling thread to a new network namespace that has loopback alone.
// It belongs to the host's user namespace, so root in the sandbox can change nothing in it.
func EnterNetwork(uid int) error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request); err != nil {
		return err
	}
	// Without capabilities here, a kernel sandbox needs these to serve port 80 and to ping.
	for name, value := range map[string]string{
		"ip_unprivileged_port_start": "0",
		"icmp_ratelimit":             "0", // Each refusal is told, and not left to time out.
		"ping_group_range":           fmt.Sprintf("%d %d", uid, uid+UIDsEach-1),
	} {
		if err := os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// WithoutIPv6 keeps it off the links that the calling thread's network namespace gets from now on.
func WithoutIPv6() error {
	if err := os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0o600); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// OnLink returns an address of the link between a sandbox and its namespace.
func OnLink(address [4]byte) *netlink.Addr {
	return &netlink.Addr{IPNet: &net.IPNet{IP: address[:], Mask: net.CIDRMask(int(guestproto.SandboxNetwork.Prefix), 32)}}
}

// Network opens the cell's network namespace.
func (c *Cell) Network() (*os.File, error) {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", c.PID()))
	if err == nil && !c.Alive() {
		namespace.Close()
		return nil, fs.ErrNotExist // Its pid may be another's.
	}
	return namespace, err
}
