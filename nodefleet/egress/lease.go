package egress

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/ids"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// The node hands out a stamp, a replica commits the lease to the database, and then returns the stamp as a grant. The lease
// counts from the stamp, so it ends before the database says that it does, however long any step takes.

// lease is the time for which a node may go by its bundles. It starts without one.
type lease struct {
	process string
	// ends is by bootClock.
	ends atomic.Int64
	// lapsed means that the bundles have been dropped, and there has been no renewal since.
	lapsed atomic.Bool

	mu sync.Mutex
	// drops is when the bundles are dropped. That is ends, once there has been a lease.
	drops time.Duration
	timer *time.Timer
	// renewed is closed at the next renewal.
	renewed         chan struct{}
	granted, closed bool
}

// bootClock goes on while the host is suspended, which Go's timers don't.
func bootClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return time.Duration(now.Nano())
}

func (s *Service) openLease() {
	l := &s.lease
	l.mu.Lock()
	defer l.mu.Unlock()
	l.process, l.drops, l.renewed = ids.New(), bootClock()+s.Lease, make(chan struct{})
	l.timer = time.AfterFunc(min(s.Lease, time.Second), func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		s.checkLease()
	})
}

func (s *Service) closeLease() {
	s.lease.mu.Lock()
	defer s.lease.mu.Unlock()
	s.lease.closed = true
	s.lease.timer.Stop()
}

// checkLease drops every bundle once the lease is over, as it may be out of date by the time that the control plane is back.
// The caller holds the lease's mu.
func (s *Service) checkLease() {
	l := &s.lease
	if left := l.drops - bootClock(); l.closed {
		return
	} else if left > 0 {
		l.timer.Reset(min(left, time.Second))
		return
	} else if l.lapsed.Swap(true) {
		return
	}
	for _, d := range s.all() {
		d.forget()
	}
	s.log.Warn("sandboxes have no network until the control plane is heard from", "lease", s.Lease)
	if s.OnLapse != nil {
		s.OnLapse()
	}
}

func (s *Service) leaseLeft() time.Duration { return time.Duration(s.lease.ends.Load()) - bootClock() }

// LeaseDue reports whether a quarter of the lease has gone.
func (s *Service) LeaseDue() bool { return s.leaseLeft() < s.Lease/4*3 }

// AwaitLease reports whether the node has a lease, or gets one within patience.
func (s *Service) AwaitLease(ctx context.Context, patience time.Duration) bool {
	if held := s.leaseLeft() > 0; held || patience == 0 {
		return held
	}
	s.lease.mu.Lock()
	renewed := s.lease.renewed
	s.lease.mu.Unlock()
	if s.leaseLeft() <= 0 {
		select {
		case <-renewed:
		case <-ctx.Done():
		case <-time.After(patience):
		}
	}
	return s.leaseLeft() > 0
}

// Stamp asks for a lease from now.
func (s *Service) Stamp() *nodev1.LeaseStamp {
	return &nodev1.LeaseStamp{Process: s.lease.process, ClockNs: int64(bootClock()), LeaseMs: s.Lease.Milliseconds()}
}

// Grant gives the lease that a stamp has asked for, or what is left of it.
func (s *Service) Grant(stamp *nodev1.LeaseStamp) {
	s.lease.mu.Lock()
	defer s.lease.mu.Unlock()
	if from := time.Duration(stamp.ClockNs); stamp.Process == s.lease.process && from <= bootClock() {
		s.lease.granted = true
		s.extend(from)
	}
}

// Renew gives a lease from now, which no database knows of. That is how an older Hutch's replicas keep a node going.
// It does nothing once there has been a grant.
func (s *Service) Renew() {
	s.lease.mu.Lock()
	defer s.lease.mu.Unlock()
	if !s.lease.granted {
		s.extend(bootClock())
	}
}

func (s *Service) extend(from time.Duration) {
	l, ends := &s.lease, from+s.Lease
	// The timer may be late, and what it would have dropped must not live on.
	if s.checkLease(); ends <= max(bootClock(), time.Duration(l.ends.Load())) {
		return
	}
	l.drops = ends
	l.ends.Store(int64(ends))
	l.lapsed.Store(false)
	close(l.renewed)
	l.renewed = make(chan struct{})
	s.checkLease()
}
