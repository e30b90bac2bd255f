package outbound

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"
)

// Forbidden is the error of an address that a tenant may not reach.
type Forbidden struct {
	Addr  netip.Addr
	Class Class
}

// Error leaves the address out: a tenant has no business learning what internal names resolve to.
func (f *Forbidden) Error() string { return fmt.Sprintf("it is a %s address", f.Class) }

// SetFleet gives the addresses of the installation's nodes.
func (n *Network) SetFleet(addresses []netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.fleet = addresses
}

// isNode also says yes if it can't tell.
func (n *Network) isNode(addr netip.Addr) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.ownRead) > time.Second {
		own, err := net.InterfaceAddrs()
		if err != nil {
			return true
		}
		n.own, n.ownRead = nil, time.Now()
		for _, address := range own {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				n.own = append(n.own, Unwrap(prefix.Addr()))
			}
		}
	}
	return slices.Contains(n.own, addr) || slices.Contains(n.fleet, addr)
}

// Check returns a *Forbidden unless a tenant with these grants may reach addr.
func (n *Network) Check(addr netip.Addr, grants []netip.Prefix) error {
	addr = Unwrap(addr)
	class := Classify(addr)
	if (class == Public || class.Grantable() && class != Loopback) && n.isNode(addr) {
		class = Node
	}
	// Like a node's own address, loopback is not opened by a range that was meant for something else.
	exact := (class == Node || class == Loopback) && !n.config.GrantsCoverNodes
	granted := slices.ContainsFunc(grants, func(grant netip.Prefix) bool { return grant.Contains(addr) && (!exact || grant.IsSingleIP()) })
	if class == Public || class.Grantable() && granted {
		return nil
	}
	return &Forbidden{addr, class}
}
