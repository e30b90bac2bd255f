package firecracker

import (
	"errors"
	"net"
	"os"

	"github.com/vishvananda/netlink"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/cell"
)

const (
	tapName  = "tap0"
	guestMAC = "06:00:00:00:00:02"
)

var (
	tapMAC       = net.HardwareAddr{6, 0, 0, 0, 0, 1}
	guestNetwork = guestproto.SandboxNetwork
)

// addTap adds the other end of the machine's NIC to the calling thread's network namespace.
func addTap(uid int) error {
	// Forwarding has nowhere to lead. Until the node has laid its trap, it has the guest told so, instead of left to time out.
	if err := errors.Join(cell.WithoutIPv6(), os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o600)); err != nil {
		return err
	}
	tap := &netlink.Tuntap{
		LinkAttrs: netlink.LinkAttrs{Name: tapName}, Mode: netlink.TUNTAP_MODE_TAP,
		Flags: netlink.TUNTAP_NO_PI | netlink.TUNTAP_VNET_HDR, Owner: uint32(uid), Group: uint32(uid),
	}
	if err := netlink.LinkAdd(tap); err != nil {
		return err
	}

	return errors.Join(netlink.LinkSetHardwareAddr(tap, tapMAC), netlink.AddrAdd(tap, cell.OnLink(guestNetwork.Gateway)), netlink.LinkSetUp(tap))
}
