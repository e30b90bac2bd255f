package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/disk"
)

const (
	// A refill waits, so as not to compete with the first command of the sandbox that caused it. Where starts are slow, so
	// is that command: a pool that has boxes to spare waits for as long as its last start took, within these bounds.
	refillDelay, longestRefillDelay = 25 * time.Millisecond, 250 * time.Millisecond
	// retryDelay follows a start that failed. Demand that has passed is noticed as often.
	retryDelay = 5 * time.Second
	// yieldTime is the longest that pools wait for one caller's box.
	yieldTime = 2 * time.Second
	// maxFilling pools fill at once, a box each. One whose template is slow to get ready holds up no other.
	maxFilling = 4
	maxPools   = 1024
)

// pools keep started boxes that no tenant has touched, frozen. A box never comes back to one.
type pools struct {
	node    *Node
	changed chan struct{}
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu     sync.Mutex
	byKind map[kindKey]*pool
	// rooms are by scope.
	rooms map[string]*room
	// cold counts the boxes that are starting for a caller, who goes first.
	cold, filling int
}

type pool struct {
	kind
	demand
	ready   []*slot
	filling bool
	// It isn't filled until resting, after a start that failed, or until yielding.
	resting, yielding time.Time
	lastStart         time.Duration
}

func newPools(n *Node) *pools {
	return &pools{node: n, byKind: map[kindKey]*pool{}, rooms: map[string]*room{}, changed: make(chan struct{}, 1), cancel: func() {}}
}

// open starts one box to show that this host can, and fills the pools from then on.
func (p *pools) open(ctx context.Context) error {
	base := kind{kindKey: kindKey{digest: p.node.base.Digest, size: box.Size{VCPU: 1, MemoryMiB: limits.MinMemoryMiB, DiskMiB: limits.MinDiskMiB}}}
	proof, err := p.prepare(ctx, base)
	if err != nil {
		return fmt.Errorf("this host can't run a sandbox: %w", err)
	}
	if err := p.node.discard(proof); err != nil {
		return err
	}
	base.size = defaultSize
	p.byKind[base.kindKey] = &pool{kind: base, demand: demand{floor: p.node.PoolSize}}
	ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	p.workers.Go(func() { p.run(ctx) })
	return nil
}

// prepare returns a new box, frozen. One of a built-in template has shown that it can run a command.
func (p *pools) prepare(ctx context.Context, of kind) (*slot, error) {
	s, err := p.node.newSlot(ctx, of, false, nil)
	if err != nil {
		return nil, err
	}
	if of.image == nil {
		err = box.Ask(ctx, s.box, &guestproto.Request{Op: guestproto.OpWarmUp}, time.Minute, nil)
	}
	if err == nil {
		err = s.box.Freeze(true)
	}
	if err != nil {
		return nil, errors.Join(err, p.node.discard(s))
	}
	return s, nil
}

func (p *pools) wake() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *pools) run(ctx context.Context) {
	for {
		short, excess := p.balance()
		for _, pool := range short {
			p.workers.Go(func() { p.fill(ctx, pool) })
		}
		p.discard(excess)
		select {
		case <-p.changed:
		case <-time.After(retryDelay):
		case <-ctx.Done():
			return
		}
	}
}

// balance returns the pools that are to start a box now, and the boxes that are over their pools' shares.
func (p *pools) balance() (short []*pool, excess []*slot) {
	n := p.node
	n.mu.Lock()
	room := n.MaxSandboxes - len(n.sandboxes)
	n.mu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	all, now := slices.Collect(maps.Values(p.byKind)), time.Now()
	demands := make([]*demand, len(all))
	for i, pool := range all {
		demands[i] = &pool.demand
	}
	p.allotRooms(all)
	for i, target := range share(demands, now, min(max(n.PoolBudget, n.PoolSize), room), hostMemoryMiB()/4) {
		switch pool := all[i]; {
		case len(pool.ready) > target:
			excess, pool.ready = append(excess, pool.ready[target:]...), slices.Clone(pool.ready[:target])
		case pool.filling:
		case len(pool.ready) < target && p.cold == 0 && (p.filling < maxFilling || pool.floor > 0) && now.After(pool.resting) && now.After(pool.yielding):
			pool.filling = true
			p.filling++
			short = append(short, pool)
		case len(pool.ready) == 0 && len(pool.creates) == 0 && pool.floor == 0:
			delete(p.byKind, pool.kindKey)
		}
	}
	return short, excess
}

func (p *pools) fill(ctx context.Context, pool *pool) {
	began := time.Now()
	s, err := p.prepare(ctx, pool.kind)
	if err != nil && ctx.Err() == nil {
		p.node.Log.WarnContext(ctx, "fill a pool", "template", pool.digest, "error", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		pool.ready, pool.lastStart = append(pool.ready, s), time.Since(began)
	} else {
		pool.creates, pool.resting = nil, time.Now().Add(retryDelay)
	}
	pool.filling = false
	p.filling--
	p.wake()
}

// note counts a create as demand. The caller holds mu.
func (p *pools) note(of kind) {
	own := p.byKind[of.kindKey]
	if own == nil {
		// A tenant's template may run its code as it starts, on cores that its org might not have.
		if len(p.byKind) >= maxPools || of.image != nil && (of.image.Build || p.node.Cores != nil) {
			return
		}
		of.seat = nil
		own = &pool{kind: of, demand: demand{owner: of.scope}}
		// Only a box that runs something before it is claimed can take its memory meanwhile.
		if i := of.image; i == nil && of.digest != p.node.base.Digest || i != nil && (!i.Startup.Command.IsZero() || !i.Startup.Ready.IsZero()) {
			own.memoryMiB = of.size.MemoryMiB
		}
		p.byKind[of.kindKey] = own
	}
	own.note(time.Now())
	p.noteRoom(of)
	delay := refillDelay
	if own.yielding = (time.Time{}); len(own.ready) >= 2 {
		delay = min(max(delay, own.lastStart), longestRefillDelay)
		own.yielding = time.Now().Add(delay)
	}
	time.AfterFunc(delay, p.wake)
}

// take returns a running box of that kind, or nil.
func (p *pools) take(of kind) *slot {
	for {
		p.mu.Lock()
		pool := p.byKind[of.kindKey]
		if pool == nil || len(pool.ready) == 0 {
			p.mu.Unlock()
			return nil
		}
		s := pool.ready[0]
		pool.ready = pool.ready[1:]
		p.note(of)
		p.mu.Unlock()
		if s.box.Freeze(false) == nil && s.box.Alive() {
			return s
		}
		p.discard([]*slot{s})
	}
}

// yield has the pools wait for a caller's start, until done is called.
func (p *pools) yield() (done func()) {
	p.mu.Lock()
	p.cold++
	p.mu.Unlock()
	yielded := sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.cold--
		time.AfterFunc(refillDelay, p.wake)
	})
	// Not for the whole of a start that is slow, or that waits for its ready check.
	timer := time.AfterFunc(yieldTime, yielded)
	return func() {
		timer.Stop()
		yielded()
	}
}

// startNow starts a box for a caller who found no pooled one. The pools wait for it, and give up their room.
func (p *pools) startNow(ctx context.Context, of kind, booted func(*slot)) (s *slot, err error) {
	p.mu.Lock()
	known := p.byKind[of.kindKey]
	rare := of.image != nil && (known == nil || len(known.creates) == 0)
	p.mu.Unlock()
	defer p.yield()()

	s, err = p.node.newSlot(ctx, of, rare, booted)
	if errors.Is(err, disk.ErrFull) && p.drain(func(k kind) bool { return k.image != nil }) {
		s, err = p.node.newSlot(ctx, of, rare, booted)
	}
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.note(of)
	}
	return s, err
}

// drain empties some pools and forgets their demand. It reports whether they had a box.
func (p *pools) drain(which func(kind) bool) bool {
	var slots []*slot
	p.mu.Lock()
	for _, pool := range p.byKind {
		if which(pool.kind) {
			slots, pool.ready, pool.creates = append(slots, pool.ready...), nil, nil
		}
	}
	p.mu.Unlock()
	p.discard(slots)
	return len(slots) > 0
}

func (p *pools) discard(slots []*slot) {
	if err := p.node.discardAll(slots); err != nil {
		p.node.Log.Error("discard a pooled box", "error", err)
	}
}

func (p *pools) close() error {
	p.cancel()
	p.workers.Wait()
	p.mu.Lock()
	var slots []*slot
	for _, pool := range p.byKind {
		slots, pool.ready = append(slots, pool.ready...), nil
	}
	p.mu.Unlock()
	return p.node.discardAll(slots)
}
