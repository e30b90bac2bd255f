package cell

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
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
		"ping_group_range":           fmt.Sprintf("%d %d", uid, uid+UIDsEach-1),
	} {
		if err := os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0o600); err != nil {
			return err
		}
	}
	return nil
}
