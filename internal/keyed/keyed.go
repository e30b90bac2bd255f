// Package keyed makes callers take turns by key. A key that nobody uses costs nothing.
package keyed

import (
	"context"
	"sync"
)

// Turns lets Width callers, or one if that is zero, have each key at once.
type Turns[K comparable] struct {
	Width int

	mu   sync.Mutex
	keys map[K]*turn
}

type turn struct {
	slots   chan struct{}
	callers int
}

// Take waits for a turn, and returns what ends it.
func (t *Turns[K]) Take(ctx context.Context, key K) (done func(), err error) {
	t.mu.Lock()
	if t.keys == nil {
		t.keys = map[K]*turn{}
	}
	own := t.keys[key]
	if own == nil {
		own = &turn{slots: make(chan struct{}, max(t.Width, 1))}
		t.keys[key] = own
	}
	own.callers++
	t.mu.Unlock()
	leave := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if own.callers--; own.callers == 0 {
			delete(t.keys, key)
		}
	}
	select {
	case own.slots <- struct{}{}:
		return func() {
			<-own.slots
			leave()
		}, nil
	case <-ctx.Done():
		leave()
		return nil, ctx.Err()
	}
}

// Flights gives callers who want the same thing at the same time one result. Unlike with singleflight, the work
// runs under its first caller's context, and another takes over if that one leaves.
type Flights[K comparable, V any] struct {
	mu      sync.Mutex
	flights map[K]*flight[V]
}

type flight[V any] struct {
	landed    chan struct{}
	value     V
	err       error
	abandoned bool
}

// Do returns the result of work, or of the call for key that is under way.
func (f *Flights[K, V]) Do(ctx context.Context, key K, work func() (V, error)) (V, error) {
	for {
		f.mu.Lock()
		other := f.flights[key]
		if other == nil {
			return f.fly(ctx, key, work)
		}
		f.mu.Unlock()
		select {
		case <-other.landed:
			if !other.abandoned {
				return other.value, other.err
			}
		case <-ctx.Done():
			return *new(V), ctx.Err()
		}
	}
}

// fly is called with mu, which it lets go.
func (f *Flights[K, V]) fly(ctx context.Context, key K, work func() (V, error)) (V, error) {
	own := &flight[V]{landed: make(chan struct{}), abandoned: true}
	if f.flights == nil {
		f.flights = map[K]*flight[V]{}
	}
	f.flights[key] = own
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.flights, key)
		close(own.landed)
	}()
	own.value, own.err = work()
	own.abandoned = own.err != nil && ctx.Err() != nil
	return own.value, own.err
}
