// Package fleet is one replica's view of the nodes: how to reach each, and where a new sandbox should go.
package fleet

import (
	"sync"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/tier"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// Tiers are the strengths of isolation, weakest first.
var Tiers = tier.All

// Fleet holds the nodes.
type Fleet struct {
	identity Identity

	mu    sync.RWMutex
	nodes map[string]*Node
}

// New returns an empty fleet, to which this replica proves itself with identity.
func New(identity Identity) *Fleet { return &Fleet{identity: identity, nodes: map[string]*Node{}} }

// Settings are what the operator has said about a node.
type Settings struct {
	Address string
	Labels  map[string]string
	// OrgID is the org that it is dedicated to, if any.
	OrgID string
	Trust
	// Cap is the most sandboxes that it may have, if not zero. One that is Cordoned takes no more.
	Cap      int32
	Cordoned bool
}

// Add is Set for a shared node without labels.
func (f *Fleet) Add(name, address string) *Node { return f.Set(name, Settings{Address: address}) }

// Set returns the named node, which is new unless it is already known at that address, and trusted as far.
func (f *Fleet) Set(name string, settings Settings) *Node {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.nodes[name]
	if n == nil || n.address != settings.Address || settings.outdates(n.trust) {
		n = f.succeed(n, name, settings)
		f.nodes[name] = n
	}
	n.settings = settings
	return n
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
		n.trunks.close()
	}
}

// Describe returns a node's settings, and its status if it is up.
func (f *Fleet) Describe(n *Node) (Settings, *nodev1.GetStatusResponse) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if !n.Up() {
		return n.settings, nil
	}
	return n.settings, n.status.Load()
}
