package controlplane

import (
	"context"
	"sync"
	"time"

	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/pulse"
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
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = p.reviewSandboxes(ctx)
	}()
	defer watchers.Wait()
	defer p.stop()
	newRepairs := func(atOnce int) *repairs { return p.newRepairs(&watchers, atOnce) }
	watchers.Go(func() { p.deliverLetters(ctx) })
	watchers.Go(func() { p.runLine(ctx) })
	watchers.Go(func() { p.runLeases(ctx, repair, newRepairs(repairsAtOnce)) })
	watchers.Go(func() {
		p.every(ctx, limits.RefusalWindow, "record refusals", func() error {
			p.recordRefusals()
			return nil
		})
	})
	if repair {
		watchers.Go(func() { p.runAudit(ctx) })
		watchers.Go(func() { p.every(ctx, tick, "time approvals out", func() error { return p.expireApprovals(ctx) }) })
		watchers.Go(func() {
			p.every(ctx, time.Minute, "drop old approvals and counts", func() error { return p.dropOutdated(ctx) })
		})
		watchers.Go(func() { p.runSinks(ctx) })
		watchers.Go(func() { p.runDrains(ctx) })
		watchers.Go(func() { p.runCheckpoints(ctx, newRepairs(limits.Checkpoints)) })
		watchers.Go(func() { p.runRenewals(ctx) })
		watchers.Go(func() { p.runSuspensions(ctx, newRepairs(repairsAtOnce/2), newRepairs(repairsAtOnce/2)) })
		watchers.Go(func() { p.every(ctx, time.Second, "send notices", func() error { return p.deliverNotices(ctx) }) })
		if p.billing != nil {
			watchers.Go(func() { p.billing.Run(ctx) })
		}
		confirmations := newRepairs(repairsAtOnce)
		watchers.Go(func() {
			p.every(ctx, time.Second, "confirm people with providers", func() error { return p.confirmDue(ctx, confirmations) })
		})
		purges := newRepairs(uploadsAtOnce)
		watchers.Go(func() {
			p.every(ctx, time.Second, "shred deleted orgs", func() error { return p.purgeDeleted(ctx, purges) })
		})
		watchers.Go(func() { p.every(ctx, compareEvery, "end lost builds", func() error { return p.endLostBuilds(ctx) }) })
		refreshes, deletions := newRepairs(repairsAtOnce), newRepairs(repairsAtOnce)
		watchers.Go(func() {
			p.every(ctx, compareEvery, "enforce retention", func() error { return p.enforceRetention(ctx, deletions) })
		})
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
	p.watchNodes(ctx, repair, &watchers)
}

func (p *Plane) every(ctx context.Context, pause time.Duration, what string, job func() error) {
	pulse.RepeatAs(ctx, p.config.Log, pause, p.taskName(what), what, job)
}
