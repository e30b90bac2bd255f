package node

import (
	"cmp"
	"errors"
	"fmt"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cores"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// On a node that pins CPUs, every box has a cpuset from its start. Only one that runs nothing of a tenant's has all cores
// in it: a pool's, which is of a built-in template, or a retired sandbox's that has found no seat.

// takeSeat gives a new sandbox its org's cores. The caller holds mu.
func (s *sandbox) takeSeat(orgID string) (err error) {
	c := &s.claim
	if s.node.Cores == nil {
		return nil
	}
	// An older replica names no org.
	tenant := cmp.Or(orgID, c.SandboxID)
	switch c.seat, err = s.node.Cores.Take(tenant, c.Size.VCPU); {
	case err == nil:
		c.Tenant = tenant
	case c.Retired:
		return nil
	case errors.Is(err, cores.ErrNoneFree):
		return fault.New(fault.NoCapacity, "the node has no free core").
			Because("It gives each org cores of its own, and those that are there need them all.").Remedy("Ask for fewer vCPUs, or try again later.")
	}
	return err
}

// confine is box.Spec's.
func (n *Node) confine(seat *cores.Seat) func(box.Cpuset) error {
	if seat != nil {
		return seat.Confine
	} else if n.Cores != nil {
		return n.Cores.Unseated
	}
	return nil
}

func cpusetOf(b box.Box) box.Cpuset {
	if confined, ok := b.(box.Confined); ok {
		return confined.Cpuset()
	}
	return nil
}

// sitDown confines a pool's box, before it is given anything to run.
func (s *slot) sitDown(seat *cores.Seat) error {
	if seat == nil || s.seat == seat {
		return nil
	}
	set := cpusetOf(s.box)
	if s.seat = seat; set == nil {
		return errors.New("the runtime has given the box no cpuset")
	}
	return seat.Confine(set)
}

// adoptSeat is for a sandbox that an earlier node left.
func (n *Node) adoptSeat(s *slot, c *claim) (err error) {
	set := cpusetOf(s.box)
	unpinned := c.Tenant == "" || s.box != nil && set == nil
	if n.Cores == nil || unpinned && c.Retired {
		return nil
	} else if unpinned {
		return fmt.Errorf("sandbox %s was started without --pin-cpus: start without that, and drain the node first", c.SandboxID)
	}
	c.seat, err = n.Cores.Adopt(c.Tenant, c.Size.VCPU, set)
	s.seat = c.seat
	return err
}

func (n *Node) settleCores() error {
	if n.Cores == nil {
		return nil
	} else if err := n.Cores.Settle(); err != nil {
		return fmt.Errorf("--pin-cpus: %w: start without that, and drain the node first", err)
	}
	return nil
}

func (n *Node) coresLeft() *nodev1.Cores {
	if n.Cores == nil {
		return nil
	}
	stock := n.Cores.Stock()
	left := &nodev1.Cores{All: int32(stock.All), Free: int32(max(0, stock.Free)), Threads: int32(stock.Threads), Held: map[string]int32{}}
	for org, held := range stock.Held {
		left.Held[org] = int32(held)
	}
	return left
}
