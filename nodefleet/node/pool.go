package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/box"
)

const (
	// refillDelay keeps a refill from competing with the first command of the sandbox that caused it.
	refillDelay = 25 * time.Millisecond
	// retryDelay follows a start that failed.
	retryDelay = 5 * time.Second
)

// pool keeps started boxes that no tenant has touched. A box never comes back to it.
type pool struct {
	node   *Node
	ready  chan *slot
	taken  chan struct{}
	cancel context.CancelFunc
	filler sync.WaitGroup
}

func newPool(n *Node) *pool {
	return &pool{node: n, ready: make(chan *slot, n.PoolSize), taken: make(chan struct{}, 1), cancel: func() {}}
}

// open starts one box to show that this host can, and fills the pool from then on.
func (p *pool) open(ctx context.Context) error {
	proof, err := p.warmSlot(ctx, box.Size{VCPU: 1, MemoryMiB: limits.MinMemoryMiB, DiskMiB: limits.MinDiskMiB})
	if err != nil {
		return fmt.Errorf("this host can't run a sandbox: %w", err)
	}
	if err := p.node.discard(proof); err != nil {
		return err
	}
	ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	p.filler.Go(func() { p.fill(ctx) })
	return nil
}

// warmSlot returns a new box that has shown that it can run a command.
func (p *pool) warmSlot(ctx context.Context, size box.Size) (*slot, error) {
	s, err := p.node.newSlot(ctx, p.node.base, size)
	if err != nil {
		return nil, err
	}
	if err := box.Ask(ctx, s.box, &guestproto.Request{Op: guestproto.OpWarmUp}, time.Minute, nil); err != nil {
		return nil, errors.Join(err, p.node.discard(s))
	}
	return s, nil
}

func (p *pool) fill(ctx context.Context) {
	sleep := func(d time.Duration) {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	for ctx.Err() == nil {
		if len(p.ready) == cap(p.ready) {
			select {
			case <-p.taken:
				sleep(refillDelay)
			case <-ctx.Done():
			}
			continue
		}
		s, err := p.warmSlot(ctx, defaultSize)
		if err == nil {
			p.ready <- s
		} else if ctx.Err() == nil {
			p.node.Log.Warn("fill the pool", "error", err)
			sleep(retryDelay)
		}
	}
}

// take returns a box that fits, or nil.
func (p *pool) take(templateDigest string, size box.Size) *slot {
	if templateDigest != p.node.base.Digest || size != defaultSize {
		return nil
	}
	for {
		select {
		case s := <-p.ready:
			select {
			case p.taken <- struct{}{}:
			default:
			}
			if s.box.Alive() {
				return s
			}
			if err := p.node.discard(s); err != nil {
				p.node.Log.Error("discard a dead box", "error", err)
			}
		default:
			return nil
		}
	}
}

func (p *pool) close() error {
	p.cancel()
	p.filler.Wait()
	errs := make([]error, len(p.ready))
	var group sync.WaitGroup
	for i := range errs {
		s := <-p.ready
		group.Go(func() { errs[i] = p.node.discard(s) })
	}
	group.Wait()
	return errors.Join(errs...)
}
