package preview

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// mostTallies bounds a replica's memory of visitors. Only those who have a request open may be more.
const mostTallies = 100_000

// crowd bounds requests, by sandbox and visitor.
type crowd struct {
	requests, rate int

	mu sync.Mutex
	// tallies have no visitor for all of a sandbox's together, and no sandbox for a visitor's guesses at labels.
	tallies map[[2]string]*tally
	swept   time.Time
}

type tally struct {
	open int
	pace *rate.Limiter
}

func newCrowd(requests, perSecond int) *crowd {
	return &crowd{requests: requests, rate: perSecond, tallies: map[[2]string]*tally{}}
}

func busy(why string) error { return fault.New(fault.PreviewBusy, "%s", why) }

// tallyOf is called with mu.
func (c *crowd) tallyOf(key [2]string, perSecond int, now time.Time) *tally {
	if t := c.tallies[key]; t != nil {
		return t
	}
	if full := len(c.tallies) >= mostTallies; full || now.Sub(c.swept) > time.Minute {
		c.swept = now
		maps.DeleteFunc(c.tallies, func(key [2]string, t *tally) bool {
			return t.open == 0 && (full && key[1] != "" || t.pace.TokensAt(now) >= float64(t.pace.Burst()))
		})
	}
	t := &tally{pace: rate.NewLimiter(rate.Limit(perSecond), perSecond*limits.PreviewBurst)}
	c.tallies[key] = t
	return t
}

func (c *crowd) mayGuess(visitor string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	return c.tallyOf([2]string{"", visitor}, limits.PreviewMisses, now).pace.AllowN(now, 1)
}

// enter counts a request, until leave.
func (c *crowd) enter(sandbox, visitor string) (*tally, error) {
	times, who := 1, "you have"
	if visitor == "" {
		times, who = limits.PreviewCrowd, "this sandbox's visitors have"
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	t := c.tallyOf([2]string{sandbox, visitor}, times*c.rate, now)
	if c.requests > 0 && t.open >= times*c.requests {
		return nil, busy(who + " too many requests open")
	} else if c.rate > 0 && !t.pace.AllowN(now, 1) {
		return nil, busy(who + " sent requests too quickly")
	}
	t.open++
	return t, nil
}

func (c *crowd) leave(t *tally) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t.open--
}
