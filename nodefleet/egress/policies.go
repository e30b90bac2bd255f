package egress

import (
	"crypto/sha256"
	"encoding/json"
	"runtime"
	"sync"
	"weak"

	"hutch.dev/hutch/internal/policy"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// governance is the policies that a sandbox is under.
type governance struct {
	// stack has those that concern a node, and versions names them all.
	stack         policy.Stack
	versions      []string
	circumstances *policy.Circumstances
	// restricts means that a sandbox could gain by posing as going elsewhere.
	restricts bool
	// kept keeps them in the cache.
	kept []*compiled
}

type compiled struct {
	get func() (*policy.Policy, error)
}

// cache has each policy once, by its source's hash, for as long as a bundle has it.
var cache = struct {
	sync.Mutex
	entries map[[sha256.Size]byte]weak.Pointer[compiled]
}{entries: map[[sha256.Size]byte]weak.Pointer[compiled]{}}

func compile(source string) *compiled {
	key := sha256.Sum256([]byte(source))
	cache.Lock()
	defer cache.Unlock()
	c := cache.entries[key].Value()
	if c == nil {
		c = &compiled{sync.OnceValues(func() (*policy.Policy, error) { return policy.Parse(source) })}
		cache.entries[key] = weak.Make(c)
		runtime.AddCleanup(c, func(key [sha256.Size]byte) {
			cache.Lock()
			defer cache.Unlock()
			if cache.entries[key].Value() == nil {
				delete(cache.entries, key)
			}
		}, key)
	}
	return c
}

func parseGovernance(message *nodev1.Bundle) (g governance, err error) {
	for _, m := range message.Policies {
		layer := policy.Layer{Level: m.Level, Subject: m.Subject, Version: m.Version}
		if g.versions = append(g.versions, layer.String()); m.Source == "" {
			continue
		}
		c := compile(m.Source)
		if layer.Policy, err = c.get(); err != nil {
			return g, err
		}
		g.stack, g.kept = append(g.stack, layer), append(g.kept, c)
	}
	if g.restricts = g.stack.RestrictsEgress(); len(g.stack) > 0 {
		err = json.Unmarshal(message.Circumstances, &g.circumstances)
	}
	return g, err
}

func (g *governance) decide(actions ...policy.Action) policy.Decision {
	return g.stack.Decide(g.circumstances, actions...)
}

// reads reports whether every request to a name is judged, so that it takes nothing else.
func (b *bundle) reads(name string) bool { return b.policy.HasHTTPRules(name) || b.stack.Opens(name) }

// unrestricted reports whether nothing is gained by posing as another connection.
func (b *bundle) unrestricted() bool { return b.policy.Unrestricted() && !b.restricts }
