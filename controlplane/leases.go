package controlplane

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// The database judges which nodes are lost and whose leases are out, by its own clock. A replica tells it what it has heard,
// and renews no lease that it has not first committed. docs/failures.md has the argument.

// The defaults of LeaseConfig.
const (
	// DefaultLostAfter leaves time for sandboxes to say so within 30 seconds.
	DefaultLostAfter = 24 * time.Second
	// DefaultOldNodeLease has room for a renewal that comes as late as such a node keeps a connection open.
	DefaultOldNodeLease = 2 * fleet.Lease
)

// LeaseConfig says when a node is given up. Zero fields take their defaults.
type LeaseConfig struct {
	// LostAfter is how long a node may be silent.
	LostAfter time.Duration
	// OldNodeLease is the lease of a node of an older Hutch, which doesn't say, and counts its own from when a renewal arrives.
	OldNodeLease time.Duration
}

func (p *Plane) lostAfter() time.Duration { return cmp.Or(p.config.Leases.LostAfter, DefaultLostAfter) }

func (p *Plane) oldNodeLease() time.Duration {
	return cmp.Or(p.config.Leases.OldNodeLease, DefaultOldNodeLease)
}

// runLeases does all that follows from nodes' silence, until ctx ends. Without repair, it only says what it hears.
func (p *Plane) runLeases(ctx context.Context, repair bool, r *repairs) {
	var group sync.WaitGroup
	defer group.Wait()
	beat := p.lostAfter() / 12
	if repair {
		group.Go(func() {
			p.every(ctx, min(beat, time.Second), "attend to lost sandboxes", func() error { return p.attendLosses(ctx, r) })
		})
	}
	l := &listener{Plane: p, probes: r}
	p.every(ctx, beat, "record which nodes answer", func() error { return l.beat(ctx, repair) })
}

// listener is one replica's part in finding lost nodes. Its times are the database's.
type listener struct {
	*Plane
	probes *repairs
	// It has reached the database without a gap from since until last. Silence before that may have been its own.
	since, last time.Time
}

func (l *listener) beat(ctx context.Context, judges bool) error {
	half, all := l.lostAfter()/2, l.fleet.Everyone()
	var heard []hearsay
	for _, node := range all {
		if at := node.Heard(); time.Since(at) < half && at.After(node.Recorded()) {
			heard = append(heard, hearsay{node, cmp.Or(node.Lease(), l.oldNodeLease())})
		} else if time.Since(at) >= half && node.Up() {
			l.probes.start(ctx, "node "+node.Name, func() error {
				node.Answers(ctx)
				return nil
			})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, half)
	defer cancel()
	res, err := l.recordHeard(ctx, heard...)
	if err != nil {
		return err
	}
	if gap := res.At.Sub(l.last); gap > half || gap < 0 {
		l.since = res.At
	}
	if l.last = res.At; judges {
		if err := l.judgeSilence(ctx); err != nil {
			return err
		}
	}
	// A moment after their sandboxes have been marked, so that the calls end with an error that says so.
	if patience := l.lostAfter() / 6 * 7; l.last.Sub(l.since) > patience {
		for _, node := range all {
			if time.Since(node.Heard()) > patience {
				node.Sever()
			}
		}
	}
	rows, err := l.queries.ListLostNodes(ctx)
	if err != nil {
		return err
	}
	lost := map[string]bool{}
	for _, row := range rows {
		lost[row.Name] = row.Lapsed
	}
	l.fleet.SetLost(lost)
	return nil
}

// judgeSilence goes by the time of the last beat, so it doesn't matter how long the replica has stood still since.
func (l *listener) judgeSilence(ctx context.Context) error {
	if l.last.Sub(l.since) <= l.lostAfter() {
		return nil
	}
	rows, err := l.queries.LoseNodes(ctx, db.LoseNodesParams{ListeningSince: l.since, SilentBefore: l.last.Add(-l.lostAfter()), UnknownLease: l.oldNodeLease().Seconds()})
	for _, row := range rows {
		if row.HeardAt != nil { // Otherwise it has yet to be started.
			l.config.Log.Warn("a node is lost", "node", row.Name, "heard_at", row.HeardAt, "lease_ends_at", row.LeaseEndsAt)
			l.outcomes.add(event(system(l.starterOrg, ""), "node.lost", "", details{"name": row.Name, "heard_at": row.HeardAt, "lease_ends_at": row.LeaseEndsAt}))
		}
	}
	return err
}

// hearsay is a node that has answered, and the lease that it may be about to get.
type hearsay struct {
	node  *fleet.Node
	lease time.Duration
}

func (p *Plane) recordHeard(ctx context.Context, all ...hearsay) (db.HearNodesRow, error) {
	var params db.HearNodesParams
	sent := time.Now()
	for _, h := range all {
		params.Names, params.Leases = append(params.Names, h.node.Name), append(params.Leases, h.lease.Seconds())
		params.Agos = append(params.Agos, max(0, sent.Sub(h.node.Heard())).Seconds())
	}
	res, err := p.queries.HearNodes(ctx, params)
	slices.Sort(res.Taken)
	for _, h := range all {
		if _, taken := slices.BinarySearch(res.Taken, h.node.Name); taken && err == nil {
			h.node.SetRecorded(sent)
		}
	}
	for _, name := range res.Found {
		p.config.Log.Info("a node that was lost is back", "node", name)
		p.outcomes.add(event(system(p.starterOrg, ""), "node.found", "", details{"name": name}))
	}
	return res, err
}

// commitLease comes before a renewal. None of the node's sandboxes can be given up until that lease is out,
// so the stale copies that it returns are all that there will be.
func (p *Plane) commitLease(ctx context.Context, node *fleet.Node, lease time.Duration) (stale map[string]int64, err error) {
	res, err := p.recordHeard(ctx, hearsay{node, lease})
	if err != nil {
		return nil, err
	} else if len(res.Taken) == 0 {
		return nil, fault.New(fault.NodeUnavailable, "node %s has been revoked", node.Name)
	}
	return p.staleCopies(ctx, node)
}

func (p *Plane) staleCopies(ctx context.Context, node *fleet.Node) (map[string]int64, error) {
	rows, err := p.queries.ListStaleCopies(ctx, node.Name)
	stale := map[string]int64{}
	for _, row := range rows {
		stale[row.SandboxID] = row.Epoch
	}
	return stale, err
}

func (p *Plane) forgetStale(ctx context.Context, node *fleet.Node, stale map[string]int64, ridOf []string) error {
	if len(ridOf) == 0 {
		return nil
	}
	params := db.DropStaleCopiesParams{Node: node.Name, Ids: ridOf}
	for _, id := range ridOf {
		params.Epochs = append(params.Epochs, stale[id])
	}
	return p.queries.DropStaleCopies(ctx, params)
}

// syncLease asks which bundles a node has, and renews its lease if it wants that.
func (p *Plane) syncLease(ctx context.Context, node *fleet.Node) (*nodev1.SyncEgressResponse, error) {
	if node.Lease() == 0 {
		return p.syncOldLease(ctx, node)
	}
	addresses := p.fleet.Addresses()
	asked, err := node.SyncEgress(ctx, addresses)
	if err != nil || asked.Stamp == nil {
		return asked, err
	}
	stale, err := p.commitLease(ctx, node, fleet.LeaseOf(asked.Stamp.LeaseMs))
	if err != nil {
		return nil, err
	}
	granted, err := node.Grant(ctx, addresses, asked.Stamp, stale)
	if err != nil {
		return nil, err
	}
	granted.Questions = append(asked.Questions, granted.Questions...)
	return granted, p.forgetStale(ctx, node, stale, granted.RidOf)
}

// syncOldLease is for a node that takes each call for a renewal, and knows nothing of stale copies.
// So it is called only soon after a commit, and once it has destroyed those.
func (p *Plane) syncOldLease(ctx context.Context, node *fleet.Node) (_ *nodev1.SyncEgressResponse, err error) {
	soon := p.oldNodeLease() / 20
	if time.Since(node.Recorded()) > soon/2 {
		if _, err := node.Status(ctx); err != nil {
			return nil, err
		} else if node.Lease() > 0 {
			return p.syncLease(ctx, node)
		} else if _, err := p.commitLease(ctx, node, p.oldNodeLease()); err != nil {
			return nil, err
		}
	}
	deadline := node.Recorded().Add(soon)
	stale, err := p.staleCopies(ctx, node)
	var group errgroup.Group
	group.SetLimit(repairsAtOnce)
	var ridOf []string
	for id, epoch := range stale {
		ridOf = append(ridOf, id)
		group.Go(func() error { return node.DestroyAt(ctx, id, epoch-1) })
	}
	if err := cmp.Or(group.Wait(), err); err != nil {
		return nil, err
	} else if err := p.forgetStale(ctx, node, stale, ridOf); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return node.SyncEgress(ctx, p.fleet.Addresses())
}
