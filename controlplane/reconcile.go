package controlplane

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/fault"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

const (
	// tick is how late a timeout may be enforced, and how soon a node that is back is used.
	tick = 500 * time.Millisecond
	// compareEvery is how often a node's sandboxes are compared with the database's.
	compareEvery = 2 * time.Second
	// startGrace is how long a new sandbox may be only in the database, or only on its node,
	// before its replica is taken for dead.
	startGrace = 10 * time.Second
)

// Survey learns which nodes there are and asks each for its status, so that sandboxes can be placed.
func (p *Plane) Survey(ctx context.Context) error {
	_, err := p.survey(ctx)
	return err
}

func (p *Plane) survey(ctx context.Context) ([]*fleet.Node, error) {
	nodes, err := p.nodes(ctx)
	var group sync.WaitGroup
	for _, node := range nodes {
		group.Go(func() { _, _ = node.Status(ctx) })
	}
	group.Wait()
	return nodes, err
}

// Run keeps this replica's view of the nodes fresh until ctx ends. With repair, it also enforces timeouts and
// closes the difference between the database and the nodes. Every repair is conditional and can be repeated,
// so any number of replicas may run it, and none has to be elected first.
func (p *Plane) Run(ctx context.Context, repair bool) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	type watcher struct {
		node *fleet.Node
		stop context.CancelFunc
	}
	if repair {
		refreshes := &repairs{log: p.config.Log, group: &watchers, slots: make(chan struct{}, repairsAtOnce)}
		watchers.Go(func() {
			p.every(ctx, time.Second, "refresh OAuth tokens", func() error { return p.refreshDue(ctx, refreshes) })
		})
		watchers.Go(func() {
			p.every(ctx, collectEvery, "collect the store's garbage", func() error {
				_, err := p.store.Collect(ctx, store.Grace, store.MemoTime)
				return err
			})
		})
	}
	watching := map[string]watcher{}
	p.every(ctx, compareEvery, "list nodes", func() error {
		nodes, err := p.nodes(ctx)
		for _, node := range nodes {
			old, known := watching[node.Name]
			if old.node == node {
				continue
			} else if known {
				old.stop()
			}
			ctx, stop := context.WithCancel(ctx)
			watching[node.Name] = watcher{node, stop}
			var r *repairs
			if repair {
				r = &repairs{log: p.config.Log, group: &watchers, slots: make(chan struct{}, repairsAtOnce)}
				// Apart from watch, which waits for a node that doesn't answer.
				watchers.Go(func() {
					p.every(ctx, tick, "enforce timeouts on "+node.Name, func() error { return p.expire(ctx, node, r) })
				})
			}
			watchers.Go(func() { p.watch(ctx, node, r) })
			// Apart, so that records, of which there may be many, don't hold up rules.
			var spooled atomic.Bool
			watchers.Go(func() {
				p.every(ctx, tick, "send network rules to "+node.Name, func() error { return p.syncEgress(ctx, node, &spooled) })
			})
			watchers.Go(func() {
				p.every(ctx, tick, "store the connections of "+node.Name, func() error {
					if spooled.Load() {
						return p.drainSpool(ctx, node)
					}
					return nil
				})
			})
		}
		return err
	})
}

// every runs job now and after each pause, and logs when it begins to fail and when it recovers.
func (p *Plane) every(ctx context.Context, pause time.Duration, what string, job func() error) {
	failing := false
	for {
		err := job()
		if ctx.Err() != nil {
			return
		}
		if err != nil && !failing {
			p.config.Log.Warn("can't "+what, "error", err)
		} else if err == nil && failing {
			p.config.Log.Info("can again " + what)
		}
		failing = err != nil
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// watch only asks for the node's status if r is nil.
func (p *Plane) watch(ctx context.Context, node *fleet.Node, r *repairs) {
	var last time.Time
	var err error
	p.every(ctx, tick, "reconcile "+node.Name, func() error {
		switch {
		case node.Up() && time.Since(last) < compareEvery:
			return err
		case r != nil:
			err = p.reconcile(ctx, node, r)
		default:
			_, err = node.Status(ctx)
		}
		last = time.Now()
		return err
	})
}

func (p *Plane) expire(ctx context.Context, node *fleet.Node, r *repairs) error {
	rows, err := p.queries.ListExpiredSandboxes(ctx, node.Name)
	if err != nil {
		return err
	}
	for _, row := range rows {
		r.start(ctx, row.ID, func() error {
			return p.endAsSystem(ctx, system(row.OrgID, row.Project), row.ID, endTimeout, func(ctx context.Context, q *db.Queries) (db.Sandbox, error) {
				return q.ExpireSandbox(ctx, db.ExpireSandboxParams{OrgID: row.OrgID, ID: row.ID})
			})
		})
	}
	return nil
}

// endAsSystem lets it pass if someone else changed the sandbox first.
func (p *Plane) endAsSystem(ctx context.Context, who Actor, id, reason string, mark func(context.Context, *db.Queries) (db.Sandbox, error)) error {
	if _, err := p.terminate(ctx, who, id, reason, mark); !fault.Is(err, fault.SandboxNotFound) {
		return err
	}
	return nil
}

// reconcile reads the database, then the node, then the database. So a sandbox that is being created meanwhile
// is neither missed on the node nor taken for a stray there.
func (p *Plane) reconcile(ctx context.Context, node *fleet.Node, r *repairs) error {
	rows, err := p.queries.ListNodeSandboxes(ctx, node.Name)
	if err != nil {
		return err
	}
	status, err := node.Status(ctx)
	if err != nil {
		return err
	}
	if err := p.dropShredded(ctx, node, status.Scopes, r); err != nil {
		return err
	}
	strays := maps.Clone(status.Sandboxes)
	for _, row := range rows {
		delete(strays, row.ID)
		if repair := p.repairFor(ctx, node, row, status.Sandboxes[row.ID]); repair != nil {
			r.start(ctx, row.ID, repair)
		}
	}
	// A pooled sandbox is claimed while its row is being committed.
	maps.DeleteFunc(strays, func(_ string, s *nodev1.SandboxStatus) bool { return s.AgeSeconds < startGrace.Seconds() })
	if len(strays) == 0 {
		return nil
	}
	newer, err := p.queries.FilterLiveSandboxes(ctx, db.FilterLiveSandboxesParams{Ids: slices.Collect(maps.Keys(strays)), Node: node.Name})
	for id := range strays {
		if err == nil && !slices.Contains(newer, id) {
			r.start(ctx, id, func() error { return node.Destroy(ctx, id) })
		}
	}
	return err
}

// repairFor returns what brings a row and the node's report of it together, or nil. Actual is nil if there is none.
func (p *Plane) repairFor(ctx context.Context, node *fleet.Node, row db.ListNodeSandboxesRow, actual *nodev1.SandboxStatus) func() error {
	abandon := func(reason string) func() error {
		return func() error {
			return p.endAsSystem(ctx, system(row.OrgID, row.Project), row.ID, reason, func(ctx context.Context, q *db.Queries) (db.Sandbox, error) {
				return q.AbandonSandbox(ctx, db.AbandonSandboxParams{OrgID: row.OrgID, ID: row.ID, State: row.State, Reason: reason})
			})
		}
	}
	switch {
	case row.State == stateTerminating:
		return func() error {
			p.finish(ctx, db.Sandbox{OrgID: row.OrgID, ID: row.ID, Node: node.Name, State: row.State})
			return nil
		}
	case actual == nil && row.AgeSeconds < startGrace.Seconds(), actual.GetStarting():
		return nil
	case actual == nil && row.State == stateRunning:
		return abandon(endLost)
	case actual == nil:
		return abandon(endStartFailed)
	case row.State == stateStarting:
		return func() error {
			_, err := p.setState(ctx, row.OrgID, row.ID, stateRunning)
			return err
		}
	case row.Restarts != actual.Restarts:
		return func() error {
			return p.queries.SetSandboxRestarts(ctx, db.SetSandboxRestartsParams{OrgID: row.OrgID, ID: row.ID, Restarts: actual.Restarts})
		}
	}
	return nil
}
