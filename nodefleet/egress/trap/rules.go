package trap

import (
	"encoding/binary"
	"errors"
	"net"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// setRules replaces, in the calling thread's namespace:
//
//	table ip hutch { chain catch { type filter hook prerouting priority mangle; policy drop
//		ip daddr { 127.0.0.0/8, GUEST } accept
//		meta l4proto tcp tproxy to 127.0.0.1:TCP accept
//		meta l4proto udp tproxy to 127.0.0.1:UDP accept
//		meta l4proto tcp reject with tcp reset
//		reject with icmp admin-prohibited
func setRules(tcpPort, udpPort int) error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "hutch"})
	chain := conn.AddChain(&nftables.Chain{
		Name: "catch", Table: table, Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityMangle, Policy: new(nftables.ChainPolicyDrop),
	})
	conn.FlushChain(chain)

	accept := &expr.Verdict{Kind: expr.VerdictAccept}
	to := func(start []byte) []expr.Any {
		const destination = 16
		return []expr.Any{
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: destination, Len: uint32(len(start))},
			&expr.Cmp{Register: 1, Data: start}, accept,
		}
	}
	of := func(protocol byte, then ...expr.Any) []expr.Any {
		return append([]expr.Any{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{protocol}}}, then...)
	}
	divert := func(protocol byte, port int) []expr.Any {
		return of(protocol,
			&expr.Immediate{Register: 1, Data: []byte{127, 0, 0, 1}},
			&expr.Immediate{Register: 2, Data: binary.BigEndian.AppendUint16(nil, uint16(port))},
			&expr.TProxy{Family: unix.NFPROTO_IPV4, TableFamily: unix.NFPROTO_IPV4, RegAddr: 1, RegPort: 2}, accept)
	}
	for _, rule := range [][]expr.Any{
		to([]byte{127}), to(Guest.AsSlice()), divert(unix.IPPROTO_TCP, tcpPort), divert(unix.IPPROTO_UDP, udpPort),
		of(unix.IPPROTO_TCP, &expr.Reject{Type: unix.NFT_REJECT_TCP_RST}),
		{&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: icmpProhibited}},
	} {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
	}
	return conn.Flush()
}

// setRoute makes every address local to the calling thread's namespace.
func setRoute() error {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer handle.Close()
	const loopback = 1
	route := &netlink.Route{
		LinkIndex: loopback, Type: unix.RTN_LOCAL, Scope: unix.RT_SCOPE_HOST, Table: unix.RT_TABLE_MAIN,
		Dst: &net.IPNet{IP: make(net.IP, 4), Mask: net.CIDRMask(0, 32)},
	}
	// A sandbox with a network stack of its own is behind a link. Any other uses this namespace's.
	if routes, _ := handle.RouteGet(Guest.AsSlice()); len(routes) == 0 || routes[0].LinkIndex == loopback {
		route.Src = Guest.AsSlice()
		lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopback, Name: "lo"}}
		if err := handle.AddrAdd(lo, &netlink.Addr{IPNet: &net.IPNet{IP: route.Src, Mask: net.CIDRMask(32, 32)}}); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	return handle.RouteReplace(route)
}
