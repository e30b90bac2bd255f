package controlplane

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"hutch.dev/hutch/internal/keyed"
	"hutch.dev/hutch/internal/limits"
)

// repairsAtOnce bounds one node's repairs.
const repairsAtOnce = 32

// rest follows a repair that has failed.
const rest = 3 * time.Second

// repairs runs one node's repairs in the background, so that a sandbox that is stuck holds up no other.
type repairs struct {
	log   *slog.Logger
	group *sync.WaitGroup
	slots chan struct{}
	// byOrg leaves most slots to others, whatever one org's sandboxes do.
	byOrg keyed.Turns[string]
	// pending has the ids of the sandboxes, or the secrets, that have a repair under way.
	pending sync.Map
	// bytes is about what those take.
	bytes atomic.Int64
}

func (p *Plane) newRepairs(group *sync.WaitGroup, atOnce int) *repairs {
	return &repairs{log: p.config.Log, group: group, slots: make(chan struct{}, atOnce), byOrg: keyed.Turns[string]{Width: max(1, atOnce/4)}}
}

// start runs repair, unless the last one for that id is not over. What fails is found again by the next comparison.
func (r *repairs) start(ctx context.Context, id string, repair func() error) {
	r.startFor(ctx, id, id, repair)
}

// startFor is start for a repair that a tenant can make slow.
func (r *repairs) startFor(ctx context.Context, orgID, id string, repair func() error) {
	r.startSized(ctx, orgID, id, 0, repair)
}

// startSized is startFor for one that holds a message of the node's, which may send any number.
func (r *repairs) startSized(ctx context.Context, orgID, id string, size int, repair func() error) {
	const stack = 16 * limits.KiB
	if r.bytes.Load() >= limits.NodeRepairs {
		return
	} else if _, busy := r.pending.LoadOrStore(id, nil); busy {
		return
	}
	r.bytes.Add(int64(size + stack))
	r.group.Go(func() {
		defer r.bytes.Add(-int64(size + stack))
		defer r.pending.Delete(id)
		if err := countRepair(ctx, r.inTurn(ctx, orgID, repair)); err != nil && ctx.Err() == nil {
			r.log.Warn("a repair failed", "id", clip(id), "error", err)
			select {
			case <-time.After(rest):
			case <-ctx.Done():
			}
		}
	})
}

// busy reports whether any is under way, or waits its turn.
func (r *repairs) busy() bool {
	for range r.pending.Range {
		return true
	}
	return false
}

func (r *repairs) inTurn(ctx context.Context, orgID string, repair func() error) error {
	done, err := r.byOrg.Take(ctx, orgID)
	if err != nil {
		return err
	}
	defer done()
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
		return repair()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// nodeRepairs keeps a node's slow work apart, so that it holds up no timer.
type nodeRepairs struct {
	*repairs
	// uploads are of snapshots, and ends of sandboxes, which may first be committed and pushed.
	uploads, ends *repairs
}
