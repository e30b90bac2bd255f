package controlplane

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// repairsAtOnce bounds one node's repairs.
const repairsAtOnce = 16

// rest follows a repair that has failed.
const rest = 3 * time.Second

// repairs runs one node's repairs in the background, so that a sandbox that is stuck holds up no other.
type repairs struct {
	log   *slog.Logger
	group *sync.WaitGroup
	slots chan struct{}
	// pending has the ids of the sandboxes, or the secrets, that have a repair under way.
	pending sync.Map
}

// start runs repair, unless the last one for that id is not over. What fails is found again by the next comparison.
func (r *repairs) start(ctx context.Context, id string, repair func() error) {
	if _, busy := r.pending.LoadOrStore(id, nil); busy {
		return
	}
	r.group.Go(func() {
		defer r.pending.Delete(id)
		select {
		case r.slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		err := repair()
		if <-r.slots; err != nil && ctx.Err() == nil {
			r.log.Warn("a repair failed", "id", id, "error", err)
			select {
			case <-time.After(rest):
			case <-ctx.Done():
			}
		}
	})
}
