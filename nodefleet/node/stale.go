package node

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/internal/fault"
)

const (
	// fenceTime is how long a sandbox that has been given up is remembered, for a request to start it that is still on its way.
	fenceTime = time.Hour
	// leasePatience is how long a call waits for a lease. A replica that can make the call is about to grant one.
	leasePatience = 5 * time.Second
)

// fences are the sandboxes that the control plane has given up here, by id.
type fences struct {
	mu   sync.Mutex
	byID map[string]fence
}

// fence makes a copy of an earlier epoch stale.
type fence struct {
	epoch int64
	heard time.Time
}

func (f *fences) raise(epochs map[string]int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byID == nil {
		f.byID = map[string]fence{}
	}
	maps.DeleteFunc(f.byID, func(_ string, old fence) bool { return time.Since(old.heard) > fenceTime })
	for id, epoch := range epochs {
		f.byID[id] = fence{max(epoch, f.byID[id].epoch), time.Now()}
	}
}

func (f *fences) bar(c *claim) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return c.Epoch < f.byID[c.SandboxID].epoch
}

// dropStale cuts stale copies off at once, and destroys them meanwhile. It returns the ids of which it has none.
func (n *Node) dropStale(epochs map[string]int64) (ridOf []string) {
	n.fences.raise(epochs)
	doomed := map[*sandbox]int64{}
	for id, epoch := range epochs {
		s := n.findAny(id)
		if s == nil {
			ridOf = append(ridOf, id)
			continue
		}
		// In this order, as a later epoch that replaces it shows its claim before its door.
		door := s.door.Load()
		if s.shown.Load().Epoch >= epoch {
			ridOf = append(ridOf, id)
			continue
		} else if door != nil {
			door.Ban()
		}
		doomed[s] = epoch - 1
	}
	n.background.Go(func() {
		var group errgroup.Group
		group.SetLimit(32)
		for s, epoch := range doomed {
			group.Go(func() error { return s.destroy(&epoch) })
		}
		if err := group.Wait(); err != nil {
			n.Log.Error("destroy a sandbox that has been given up", "error", err)
		}
	})
	return ridOf
}

// awaitLease comes before a call. Without a lease, the node can't know that the sandbox is still its own.
func (s *sandbox) awaitLease(ctx context.Context) error {
	if !s.node.egress.AwaitLease(ctx, leasePatience) {
		return fault.New(fault.NodeUnavailable, "the sandbox's node has no lease").Because("No replica has renewed it yet.")
	} else if c := s.shown.Load(); s.node.fences.bar(c) {
		return notHere(c.SandboxID)
	}
	return nil
}

// cutCalls leaves commands running.
func (n *Node) cutCalls() {
	for _, s := range n.all() {
		s.calls.cut()
	}
}
