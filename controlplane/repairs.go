package controlplane

import (
	"context"
	"log/slog"
	"sync"
)

// repairsAtOnce bounds one node's repairs.
const repairsAtOnce = 16

// repairs runs one node's repairs in the background, so that a sandbox that is stuck holds up no other.
type repairs struct {
	log   *slog.Logger
	group *sync.WaitGroup
	slots chan struct{}
	// pending has the ids of the sandboxes that have a repair under way.
	pending sync.Map
}

// start runs repair, unless the sandbox's last one is not over. What fails is found again by the next comparison.
func (r *repairs) start(ctx context.Context, sandboxID string, repair func() error) {
	if _, busy := r.pending.LoadOrStore(sandboxID, nil); busy {
		return
	}
	r.group.Go(func() {
		defer r.pending.Delete(sandboxID)
		select {
		case r.slots <- struct{}{}:
			defer func() { <-r.slots }()
		case <-ctx.Done():
			return
		}
		if err := repair(); err != nil && ctx.Err() == nil {
			r.log.Warn("a repair failed", "sandbox", sandboxID, "error", err)
		}
	})
}
