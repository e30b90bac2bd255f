package controlplane

import (
	"context"
	"maps"
	"sync"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/keyed"
)

// previewTrust is how long a route or an admission is believed. It leaves time to close a connection within a second.
const previewTrust = 500 * time.Millisecond

// keepStale is how long an answer is kept past its time. Visitors choose the keys, and an old admission holds its whole route.
const keepStale = 2 * time.Second

// previewState is all that a replica keeps for previews.
type previewState struct {
	domain     PreviewDomain
	routes     recent[string, *Route]
	opened     recent[string, *openSandbox]
	admissions recent[admissionKey, *Admission]
	linked     recent[[2]string, []string]
	// noted are the visits that have a record.
	noted   recent[[3]string, struct{}]
	proxies recent[string, *authClient]
	wakes   recent[wakeKey, waking]
}

// changed makes a change hold at once on this replica, unless it has failed.
func (s *previewState) changed(err error) error {
	if err == nil {
		s.opened.clear()
		s.routes.clear()
		s.admissions.clear()
		s.linked.clear()
	}
	return err
}

// recent keeps answers, refusals too, for as long as each says. Those who ask at the same time share one lookup.
type recent[K comparable, V any] struct {
	mu      sync.RWMutex
	answers map[K]recentAnswer[V]
	// round keeps a lookup that began before a change from being believed after it.
	round   int
	swept   time.Time
	lookups keyed.Flights[roundOf[K], V]
}

type recentAnswer[V any] struct {
	value V
	err   error
	until time.Time
	round int
}

type roundOf[K comparable] struct {
	key   K
	round int
}

func (c *recent[K, V]) get(ctx context.Context, key K, lookUp func(context.Context) (V, time.Time, error)) (V, error) {
	c.mu.RLock()
	known, round := c.answers[key], c.round
	c.mu.RUnlock()
	if known.round == round && time.Now().Before(known.until) {
		return known.value, known.err
	}
	return c.lookups.Do(ctx, roundOf[K]{key, round}, func() (V, error) {
		ctx, cancel := detached(ctx)
		defer cancel()
		value, until, err := lookUp(ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.answers == nil || len(c.answers) >= maxCached {
			c.answers = map[K]recentAnswer[V]{}
		} else if old := time.Now().Add(-keepStale); c.swept.Before(old) {
			c.swept = time.Now()
			maps.DeleteFunc(c.answers, func(_ K, a recentAnswer[V]) bool { return a.until.Before(old) })
		}
		if c.round == round && (err == nil || !fault.From(err).Code.Describe().Retryable()) {
			c.answers[key] = recentAnswer[V]{value, err, until, round}
		}
		return value, err
	})
}

// last returns the latest value, even a stale one.
func (c *recent[K, V]) last(key K) V {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.answers[key].value
}

func (c *recent[K, V]) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.round++
}
