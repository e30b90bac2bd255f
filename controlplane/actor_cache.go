package controlplane

import (
	"cmp"
	"context"
	"sync"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/keyed"
)

const (
	// trustTime is how long a lookup is believed, and so how late a revocation or a new floor can reach another replica.
	trustTime = 750 * time.Millisecond
	maxCached = 10_000
)

// recheck refuses an actor who has lost anything since they were looked up, as a caller can hold a request open for long.
// Then it refuses an action that is suspended.
func (p *Plane) recheck(ctx context.Context, who Actor, a action) error {
	if who.digest == "" || who.tidying {
		return nil
	}
	ctx, cancel := detached(ctx)
	defer cancel()
	fresh, err := p.actor(ctx, who.digest, who.asked)
	if err = cmp.Or(err, who.outdatedBy(fresh)); err != nil {
		return err
	}
	return p.checkSuspensions(ctx, who, a, fresh.suspensions)
}

func (a Actor) outdatedBy(fresh Actor) error {
	if a.expired() {
		return unauthenticated()
	} else if len(without(a.permissions, fresh.permissions))+len(without(a.inOrg, fresh.inOrg)) > 0 || a.everywhere && !fresh.everywhere {
		return fault.New(fault.PermissionDenied, "your permissions have changed since the call began").Remedy("Try again.")
	}
	return nil
}

// whileValid returns a context that ends when who's credential stops working, or loses a permission that is needed,
// or the action is suspended.
func (p *Plane) whileValid(ctx context.Context, who Actor, a action, needed ...Permission) (context.Context, func()) {
	if who.digest == "" {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	untilStale := func(who Actor) time.Duration { return time.Until(who.checked.Add(trustTime)) }
	// A timer first, as most actions are over before a goroutine is needed.
	timer := time.AfterFunc(untilStale(who), func() {
		for ctx.Err() == nil {
			// Not ctx: cancelling a query costs its connection.
			check, done := context.WithTimeout(context.WithoutCancel(ctx), storePatience)
			fresh, err := p.actor(check, who.digest, who.asked)
			if lost := without(needed, fresh.permissions); err == nil && len(lost) > 0 {
				err = lacks("going on", lost[0])
			} else if err == nil && who.pass != nil && who.expired() {
				err = unauthenticated()
			} else if err == nil {
				err = p.checkSuspensions(check, who, a, fresh.suspensions)
			}
			if done(); err != nil {
				cancel(fault.From(err))
			}
			select {
			case <-time.After(untilStale(fresh)):
			case <-ctx.Done():
			}
		}
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// actorCache spares most calls a query.
type actorCache struct {
	mu     sync.Mutex
	actors map[[2]string]Actor
	// cleared keeps a lookup that began before a revocation from putting the credential back.
	cleared time.Time
	// clearedFor is cleared for one org, or one account.
	clearedFor map[string]time.Time
	// refused are credentials that didn't work, and when. Apart, so that guesses don't crowd out those that do.
	refused map[[2]string]time.Time
	// renewing has those who would look up a credential again.
	renewing keyed.Turns[[2]string]
	// marks have the digests that tokens name by a mark, or secrets by another generation's digest. Neither ever changes.
	marks map[string]string
}

func (c *actorCache) marked(mark string) (digest string, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	digest, ok = c.marks[mark]
	return digest, ok
}

func (c *actorCache) mark(mark, digest string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.marks == nil || len(c.marks) >= maxCached {
		c.marks = map[string]string{}
	}
	c.marks[mark] = digest
}

func (c *actorCache) get(digest, project string) (Actor, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	who, ok := c.actors[[2]string{digest, project}]
	return who, ok && c.current(who.checked) && who.checked.After(c.clearedFor[who.orgID]) && who.checked.After(c.clearedFor[who.accountID])
}

func (c *actorCache) current(checked time.Time) bool {
	return time.Since(checked) < trustTime && checked.After(c.cleared)
}

func (c *actorCache) wasRefused(digest, project string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current(c.refused[[2]string{digest, project}])
}

func (c *actorCache) put(who Actor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.actors == nil || len(c.actors) >= maxCached {
		c.actors = map[[2]string]Actor{}
	}
	c.actors[[2]string{who.digest, who.asked}] = who
}

// refuse is for a credential that will never work: a loop with one then costs no query.
func (c *actorCache) refuse(digest, project string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refused == nil || len(c.refused) >= maxCached {
		c.refused = map[[2]string]time.Time{}
	}
	c.refused[[2]string{digest, project}] = time.Now()
	delete(c.actors, [2]string{digest, project})
}

// clearFor is clear for all that who can have changed: their org and their account, or as the operator everything.
// So nobody else can keep another org's actors out of the cache.
func (c *actorCache) clearFor(who Actor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if who.Can(Operate) || len(c.clearedFor) >= maxCached {
		c.cleared, c.clearedFor = time.Now(), nil
		return
	} else if c.clearedFor == nil {
		c.clearedFor = map[string]time.Time{}
	}
	for _, id := range []string{who.orgID, who.accountID} {
		if id != "" {
			c.clearedFor[id] = time.Now()
		}
	}
}

// clear makes a revocation or a new floor hold at once on this replica.
func (c *actorCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleared = time.Now()
}
