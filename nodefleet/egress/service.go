// Package egress is a sandbox's one way out. It answers its DNS, judges its connections and requests by a bundle
// from the control plane, dials on its behalf, and lends it secrets that it never sees.
//
// Lock order: lease.mu, then Door.replacing, then Door.mu.
package egress

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/nodefleet/egress/spool"
)

const (
	// DefaultLease is how long a node that doesn't hear from the control plane goes on by the bundles that it has.
	DefaultLease = 5 * time.Minute
	spoolSize    = 256 * limits.MiB
	spoolShare   = 128 * limits.KiB
	// progressEvery is how often an open connection's bytes are recorded.
	progressEvery = 10 * time.Second
)

// Config configures a node's egress. Zero fields take their defaults.
type Config struct {
	Network *outbound.Network
	// Mbit is each sandbox's bandwidth in each direction, in megabits a second.
	Mbit  int
	Lease time.Duration
	// OnLapse is called when the lease has run out.
	OnLapse func()
}

// Service is what a node's sandboxes share.
type Service struct {
	Config
	Spool     *spool.Spool
	Petitions Petitions
	// Self serves a sandbox's connection to guestproto.PortSelf. It is set before any door is attached.
	Self func(ctx context.Context, sandboxID string, conn net.Conn)
	log  *slog.Logger
	// dir is where held bodies are, and heldBytes their sum.
	dir       string
	heldBytes atomic.Int64
	// Each connection takes two of the node's descriptors, so all sandboxes together are bounded too.
	connections     atomic.Int64
	mostConnections int64
	lease           lease
	spoolFailing    atomic.Bool

	mu       sync.Mutex
	doors    map[*Door]struct{}
	progress time.Time
}

// Open takes over the spool in dir.
func Open(dir string, config Config, log *slog.Logger) (_ *Service, err error) {
	if config.Network == nil {
		if config.Network, err = outbound.New(outbound.Config{}); err != nil {
			return nil, err
		}
	}
	if config.Mbit == 0 {
		config.Mbit = limits.DefaultMbit
	}
	if config.Lease == 0 {
		config.Lease = DefaultLease
	}
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return nil, err
	}
	s := &Service{Config: config, log: log, dir: dir, doors: map[*Door]struct{}{}, mostConnections: int64(min(files.Cur/4, 1<<18))}
	s.Petitions.open, s.Petitions.filed = map[string]*petition{}, make(chan struct{})
	if s.Spool, err = spool.Open(filepath.Join(dir, "spool.v1"), spoolSize); err != nil {
		return nil, err
	}
	s.openLease()
	return s, nil
}

func (s *Service) all() []*Door {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.doors))
}

// RecordProgress records the bytes of open connections, if that is due and replicas are there to take the records.
func (s *Service) RecordProgress() {
	s.mu.Lock()
	due := time.Since(s.progress) > progressEvery && (!s.LeaseDue() || !s.Spool.Pending())
	if due {
		s.progress = time.Now()
	}
	s.mu.Unlock()
	if due {
		for _, d := range s.all() {
			d.recordProgress()
		}
	}
}

// write spools a record. What it is about must not go ahead if that fails.
func (s *Service) write(line []byte) error {
	err := s.Spool.Append(line)
	if s.spoolFailing.Swap(err != nil) != (err != nil) {
		if err != nil {
			s.log.Error("sandboxes have no network while their connections can't be recorded", "error", err)
		} else {
			s.log.Info("connections are recorded again")
		}
	}
	return err
}

// Close closes the spool. Every door must have been closed.
func (s *Service) Close() error {
	s.closeLease()
	return s.Spool.Close()
}
