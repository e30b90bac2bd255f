package firecracker

import (
	"errors"
	"io/fs"
	"net"
	"os"

	"github.com/vishvananda/netlink"

	"hutch.dev/hutch/internal/guestproto"
)

// Every machine has the same addresses, as each is alone in its network namespace. A snapshot needs that.
const (
	tapName  = "tap0"
	guestMAC = "06:00:00:00:00:02"
)

var (
	tapMAC       = net.HardwareAddr{6, 0, 0, 0, 0, 1}
	guestNetwork = guestproto.Network{Address: [4]byte{169, 254, 0, 22}, Prefix: 30, Gateway: [4]byte{169, 254, 0, 21}}
)

// addTap adds the other end of the machine's NIC to the calling thread's network namespace.
func addTap(uid int) error {
	// Forwarding has nowhere to lead. It only has the guest told so, instead of left to time out.
	for name, value := range map[string]string{"ipv4/ip_forward": "1", "ipv4/icmp_ratelimit": "0", "ipv6/conf/default/disable_ipv6": "1"} {
		if err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0o600); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	tap := &netlink.Tuntap{
		LinkAttrs: netlink.LinkAttrs{Name: tapName}, Mode: netlink.TUNTAP_MODE_TAP,
		Flags: netlink.TUNTAP_NO_PI | netlink.TUNTAP_VNET_HDR, Owner: uint32(uid), Group: uint32(uid),
	}
	if err := netlink.LinkAdd(tap); err != nil {
		return err
	}
	address := &netlink.Addr{IPNet: &net.IPNet{IP: guestNetwork.Gateway[:], Mask: net.CIDRMask(int(guestNetwork.Prefix), 32)}}
	return errors.Join(netlink.LinkSetHardwareAddr(tap, tapMAC), netlink.AddrAdd(tap, address), netlink.LinkSetUp(tap))
}
