package node

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/egress"
)

// sandbox is a tenant's box.
type sandbox struct {
	node *Node
	// For status reports, which don't wait for mu.
	known    time.Time
	starting atomic.Bool
	// shown is its claim.
	shown    atomic.Pointer[claim]
	idleness idleness
	meter    meter
	tally    tally
	calls    calls
	tunnels  atomic.Int64
	// door is its slot's, once it has one. New rules don't wait for mu either.
	door atomic.Pointer[egress.Door]
	// Nor does a suspension, for which current is its slot. unsettled means that it may still show signs of one.
	current              atomic.Pointer[slot]
	suspended, unsettled atomic.Bool
	obeying              sync.Mutex

	// mu is held for the whole of a start, a restart or a stop.
	mu    sync.Mutex
	claim claim
	// slot is nil before the start and after the end.
	slot *slot
	// given is what the running agent is known to have, or nil if that isn't known.
	given *egress.Furnishings
	// awaited means that a call has waited for the first bundle.
	awaited bool
}

func notHere(id string) error {
	return fault.New(fault.SandboxUnreachable, "sandbox %s is not on its node", id)
}

// find returns nil for a copy that is stale.
func (n *Node) find(id string) *sandbox {
	if s := n.findAny(id); s != nil && !n.fences.bar(s.shown.Load()) {
		return s
	}
	return nil
}

func (n *Node) findAny(id string) *sandbox {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.sandboxes[id]
}

func (n *Node) forget(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.sandboxes, id)
}

// dial opens a call to the agent, which the caller must end. If the box has stopped, it is first started again from its files.
func (s *sandbox) dial(ctx context.Context) (*call, error) {
	return s.open(ctx, func(b box.Box) (*call, error) { return s.calls.connect(ctx, b, &call{}) })
}

func (s *sandbox) open(ctx context.Context, connect func(box.Box) (*call, error)) (*call, error) {
	if err := s.awaitLease(ctx); err != nil {
		return nil, err
	} else if s.suspended.Load() {
		return nil, suspended(s.shown.Load().SandboxID)
	}
	s.calls.gate.RLock()
	defer s.calls.gate.RUnlock()
	var dying box.Box
	for {
		b, err := s.running(ctx, dying)
		var c *call
		if err == nil {
			// Not under mu: a guest that is slow to answer must not hold up its own termination.
			if c, err = connect(b); err != nil {
				err = guestproto.Broken(err)
			}
		}
		// An agent that is dying has closed its socket, and is still alive.
		if dying != nil || b == nil || !errors.Is(err, syscall.ECONNREFUSED) {
			return c, err
		}
		dying = b
	}
}

// peek is dial for an onlooker, who finds the box as it is.
func (s *sandbox) peek(ctx context.Context) (*call, error) {
	if err := s.awaitLease(ctx); err != nil {
		return nil, err
	} else if s.suspended.Load() {
		return nil, suspended(s.shown.Load().SandboxID)
	}
	s.calls.gate.RLock()
	defer s.calls.gate.RUnlock()
	s.mu.Lock()
	var b box.Box
	if s.slot != nil && !s.slot.parked && s.claim.Held == "" {
		b = s.slot.box
	}
	s.mu.Unlock()
	if b == nil || !b.Alive() {
		return nil, fault.New(fault.SandboxPaused, "sandbox %s is standing still", s.shown.Load().SandboxID)
	}
	c, err := s.calls.connect(ctx, b, &call{peeks: true})
	if err != nil {
		return nil, guestproto.Broken(err)
	}
	return c, nil
}

// running returns the sandbox's box, once that has its env. It replaces one that has stopped, or is the dying one.
func (s *sandbox) running(ctx context.Context, dying box.Box) (box.Box, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot == nil {
		return nil, notHere(s.claim.SandboxID)
	} else if s.claim.Held != "" {
		return nil, paused(s.claim.SandboxID)
	} else if s.suspended.Load() {
		return nil, suspended(s.claim.SandboxID)
	}
	if b := s.slot.box; b == nil || b == dying || !b.Alive() {
		if err := s.restart(context.WithoutCancel(ctx)); err != nil {
			return nil, startFailed(err)
		}
	} else if s.slot.parked {
		if err := s.node.thaw(context.WithoutCancel(ctx), s.slot, nil); err != nil {
			return nil, guestproto.Broken(err)
		}
	}
	return s.slot.box, s.furnish(ctx)
}

func (s *sandbox) restart(ctx context.Context) error {
	n := s.node
	t, err := n.source(ctx, s.claim.kind(), s.slot.lease)
	if err != nil {
		return err
	}
	s.account()
	if err := n.stop(s.slot); err != nil {
		return err
	}
	s.given = &egress.Furnishings{}
	if err := n.boot(ctx, s.slot, t.Spec); err != nil {
		return err
	}
	if s.account(); !s.claim.Retired {
		n.rerunStartup(ctx, s.slot, t, s.claim.SandboxID)
	}
	n.Log.InfoContext(ctx, "restarted a sandbox from its files", "sandbox", s.claim.SandboxID)
	c := s.claim
	c.Restarts++
	return s.setClaim(c)
}

// rerunStartup never fails: a sandbox's files must be reached even if they keep its server from starting.
func (n *Node) rerunStartup(ctx context.Context, s *slot, t source, sandboxID string) {
	if err := runStartup(ctx, s.box, t.startup); err != nil {
		n.Log.InfoContext(ctx, "a sandbox that started from its files did not get ready", "sandbox", sandboxID, "error", fault.From(err).Message)
	}
}

const (
	// askPatience bounds the node's own calls to an agent, which hold up a terminate.
	askPatience = 10 * time.Second
	// syncPatience is how long a virtual machine has to write its cache before it is halted.
	syncPatience = time.Minute
)

// destroy leaves a sandbox that is past epoch, unless that is nil.
func (s *sandbox) destroy(epoch *int64) error {
	if epoch == nil {
		s.calls.cut() // At once, though a snapshot may hold mu.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot == nil || epoch != nil && s.claim.Epoch > *epoch {
		return nil
	}
	s.calls.cut()
	s.account()
	if err := s.node.discard(s.slot); err != nil {
		return err
	}
	s.slot = nil
	s.account()
	s.claim.seat.Leave()
	s.node.forget(s.claim.SandboxID)
	s.node.pools.wake() // They may have been short of room.
	return nil
}

func (s *sandbox) halt() error {
	s.calls.cut()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot == nil {
		return nil
	}
	if b := s.slot.box; b != nil && b.Alive() && s.claim.Held == "" {
		defer s.slot.brake.ease()()
		// A kernel sandbox's agent doesn't have this call, as its cache is the host's.
		err := box.Ask(context.Background(), b, &guestproto.Request{Op: guestproto.OpSync}, syncPatience, nil)
		if err != nil && !fault.Is(err, fault.AgentUnsupported) {
			s.node.Log.Warn("halting a sandbox that may not have written all its files", "sandbox", s.claim.SandboxID, "error", err)
		}
	}
	s.account()
	defer s.account()
	return s.node.stop(s.slot)
}

func (s *sandbox) release() {
	s.calls.cut()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally.leave(s.node.usage, s.claim.SandboxID)
	if s.slot != nil {
		s.slot.door.Close()
		s.slot.lease.Release()
		if s.slot.box != nil {
			s.slot.box.Release()
		}
	}
	s.slot = nil
}
