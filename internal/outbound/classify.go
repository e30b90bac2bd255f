package outbound

import (
	"fmt"
	"net/netip"
	"strings"
)

// Class is a kind of address.
type Class string

// The classes. An operator can grant any but Metadata, LinkLocal, Multicast and Unusable.
const (
	Public    Class = "public"
	Private   Class = "private"
	CGNAT     Class = "CGNAT"
	Loopback  Class = "loopback"
	Reserved  Class = "reserved"
	Node      Class = "node"
	Metadata  Class = "metadata"
	LinkLocal Class = "link-local"
	Multicast Class = "multicast"
	// Unusable addresses mean this host, everyone, or an IPv4 address that can't be told.
	Unusable Class = "special"
)

// Grantable reports whether an operator's grant can open addresses of the class.
func (c Class) Grantable() bool {
	return c == Private || c == CGNAT || c == Loopback || c == Reserved || c == Node
}

type block struct {
	netip.Prefix
	class Class
}

func blocksOf(class Class, prefixes string) (all []block) {
	for text := range strings.FieldsSeq(prefixes) {
		all = append(all, block{netip.MustParsePrefix(text), class})
	}
	return all
}

// blocks follow IANA's registries of special-purpose addresses, and the first match counts. The ranges for
// documentation pass for public: no real host has them, which makes them the tests' stand-ins.
var blocks = [][]block{
	// Of most clouds and ECS, then Alibaba's, Azure's, Oracle's, and the IPv6 ones of AWS, Google, Oracle, Linode and Scaleway.
	blocksOf(Metadata, `169.254.169.254/32 169.254.170.2/32 100.100.100.200/32 168.63.129.16/32 192.0.0.192/32
		fd00:ec2::/32 fd20:ce::254/128 fd00:c1::a9fe:a9fe/128 fd00:a9fe:a9fe::1/128 fd00:42::42/128`),
	blocksOf(LinkLocal, "169.254.0.0/16 fe80::/10"),
	blocksOf(Multicast, "224.0.0.0/4 ff00::/8"),
	blocksOf(Loopback, "127.0.0.0/8 ::1/128"),
	// The last two are NAT64 with a local prefix, and Teredo.
	blocksOf(Unusable, "0.0.0.0/8 255.255.255.255/32 ::/128 64:ff9b:1::/48 2001::/32"),
	blocksOf(Private, "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fc00::/7 fec0::/10"),
	blocksOf(CGNAT, "100.64.0.0/10"),
	blocksOf(Reserved, "192.0.0.0/24 192.88.99.0/24 198.18.0.0/15 240.0.0.0/4 2001::/23"),
	blocksOf(Public, "0.0.0.0/0 2000::/3"),
}

var (
	// IPv4-compatible, SIIT and NAT64 addresses end with an IPv4 one.
	carriers  = blocksOf("", "::/96 ::ffff:0:0:0/96 64:ff9b::/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
)

// Unwrap returns the IPv4 address that an IPv6 one stands for, or else the address itself.
func Unwrap(addr netip.Addr) netip.Addr {
	if addr = addr.WithZone("").Unmap(); !addr.Is6() || addr.IsLoopback() || addr.IsUnspecified() {
		return addr
	}
	bytes := addr.As16()
	if sixToFour.Contains(addr) {
		return netip.AddrFrom4([4]byte(bytes[2:]))
	}
	for _, carrier := range carriers {
		if carrier.Contains(addr) {
			return netip.AddrFrom4([4]byte(bytes[12:]))
		}
	}
	return addr
}

// Classify returns the class of an address, however it is wrapped. It knows nothing of nodes.
func Classify(addr netip.Addr) Class {
	addr = Unwrap(addr)
	for _, group := range blocks {
		for _, b := range group {
			if b.Contains(addr) {
				return b.class
			}
		}
	}
	return Unusable
}

// ParseGrant reads an address or a range that an operator wants to open.
func ParseGrant(text string) (netip.Prefix, error) {
	text = strings.TrimSpace(text)
	prefix, err := netip.ParsePrefix(text)
	if addr, notAddr := netip.ParseAddr(text); notAddr == nil {
		prefix, err = netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	switch class := Classify(prefix.Addr()); {
	case err != nil:
		return prefix, fmt.Errorf("%.60q is no range: write it as 10.1.0.0/16", text)
	case prefix != prefix.Masked():
		return prefix, fmt.Errorf("the range %s is written %s", text, prefix.Masked())
	case Unwrap(prefix.Addr()) != prefix.Addr():
		return prefix, fmt.Errorf("%s stands for IPv4 addresses: write it as those", text)
	case class != Public && !class.Grantable():
		return prefix, fmt.Errorf("%s starts with a %s address, which can never be granted", text, class)
	}
	return prefix, nil
}
