package keyed

import "sync"

// Counts bounds how many callers have each key, and turns further ones away.
type Counts[K comparable] struct {
	mu    sync.Mutex
	taken map[K]int
}

// Take returns what gives the place back, or false if most are taken.
func (c *Counts[K]) Take(key K, most int) (done func(), ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.taken[key] >= most {
		return nil, false
	} else if c.taken == nil {
		c.taken = map[K]int{}
	}
	c.taken[key]++
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.taken[key]--; c.taken[key] == 0 {
			delete(c.taken, key)
		}
	}), true
}
