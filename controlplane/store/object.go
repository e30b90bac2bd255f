package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/pulse"
)

// Has reports whether an object is there, and not suspected of damage. If so, it stays for Grace at least.
func (o *Org) Has(ctx context.Context, name string) (bool, error) {
	found, err := o.store.queries.TouchObjects(ctx, db.TouchObjectsParams{Scope: o.Scope, Names: []string{name}})
	return len(found) > 0, err
}

// Put stores a small object, unless it is there. For as long as it is kept, so are those that it links to.
func (o *Org) Put(ctx context.Context, name string, data []byte, links ...string) error {
	s := o.store
	if len(data) > maxObject {
		return fmt.Errorf("an object of %d bytes is too large", len(data))
	} else if err := s.checkMarker(ctx); err != nil {
		return err
	} else if there, err := o.Has(ctx, name); there || err != nil {
		return err
	}
	id := ids.New()
	location, sealed := "v1/"+o.Scope+"/"+id[:1]+"/"+id, o.seal(name, data)
	if err := s.queries.BeginWrite(ctx, location); err != nil {
		return err
	}
	if err := s.put(ctx, location, sealed); err != nil {
		return err
	}
	// Whatever becomes of its writer: as trash it would keep its room for an hour, and the store may be full.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	var second bool
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		q := db.New(tx)
		if _, err := q.EndWrite(ctx, location); err != nil {
			return fmt.Errorf("a write took so long that it was given up: %w", err)
		}
		_, err := q.InsertObject(ctx, db.InsertObjectParams{Scope: o.Scope, Name: name, Location: location, Size: int64(len(sealed))})
		if second = errors.Is(err, pgx.ErrNoRows); err != nil || len(links) == 0 {
			return err
		}
		return q.InsertLinks(ctx, db.InsertLinksParams{Scope: o.Scope, Parent: name, Children: links})
	})
	// After any other error it may have been committed. What isn't deleted here, the collector deletes.
	if second || violation(err) == foreignKeyViolation {
		_ = s.backend.Delete(ctx, location)
	}
	if second {
		return nil
	}
	return WhenCollected(err)
}

const foreignKeyViolation = "23503"

// WhenCollected explains the error of a statement that refers to an object that is gone.
func WhenCollected(err error) error {
	if violation(err) == foreignKeyViolation {
		return fault.New(fault.StoreUnavailable, "part of what was being stored has been removed meanwhile").
			Because("It was collected as garbage, or the org's store was shredded. Nothing has changed.").Wrap(err)
	}
	return err
}

func violation(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}

// Get returns an object exactly as it was put, or an error.
func (o *Org) Get(ctx context.Context, name string) ([]byte, error) {
	s := o.store
	// Twice, as it may have been spoilt on its way, or replaced meanwhile.
	for try := 0; ; try++ {
		location, err := s.queries.GetLocation(ctx, db.GetLocationParams{Scope: o.Scope, Name: name})
		if errors.Is(err, pgx.ErrNoRows) {
			return nil, fault.New(fault.StoreDamaged, "the store no longer has something that was asked for").
				Because("It has been collected as garbage, or the org's store was shredded.")
		} else if err != nil {
			return nil, err
		} else if err := s.checkMarker(ctx); err != nil {
			return nil, err
		}
		sealed, err := s.get(ctx, location)
		if err != nil {
			return nil, err
		}
		data, damage := o.open(name, sealed)
		if damage == nil {
			return data, nil
		}
		if s.marked.Store(0); try == 0 {
			continue
		}
		err = s.queries.MarkDamaged(ctx, db.MarkDamagedParams{Scope: o.Scope, Name: name, Location: location})
		return nil, fault.New(fault.StoreDamaged, "an object in the store is damaged: %v", damage).Wrap(errors.Join(errors.New(location), err))
	}
}

// Remember keeps an object under a key, until that has gone unused for MemoTime.
func (o *Org) Remember(ctx context.Context, key, name string) error {
	return WhenCollected(o.store.queries.Remember(ctx, db.RememberParams{Scope: o.Scope, Key: o.Name(key), Object: name}))
}

// Recall returns the name that was remembered under key, or "".
func (o *Org) Recall(ctx context.Context, key string) (string, error) {
	name, err := o.store.queries.Recall(ctx, db.RecallParams{Scope: o.Scope, Key: o.Name(key)})
	if errors.Is(err, pgx.ErrNoRows) {
		return "", nil
	}
	return name, err
}

const leaseTime = 10 * time.Second

// Alone runs work while no other caller, on any replica, does for that name. It only saves effort: two may
// overlap if the database is slow.
func (o *Org) Alone(ctx context.Context, name string, work func() error) error {
	q, lease := o.store.queries, db.TakeLeaseParams{Name: name, Holder: ids.New(), Seconds: leaseTime.Seconds()}
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		if _, err := q.TakeLease(ctx, lease); err == nil {
			break
		} else if !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseTime)
		defer cancel()
		_ = q.DropLeases(ctx, db.DropLeasesParams{Name: name, Holder: lease.Holder})
	}()
	defer pulse.Every(leaseTime/3, func() { _, _ = q.TakeLease(ctx, lease) })()
	return work()
}
