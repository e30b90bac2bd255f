// Package cache keeps the layers of tenants' templates on a node, and makes drives of them.
//
// Everything is in the disk pool, under cache.v1/SCOPE. A scope stands for one org, and no file is shared between two.
// No layer is ever unpacked: it is one file here, whatever its entries are named.
package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/keyed"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/checksum"
	"hutch.dev/hutch/nodefleet/disk"
)

const (
	topDir      = "cache.v1"
	layerSuffix = ".layer"
)

// Config configures a cache.
type Config struct {
	Disks *disk.Pool
	// Capacity is in bytes. The default is half the pool's.
	Capacity int64
	// Mount has drives mounted by the host.
	Mount bool
	Log   *slog.Logger
}

// Cache is one node's.
type Cache struct {
	Config
	// turns are taken to write or check a file, by its name.
	turns keyed.Turns[string]

	mu     sync.Mutex
	layers map[string]*cached
	drives map[string]*drive
	// used counts layers, the heads of drives, and what is promised to layers that are arriving.
	used int64
}

// cached is a layer. One that is wanted but absent has no bytes.
type cached struct {
	name string
	// checked is guarded by the layer's turn.
	checked  checksum.Stamps
	bytes    int64
	users    int
	lastUsed time.Time
}

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

func layerName(scope, digest string) string {
	return path.Join(topDir, scope, strings.TrimPrefix(digest, "sha256:")+layerSuffix)
}

func scopeOf(name string) string { return path.Base(path.Dir(name)) }

// Open takes over an earlier node's layers. Each is checked before its first use.
func Open(config Config) (*Cache, error) {
	c := &Cache{Config: config, layers: map[string]*cached{}, drives: map[string]*drive{}}
	if c.Capacity == 0 {
		c.Capacity = c.Disks.Capacity() / 2
	}
	pool := os.DirFS(c.Disks.Path(""))
	names, _ := fs.Glob(pool, topDir+"/*/*")
	for _, name := range names {
		if info, err := fs.Stat(pool, name); err == nil && strings.HasSuffix(name, layerSuffix) && info.Size() > 0 {
			c.layers[name] = &cached{name: name, bytes: info.Size(), lastUsed: info.ModTime()}
			c.used += info.Size()
		} else if err := os.Remove(c.Disks.Path(name)); err != nil { // A running box keeps its drive.
			return nil, err
		}
	}
	return c, nil
}

// Lease keeps some layers, and then a drive of them, from being evicted. One caller uses it at a time.
type Lease struct {
	cache  *Cache
	scope  string
	layers []*cached
	drive  *drive
}

// Hold leases layers, whether the cache has them yet or not.
func (c *Cache) Hold(scope string, digests ...string) (*Lease, error) {
	if !ids.Valid(scope) || slices.ContainsFunc(digests, func(d string) bool { return !digestPattern.MatchString(d) }) {
		return nil, fault.New(fault.InvalidArgument, "a scope or a layer's digest is malformed")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	lease := &Lease{cache: c, scope: scope}
	for _, digest := range digests {
		name := layerName(scope, digest)
		if c.layers[name] == nil {
			c.layers[name] = &cached{name: name}
		}
		c.layers[name].users++
		lease.layers = append(lease.layers, c.layers[name])
	}
	return lease, nil
}

// Release ends a lease. It takes nil too.
func (l *Lease) Release() {
	if l == nil {
		return
	}
	c := l.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leave(l.drive)
	for _, layer := range l.layers {
		if layer.users, layer.lastUsed = layer.users-1, time.Now(); layer.users == 0 && layer.bytes == 0 {
			delete(c.layers, layer.name)
		}
	}
	l.layers, l.drive = nil, nil
}

// Missing returns the positions of the leased layers that the cache has no sound copy of.
func (l *Lease) Missing(ctx context.Context) (missing []int, err error) {
	for i, layer := range l.layers {
		done, err := l.cache.turns.Take(ctx, layer.name)
		if err != nil {
			return nil, err
		}
		if !l.cache.sound(layer) {
			missing = append(missing, i)
		}
		done()
	}
	return missing, nil
}

// sound removes a layer that fails its check. The caller has its turn.
func (c *Cache) sound(l *cached) bool {
	err := l.checked.Check(c.Disks.Path(l.name), func() error { return checkLayer(c.Disks.Path(l.name), l.name) })
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			c.Log.Warn("a cached layer is damaged, and will be fetched again", "layer", l.name, "error", err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.evict(l)
	}
	return err == nil
}

// evict removes a layer, and the drives that share its blocks. The caller holds mu.
func (c *Cache) evict(l *cached) {
	for _, d := range c.drives {
		if slices.Contains(d.layers, l) {
			c.retire(d)
		}
	}
	_ = os.Remove(c.Disks.Path(l.name))
	if c.used, l.bytes = c.used-l.bytes, 0; l.users == 0 {
		delete(c.layers, l.name)
	}
}

// reserve counts bytes as used, once it has evicted what was used longest ago to make room.
func (c *Cache) reserve(bytes int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	idle := slices.DeleteFunc(slices.Collect(maps.Values(c.layers)), func(l *cached) bool { return l.users > 0 })
	slices.SortFunc(idle, func(a, b *cached) int { return a.lastUsed.Compare(b.lastUsed) })
	var spare int64
	for _, l := range idle {
		spare += l.bytes
	}
	// The filesystem shows freed space only later, so it is asked once.
	limit := min(c.Capacity, c.used+c.Disks.Room()-headroom)
	if c.used-spare+bytes > limit {
		return fmt.Errorf("%w: the template cache has room for %d MiB, of which running sandboxes use %d", disk.ErrFull, max(limit, 0)/limits.MiB, (c.used-spare)/limits.MiB)
	}
	for _, l := range idle {
		if c.used+bytes > limit {
			c.evict(l)
		}
	}
	c.used += bytes
	return nil
}

// headroom is left in the pool for the sandboxes that are running.
const headroom = 256 * limits.MiB

func (c *Cache) unreserve(bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.used -= bytes
}

// Scopes returns those that have a layer here.
func (c *Cache) Scopes() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	scopes := map[string]bool{}
	for name, l := range c.layers {
		if l.bytes > 0 {
			scopes[scopeOf(name)] = true
		}
	}
	return slices.Sorted(maps.Keys(scopes))
}

// Drop removes a scope's files. A box that is running keeps its drive until it stops.
func (c *Cache) Drop(scope string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, l := range c.layers {
		if scopeOf(name) == scope {
			c.evict(l)
		}
	}
}

// Close lets go of the drives.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range c.drives {
		c.retire(d)
	}
}
