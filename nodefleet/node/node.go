// Package node is the service on each sandbox host. It does what the control plane asks, keeps pools of
// started boxes, and journals enough to take over its sandboxes after any kind of exit.
//
// Lock order: calls.gate, then sandbox.mu, then Node.mu or tally.mu.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/pulse"
	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cache"
	"hutch.dev/hutch/nodefleet/cores"
	"hutch.dev/hutch/nodefleet/disk"
	"hutch.dev/hutch/nodefleet/egress"
	"hutch.dev/hutch/nodefleet/saved"
	"hutch.dev/hutch/nodefleet/template"
	"hutch.dev/hutch/nodefleet/usage"
)

// Config configures a node.
type Config struct {
	// Dir holds the journal and the sandboxes' disks.
	Dir     string
	Runtime box.Runtime
	// Tier is what the node declares. The default is the best that its runtime has on this host.
	Tier      string
	Templates template.Cache
	// PoolSize is how many boxes of the base template and the default size are kept ready.
	PoolSize int
	// PoolBudget is how many are kept ready in all, of whichever templates and sizes are in demand.
	PoolBudget int
	// CacheBytes bounds the layers that are kept. Zero is half the disk pool.
	CacheBytes   int64
	MaxSandboxes int
	// Cores, if set, keeps each org's sandboxes to cores of its own.
	Cores *cores.Dealer
	// Version is Hutch's.
	Version string
	Egress  egress.Config
	Log     *slog.Logger
}

// Node runs one host's sandboxes.
type Node struct {
	Config
	// info is the runtime's, with the declared tier.
	info        box.Info
	lock        *os.File
	disks       *disk.Pool
	egress      *egress.Service
	base        *template.Template
	cache       *cache.Cache
	pools       *pools
	shelf       *saved.Shelf
	questions   questions
	news        *news
	usage       *usage.Book
	suspensions suspensions
	fences      fences
	// stopWatching ends the search for idle sandboxes, and the sampling.
	stopWatching, stopNoting, stopLooking func()
	// starts bounds the boxes that start at once: more only slow each other down.
	starts     chan struct{}
	background sync.WaitGroup
	// running ends with Close, and so do the replicas' trunks.
	running     context.Context
	stopRunning func()

	mu        sync.Mutex
	sandboxes map[string]*sandbox

	// tunnels counts those of all its sandboxes.
	tunnels atomic.Int64
}

var defaultSize = box.Size{VCPU: limits.DefaultVCPU, MemoryMiB: limits.DefaultMemoryMiB, DiskMiB: limits.DefaultDiskMiB}

// Open takes over what an earlier node left in config.Dir, and proves the runtime by starting a box.
func Open(ctx context.Context, config Config) (_ *Node, err error) {
	n := &Node{Config: config, sandboxes: map[string]*sandbox{}, starts: make(chan struct{}, 2*runtime.NumCPU())}
	n.pools, n.info = newPools(n), config.Runtime.Info()
	if n.info.Tier, err = declare(n.info, config.Tier, os.DirFS("/")); err != nil {
		return nil, err
	}
	if n.base, err = n.Templates.Find(template.Base); err != nil {
		return nil, fmt.Errorf("the base template: %w", err)
	}
	if err := os.MkdirAll(n.boxDir(""), 0o700); err != nil {
		return nil, err
	}
	// Patience is for a child that a killed node had only just forked.
	if n.lock, err = safefile.Lock(ctx, filepath.Join(n.Dir, "lock"), 2*time.Second); err != nil {
		return nil, fmt.Errorf("the node's directory %s: %w", n.Dir, err)
	}
	if n.usage, err = usage.Open(filepath.Join(n.Dir, "usage.jsonl")); err != nil {
		return nil, errors.Join(err, n.lock.Close())
	}
	n.Egress.OnLapse = n.cutCalls
	if n.egress, err = egress.Open(n.Dir, n.Egress, n.Log); err != nil {
		return nil, errors.Join(err, n.usage.Close(), n.lock.Close())
	}
	if n.disks, err = disk.OpenPool(ctx, filepath.Join(n.Dir, "disks")); err != nil {
		return nil, errors.Join(err, n.egress.Close(), n.usage.Close(), n.lock.Close())
	}
	if n.cache, err = cache.Open(cache.Config{Disks: n.disks, Capacity: n.CacheBytes, Mount: n.info.HostMounts, Log: n.Log}); err != nil {
		return nil, errors.Join(err, n.disks.Close(), n.egress.Close(), n.usage.Close(), n.lock.Close())
	}
	n.news = newNews()
	n.egress.Self, n.egress.Petitions.Filed, n.questions.asked = n.questions.serve, n.news.ofPetition, n.news.ofQuestion
	n.running, n.stopRunning = context.WithCancel(context.WithoutCancel(ctx))
	n.stopWatching = pulse.Every(idleTick, func() {
		n.watchIdle(context.WithoutCancel(ctx))
		n.takeSamples()
		n.egress.RecordProgress()
	})
	n.stopNoting = pulse.Every(limits.UsageSeconds*time.Second, n.noteUsage)
	if n.shelf, err = saved.Open(n.disks); err == nil {
		err = n.takeOver()
	}
	if err == nil {
		n.resumeUsage()
		err = n.pools.open(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	n.stopLooking = pulse.Every(idleTick/2, n.lookForNews)
	return n, nil
}

// Info returns what the node declares.
func (n *Node) Info() box.Info { return n.info }

func (n *Node) boxDir(id string) string { return filepath.Join(n.Dir, "boxes", id) }

func (n *Node) all() []*sandbox {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.sandboxes))
}

// Halt ends every sandbox's processes and keeps its files. The next node starts it again when it is called.
func (n *Node) Halt() error {
	var group errgroup.Group
	group.SetLimit(32)
	for _, s := range n.all() {
		group.Go(func() error { return s.halt() })
	}
	return group.Wait()
}

// Close empties the pools, and leaves sandboxes running for the next node.
func (n *Node) Close() error {
	if n.stopLooking != nil {
		n.stopLooking()
	}
	n.stopWatching()
	n.stopNoting()
	n.stopRunning()
	err := n.pools.close()
	n.background.Wait()
	for _, s := range n.all() {
		s.release()
	}
	n.cache.Close()
	return errors.Join(err, n.egress.Close(), n.disks.Close(), n.usage.Close(), n.lock.Close())
}
