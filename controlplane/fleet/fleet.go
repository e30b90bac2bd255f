// Package fleet is one replica's view of the nodes: how to reach each, and where a new sandbox should go.
package fleet

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/pki"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// Tiers are the strengths of isolation, weakest first.
var Tiers = []string{"kernel", "gvisor", "pvm", "hardware-kvm"}

// Fleet holds the nodes.
type Fleet struct {
	identity pki.Identity

	mu    sync.RWMutex
	nodes map[string]*Node
}

// New returns an empty fleet, to which this replica proves itself with identity.
func New(identity pki.Identity) *Fleet { return &Fleet{identity: identity, nodes: map[string]*Node{}} }

// Add returns the named node, which is new unless it is already known at that address.
func (f *Fleet) Add(name, address string) *Node {
	f.mu.Lock()
	defer f.mu.Unlock()
	old := f.nodes[name]
	if old != nil && old.address == address {
		return old
	} else if old != nil {
		old.transport.CloseIdleConnections()
	}
	f.nodes[name] = newNode(name, address, f.identity)
	return f.nodes[name]
}

// Node returns the named node.
func (f *Fleet) Node(name string) (*Node, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if n := f.nodes[name]; n != nil {
		return n, nil
	}
	return nil, fault.New(fault.NodeUnavailable, "this replica doesn't know node %s yet", name)
}

// Close closes the connections that are kept.
func (f *Fleet) Close() {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, n := range f.nodes {
		n.transport.CloseIdleConnections()
	}
}

// Need is what a sandbox asks of its node.
type Need struct {
	MinTier, Template string
	VCPU, MemoryMiB   int32
}

// Placement is a node, as it was when it was chosen.
type Placement struct {
	Node   *Node
	Status *nodev1.GetStatusResponse
}

func (p Placement) spare() int32 { return p.Status.MaxSandboxes - p.Node.load.Load() }

// Place returns the node with the most room among those that meet need, or the first need that none meets.
// Whether it is full is for the node to say: its count here may be stale.
func (f *Fleet) Place(need Need) (Placement, error) {
	var fit []Placement
	f.mu.RLock()
	for _, n := range f.nodes {
		if status := n.status.Load(); status != nil {
			fit = append(fit, Placement{n, status})
		}
	}
	f.mu.RUnlock()
	if len(fit) == 0 {
		return Placement{}, fault.New(fault.NodeUnavailable, "no node is available").Because("None is registered, or none answers.")
	}

	// A node with an unknown tier ranks -1, and so meets no floor.
	fit = slices.DeleteFunc(fit, func(p Placement) bool { return slices.Index(Tiers, p.Status.Tier) < slices.Index(Tiers, need.MinTier) })
	if len(fit) == 0 {
		return Placement{}, fault.New(fault.TierUnavailable, "no node has the tier %s or better", need.MinTier)
	}

	templates := map[string]string{}
	fit = slices.DeleteFunc(fit, func(p Placement) bool {
		maps.Copy(templates, p.Status.Templates)
		return p.Status.Templates[need.Template] == ""
	})
	if len(fit) == 0 {
		return Placement{}, fault.New(fault.TemplateNotFound, "there is no template %q", need.Template).
			Because("The templates are: %s.", strings.Join(slices.Sorted(maps.Keys(templates)), ", "))
	}

	var cpus, memory int32
	fit = slices.DeleteFunc(fit, func(p Placement) bool {
		cpus, memory = max(cpus, p.Status.Cpus), max(memory, p.Status.MemoryMib)
		return p.Status.Cpus < need.VCPU || p.Status.MemoryMib < need.MemoryMiB
	})
	if len(fit) == 0 {
		return Placement{}, fault.New(fault.LimitExceeded, "no node can give vcpu %d and memory_mib %d", need.VCPU, need.MemoryMiB).
			Because("The largest have %d CPUs and %d MiB.", cpus, memory).Remedy("Ask for a smaller sandbox.")
	}
	return slices.MaxFunc(fit, func(a, b Placement) int { return int(a.spare() - b.spare()) }), nil
}
