package egress

import (
	"log/slog"
	"testing"
	"time"
)

// leaseless returns a door that has a bundle, on a node that has just started.
func leaseless(t *testing.T) (*Service, *Door) {
	s := must(Open(t.TempDir(), Config{Lease: time.Hour}, slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { must(0, s.Close()) })
	d := s.NewDoor(t.TempDir())
	must(0, d.Set(allowing(1, "a.test")))
	return s, d
}

// runOut ends the lease, before its timer has noticed.
func runOut(s *Service) {
	s.lease.mu.Lock()
	defer s.lease.mu.Unlock()
	s.lease.drops = bootClock()
	s.lease.ends.Store(int64(s.lease.drops))
}

func TestALeaseCountsFromItsStamp(t *testing.T) {
	s, d := leaseless(t)
	late, foreign, future := s.Stamp(), s.Stamp(), s.Stamp()
	late.ClockNs, foreign.Process, future.ClockNs = late.ClockNs-int64(time.Hour), "an earlier process", future.ClockNs+int64(time.Hour)
	s.Grant(late)
	s.Grant(foreign)
	s.Grant(future)
	if d.await(t.Context(), 0) != nil || !s.LeaseDue() {
		t.Fatal("a bundle is in force without a lease")
	}
	delayed := s.Stamp()
	delayed.ClockNs -= int64(40 * time.Minute)
	if s.Grant(delayed); d.await(t.Context(), 0) == nil || s.leaseLeft() > 20*time.Minute || !s.LeaseDue() {
		t.Fatalf("a grant that took 40 minutes of an hour leaves %v", s.leaseLeft())
	}
	s.Grant(s.Stamp())
	if s.Grant(delayed); s.LeaseDue() {
		t.Error("a grant that was overtaken has shortened the lease")
	}
}

func TestNoBundleOutlivesItsLease(t *testing.T) {
	s, d := leaseless(t)
	s.Grant(s.Stamp())
	if runOut(s); d.await(t.Context(), 0) != nil {
		t.Error("it is in force after the lease")
	}
	if s.Grant(s.Stamp()); d.await(t.Context(), 0) != nil {
		t.Error("a renewal has brought it back")
	}

	// Bundles that were on their way arrive before the renewal, and after it.
	stale := s.NewDoor(t.TempDir())
	must(0, stale.Set(allowing(1, "a.test")))
	stale.Ban()
	must(0, stale.Set(allowing(2, "a.test")))
	must(0, d.Set(allowing(2, "a.test")))
	if stale.await(t.Context(), 0) != nil || d.await(t.Context(), 0) == nil {
		t.Error("only the door that is not banned is to have one")
	}
}

func TestAnOlderReplicaRenewsOnlyUntilTheFirstGrant(t *testing.T) {
	s, _ := leaseless(t)
	if s.Renew(); !s.AwaitLease(t.Context(), 0) {
		t.Error("it can't renew")
	}
	s.Grant(s.Stamp())
	runOut(s)
	if s.Renew(); s.AwaitLease(t.Context(), 0) {
		t.Error("it has renewed a lease that the database doesn't know of")
	}
}
