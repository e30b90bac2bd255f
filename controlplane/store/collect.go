package store

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// Grace is how long an object that nothing refers to is kept, so that its writer can finish.
	Grace = time.Hour
	// MemoTime is how long a pulled image, or a step of a build, is kept after its last use.
	MemoTime = 14 * 24 * time.Hour
)

const deadlock = "40P01"

// Collect removes the memos that have gone unused for memoTime, and then all that nothing has used for grace and
// nothing refers to. It returns the bytes that this frees. Any number of replicas may run it beside any writer:
// with too short a grace a writer fails, and nothing that has been committed is ever lost.
func (s *Store) Collect(ctx context.Context, grace, memoTime time.Duration) (freed int64, err error) {
	if err := s.queries.ForgetMemos(ctx, memoTime.Seconds()); err != nil {
		return 0, err
	}
	// Each round frees the objects that the last one's linked to.
	for {
		gone, err := s.queries.CollectObjects(ctx, grace.Seconds())
		if code := violation(err); code == foreignKeyViolation || code == deadlock { // A writer has just linked to one.
			continue
		} else if err != nil {
			return freed, err
		}
		if freed += gone.Bytes; gone.Objects == 0 {
			return freed, s.emptyTrash(ctx)
		}
	}
}

func (s *Store) emptyTrash(ctx context.Context) error {
	for {
		locations, err := s.queries.ClaimTrash(ctx)
		if err != nil || len(locations) == 0 {
			return err
		}
		// In the wrong backend, each would look deleted.
		if err := s.checkMarker(ctx); err != nil {
			return err
		}
		bounded, cancel := context.WithTimeout(ctx, patience)
		var group errgroup.Group
		group.SetLimit(4 * inFlight)
		for _, location := range locations {
			group.Go(func() error { return s.backend.Delete(bounded, location) })
		}
		err = group.Wait()
		if cancel(); err != nil {
			return unavailable(ctx, err)
		}
		if err := s.queries.DropTrash(ctx, locations); err != nil {
			return err
		}
	}
}
