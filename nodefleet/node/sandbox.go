package node

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/disk"
	"hutch.dev/hutch/nodefleet/egress"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// sandbox is a tenant's box.
type sandbox struct {
	node *Node
	// For status reports, which don't wait for mu.
	known    time.Time
	starting atomic.Bool
	restarts atomic.Int32
	// door is its slot's, once it has one. New rules don't wait for mu either.
	door atomic.Pointer[egress.Door]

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

func startFailed(err error) error {
	if errors.Is(err, disk.ErrFull) {
		return fault.New(fault.NoCapacity, "the node has no room for a disk of this size").
			Because("%v.", err).Remedy("Ask for a smaller disk_mib, or terminate unused sandboxes.")
	}
	if e := fault.From(err); e.Code == fault.TemplateNotLoaded || e.Code == fault.TemplateNotReady || e.Code == fault.ImageInvalid {
		return e
	}
	return fault.New(fault.StartFailed, "the sandbox could not be started").Wrap(err)
}

func (n *Node) find(id string) *sandbox {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.sandboxes[id]
}

func (n *Node) forget(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.sandboxes, id)
}

// register adds s, unless it returns an earlier sandbox of the same id.
func (n *Node) register(s *sandbox) (earlier *sandbox, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if earlier := n.sandboxes[s.claim.SandboxID]; earlier != nil {
		return earlier, nil
	}
	if len(n.sandboxes) >= n.MaxSandboxes {
		return nil, fault.New(fault.NoCapacity, "the node already runs its %d sandboxes", n.MaxSandboxes)
	}
	n.sandboxes[s.claim.SandboxID] = s
	return nil, nil
}

// create starts the sandbox that c describes, or waits for the call that is doing so.
func (n *Node) create(ctx context.Context, c claim, bundle *nodev1.Bundle, onlyFromPool bool) (fromPool bool, err error) {
	s := &sandbox{node: n, claim: c, known: time.Now()}
	s.starting.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()

	for {
		earlier, err := n.register(s)
		if err != nil || earlier != nil && earlier.started() {
			return false, err
		} else if earlier == nil {
			break
		}
	}

	slot := n.pools.take(c.kind())
	if fromPool = slot != nil; fromPool || !onlyFromPool {
		err = s.start(ctx, slot, bundle)
	}
	if s.slot == nil {
		n.forget(c.SandboxID)
	}
	s.starting.Store(false)
	if err != nil {
		return false, startFailed(err)
	}
	return fromPool, nil
}

// start claims slot or, if that is nil, a new one.
func (s *sandbox) start(ctx context.Context, slot *slot, bundle *nodev1.Bundle) error {
	n := s.node
	if slot == nil {
		var err error
		if slot, err = n.pools.startNow(ctx, s.claim.kind()); err != nil {
			return err
		}
	}
	s.bind(slot)
	if bundle == nil { // From a replica that knows no egress.
		bundle = &nodev1.Bundle{}
	}
	if err := errors.Join(slot.door.Set(bundle), n.writeClaim(slot.id, s.claim)); err != nil {
		return errors.Join(err, n.discard(slot))
	}
	s.slot, s.given = slot, &egress.Furnishings{}
	return nil
}

func (s *sandbox) bind(slot *slot) {
	slot.door.Claim(s.claim.SandboxID)
	s.door.Store(slot.door)
}

// started waits for another call's start of s, and reports whether that succeeded.
func (s *sandbox) started() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.slot != nil
}

// dial connects to the agent. If the box has stopped, it is first started again from its files.
func (s *sandbox) dial(ctx context.Context) (net.Conn, error) {
	var dying box.Box
	for {
		b, err := s.running(ctx, dying)
		var conn net.Conn
		if err == nil {
			// Not under mu: a guest that is slow to answer must not hold up its own termination.
			if conn, err = b.Dial(ctx); err != nil {
				err = guestproto.Broken(err)
			}
		}
		// An agent that is dying has closed its socket, and is still alive.
		if dying != nil || b == nil || !errors.Is(err, syscall.ECONNREFUSED) {
			return conn, err
		}
		dying = b
	}
}

// running returns the sandbox's box, once that has its env. It replaces one that has stopped, or is the dying one.
func (s *sandbox) running(ctx context.Context, dying box.Box) (box.Box, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot == nil {
		return nil, notHere(s.claim.SandboxID)
	}
	if b := s.slot.box; b == nil || b == dying || !b.Alive() {
		if err := s.restart(context.WithoutCancel(ctx)); err != nil {
			return nil, startFailed(err)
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
	if err := n.stop(s.slot); err != nil {
		return err
	}
	s.given = &egress.Furnishings{}
	if err := n.boot(ctx, s.slot, t.Spec); err != nil {
		return err
	}
	// Its files must be reached even if they keep its server from starting.
	if err := runStartup(ctx, s.slot.box, t.startup); err != nil {
		n.Log.Info("a restarted sandbox did not get ready", "sandbox", s.claim.SandboxID, "error", fault.From(err).Message)
	}
	s.claim.Restarts = s.restarts.Add(1)
	n.Log.Info("restarted a sandbox from its files", "sandbox", s.claim.SandboxID)
	return n.rewriteClaim(s.slot.id, s.claim)
}

const (
	// askPatience bounds the node's own calls to an agent, which hold up a terminate.
	askPatience = 10 * time.Second
	// syncPatience is how long a virtual machine has to write its cache before it is halted.
	syncPatience = time.Minute
)

func (s *sandbox) destroy() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot == nil {
		return nil
	}
	if err := s.node.discard(s.slot); err != nil {
		return err
	}
	s.slot = nil
	s.node.forget(s.claim.SandboxID)
	s.node.pools.wake() // They may have been short of room.
	return nil
}

func (s *sandbox) halt() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot == nil {
		return nil
	}
	if b := s.slot.box; b != nil && b.Alive() {
		// Only a virtual machine's agent has this call. Elsewhere the cache is the host's.
		err := box.Ask(context.Background(), b, &guestproto.Request{Op: guestproto.OpSync}, syncPatience, nil)
		if err != nil && !fault.Is(err, fault.AgentUnsupported) {
			s.node.Log.Warn("halting a sandbox that may not have written all its files", "sandbox", s.claim.SandboxID, "error", err)
		}
	}
	return s.node.stop(s.slot)
}

func (s *sandbox) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot != nil {
		s.slot.door.Close()
		s.slot.lease.Release()
		if s.slot.box != nil {
			s.slot.box.Release()
		}
	}
	s.slot = nil
}
