package gvisor

import (
	"errors"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/osthread"
	"hutch.dev/hutch/nodefleet/cell"
)

// Both ends of a veth pair stay in the cell's namespace. runsc takes every link there that has an address for
// gVisor's own stack, so the gateway gets its address only afterwards.
const guestLink, gatewayLink = "eth0", "gateway"

// addLink adds the pair to the calling thread's network namespace.
func addLink() error {
	if err := cell.WithoutIPv6(); err != nil {
		return err
	}
	network := guestproto.SandboxNetwork
	// One queue, where the default is one for each of the host's CPUs.
	pair := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: guestLink, NumTxQueues: 1, NumRxQueues: 1, TxQLen: -1}, PeerName: gatewayLink, PeerTxQLen: -1}
	if err := netlink.LinkAdd(pair); err != nil {
		return err
	}
	return errors.Join(netlink.AddrAdd(pair, cell.OnLink(network.Address)), netlink.LinkSetUp(pair),
		netlink.RouteAdd(&netlink.Route{LinkIndex: pair.Index, Gw: network.Gateway[:]}))
}

func (b *sandbox) raiseGateway() error {
	namespace, err := b.Network()
	if err != nil {
		return err
	}
	defer namespace.Close()
	return osthread.Disposable(func() error {
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		gateway, err := netlink.LinkByName(gatewayLink)
		if err != nil {
			return err
		}
		return errors.Join(netlink.AddrAdd(gateway, cell.OnLink(guestproto.SandboxNetwork.Gateway)), netlink.LinkSetUp(gateway))
	})
}
