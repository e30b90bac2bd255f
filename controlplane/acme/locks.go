package acme

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/ids"
)

const (
	// lease is how long a dead replica keeps the others from its orders.
	lease     = 30 * time.Second
	lockPause = 250 * time.Millisecond
)

// locks are one replica's leases. They are not fenced: the worst that two holders do is to order a certificate twice.
type locks struct {
	queries *db.Queries
	holder  string

	mu   sync.Mutex
	held map[string]bool
}

func newLocks(queries *db.Queries) *locks {
	return &locks{queries: queries, holder: ids.New(), held: map[string]bool{}}
}

func (l *locks) TryLock(ctx context.Context, name string) (bool, error) {
	taken, err := l.queries.TakeACMELock(ctx, db.TakeACMELockParams{Name: name, Holder: l.holder, Seconds: lease.Seconds()})
	if taken == 0 {
		return false, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held[name] = true
	return true, nil
}

func (l *locks) Lock(ctx context.Context, name string) error {
	for pause := lockPause; ; pause = min(2*pause, 8*lockPause) {
		if taken, err := l.TryLock(ctx, name); taken || err != nil {
			return err
		} else if !sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

// Unlock stops renewing first, so that a lease which the database can't be told of still ends.
func (l *locks) Unlock(ctx context.Context, name string) error {
	l.mu.Lock()
	delete(l.held, name)
	l.mu.Unlock()
	return l.release(ctx, name)
}

func (l *locks) release(ctx context.Context, names ...string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	return l.queries.ReleaseACMELocks(ctx, db.ReleaseACMELocksParams{Holder: l.holder, Names: names})
}

func (l *locks) names() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.held))
}

func (l *locks) renew(ctx context.Context) error {
	if names := l.names(); len(names) > 0 {
		return l.queries.RenewACMELocks(ctx, db.RenewACMELocksParams{Holder: l.holder, Names: names, Seconds: lease.Seconds()})
	}
	return nil
}
