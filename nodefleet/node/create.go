package node

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/nodefleet/disk"
	"hutch.dev/hutch/nodefleet/egress"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

func startFailed(err error) error {
	if errors.Is(err, disk.ErrFull) {
		return fault.New(fault.NoCapacity, "the node has no room for a disk of this size").
			Because("%v.", err).Remedy("Ask for a smaller disk_mib, or terminate unused sandboxes.")
	}
	told := []fault.Code{fault.TemplateNotLoaded, fault.TemplateNotReady, fault.ImageInvalid, fault.SnapshotNotLoaded, fault.MemoryUnavailable, fault.InvalidArgument}
	if e := fault.From(err); slices.Contains(told, e.Code) {
		return e
	}
	return fault.New(fault.StartFailed, "the sandbox could not be started").Wrap(err)
}

// register adds s, unless it returns an earlier sandbox of the same id.
func (n *Node) register(s *sandbox) (earlier *sandbox, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.fences.bar(&s.claim) {
		return nil, fault.New(fault.StartFailed, "sandbox %s has been given up on this node since the request was made", s.claim.SandboxID)
	} else if earlier := n.sandboxes[s.claim.SandboxID]; earlier != nil {
		return earlier, nil
	}
	// A retired one is only passing through, and must not wait for room to have its work saved.
	if len(n.sandboxes) >= n.MaxSandboxes && !s.claim.Retired {
		return nil, fault.New(fault.NoCapacity, "the node already runs its %d sandboxes", n.MaxSandboxes)
	} else if n.usage.Full() && !s.claim.Retired {
		return nil, fault.New(fault.NoCapacity, "the node has no room to record more usage").Because("No replica has taken its records for a long time.")
	}
	n.sandboxes[s.claim.SandboxID] = s
	return nil, nil
}

func (n *Node) newSandbox(c claim) *sandbox {
	s := &sandbox{node: n, claim: c, known: time.Now()}
	s.shown.Store(&c)
	s.idleness.reset()
	return s
}

// create starts the sandbox that c describes, or waits for the call that is doing so.
func (n *Node) create(ctx context.Context, c claim, req *nodev1.CreateSandboxRequest) (*nodev1.CreateSandboxResponse, error) {
	s := n.newSandbox(c)
	s.starting.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		earlier, err := n.register(s)
		if err != nil {
			return nil, err
		} else if earlier == nil {
			break
		} else if res, err := earlier.createAgain(ctx, c, req); res != nil || err != nil {
			return res, err
		}
	}

	var pooled *slot
	if err := s.takeSeat(req.OrgId); err != nil {
		n.forget(c.SandboxID)
		return nil, err
	}
	var err error
	if req.SnapshotId != "" || len(c.Volumes) > 0 {
		err = s.restore(ctx, c, req)
	} else if pooled = n.pools.take(c.kind()); pooled != nil || !req.OnlyFromPool {
		err = s.start(ctx, pooled, req.Bundle)
	}
	if s.slot == nil {
		s.claim.seat.Leave()
		n.forget(c.SandboxID)
	}
	_ = s.obey() // Else when the node is next told.
	s.starting.Store(false)
	if err != nil {
		return nil, startFailed(err)
	}
	return &nodev1.CreateSandboxResponse{FromPool: pooled != nil, WithMemory: s.claim.WithMemory, Note: s.claim.Note}, nil
}

// createAgain is create for a sandbox that the node has. It returns nothing if that has gone meanwhile.
func (s *sandbox) createAgain(ctx context.Context, c claim, req *nodev1.CreateSandboxRequest) (*nodev1.CreateSandboxResponse, error) {
	if c.Epoch > s.shown.Load().Epoch {
		s.calls.gate.Lock()
		defer s.calls.gate.Unlock()
		s.calls.awaitYoung()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	switch {
	case s.slot == nil:
		return nil, nil
	case c.Epoch <= s.claim.Epoch || req.SnapshotId == "":
	case s.claim.Held == req.SnapshotId && req.Memory != nodev1.Memory_MEMORY_NONE && s.slot.box != nil && s.slot.box.Alive():
		err = errors.Join(s.slot.door.Set(cmp.Or(req.Bundle, &nodev1.Bundle{})), s.letGo(ctx, c.Epoch))
	default:
		err = s.restore(ctx, c, req)
	}
	if _ = s.obey(); err != nil {
		return nil, startFailed(err)
	}
	return &nodev1.CreateSandboxResponse{WithMemory: s.claim.WithMemory, Note: s.claim.Note}, nil
}

// start claims slot or, if that is nil, a new one.
func (s *sandbox) start(ctx context.Context, slot *slot, bundle *nodev1.Bundle) error {
	n := s.node
	defer s.account()
	if slot == nil {
		var err error
		if slot, err = n.pools.startNow(ctx, s.claim.kind(), s.count); err != nil {
			return err
		}
	}
	s.claim.Name = slot.id
	s.bind(slot)
	// A replica that knows no egress sends no bundle.
	if err := errors.Join(slot.sitDown(s.claim.seat), slot.door.Set(cmp.Or(bundle, &nodev1.Bundle{})), n.writeClaim(slot.id, s.claim)); err != nil {
		return errors.Join(err, n.discard(slot))
	}
	s.slot, s.given = slot, &egress.Furnishings{}
	s.idleness.reset()
	if bundle.GetIssuer() != nil {
		n.background.Go(func() { s.furnishEarly(slot) })
	}
	return nil
}

func (s *sandbox) bind(slot *slot) {
	slot.door.Claim(s.claim.SandboxID)
	s.door.Store(slot.door)
	s.current.Store(slot)
}

// restore gives the sandbox a slot of its own making, in place of any that it has. If that fails, it keeps the old one.
func (s *sandbox) restore(ctx context.Context, c claim, req *nodev1.CreateSandboxRequest) error {
	n, old := s.node, s.slot
	c.Tenant, c.seat = s.claim.Tenant, s.claim.seat
	defer n.pools.yield()()
	defer s.account()
	slot, r, err := n.restore(ctx, req, c, s.count)
	if err != nil {
		return err
	}
	c = r.claim
	c.Name = cmp.Or(c.Name, slot.id)
	if c.Restarts = max(c.Restarts, s.claim.Restarts); c.Epoch > 0 && !c.WithMemory {
		c.Restarts++
	}
	slot.door.Claim(c.SandboxID)
	if err = slot.door.Set(cmp.Or(req.Bundle, &nodev1.Bundle{})); err == nil && c.Epoch == 0 {
		err = n.writeClaim(slot.id, c)
	} else if err == nil {
		// The pause's snapshot is about to be deleted.
		err = errors.Join(safefile.Sync(n.disks.Path(disk.ImageName(slot.id))), n.rewriteClaim(slot.id, c), safefile.Sync(n.boxDir("")))
	}
	if err != nil {
		return errors.Join(err, n.discard(slot))
	}
	s.calls.cut()
	s.slot, s.claim, s.given = slot, c, &egress.Furnishings{}
	s.shown.Store(&c)
	s.door.Store(slot.door)
	s.current.Store(slot)
	s.account()
	s.idleness.reset()
	if old != nil {
		err = n.discard(old)
	}
	if c.WithMemory {
		// Its agent has an env, which no real one equals.
		s.given = &egress.Furnishings{Trust: r.state.Trust, Env: map[string]string{"": ""}}
		err = errors.Join(err, n.unpark(ctx, slot, nil))
	}
	if err != nil {
		n.Log.ErrorContext(ctx, "finish restoring a sandbox", "sandbox", c.SandboxID, "error", err)
	}
	return nil
}
