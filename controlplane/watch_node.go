package controlplane

import (
	"context"
	"math"
	"sync"
	"time"

	"hutch.dev/hutch/controlplane/fleet"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// bell asks for a job to be done. One that is rung while its job runs has it run again.
type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// watcher does a replica's jobs for one node. Each has a goroutine, so that none holds up another, and costs nothing until it is rung.
type watcher struct {
	*watch
	node *fleet.Node
	stop context.CancelFunc
	// repairs is nil in a replica that makes none.
	repairs *nodeRepairs

	// seen is listen's.
	seen *nodev1.News

	down, news, compare, rules, suspensions, petitions, spool, usage, pools bell
}

func (w *watch) newWatcher(ctx context.Context, node *fleet.Node, group *sync.WaitGroup) *watcher {
	n := &watcher{watch: w, node: node}
	ctx, n.stop = context.WithCancel(ctx)
	for _, b := range []*bell{&n.down, &n.news, &n.compare, &n.rules, &n.suspensions, &n.petitions, &n.spool, &n.usage, &n.pools} {
		*b = make(bell, 1)
	}
	on := func(b bell, rest time.Duration, what string, job func() error) {
		group.Go(func() { n.whenRung(ctx, b, rest, what, job) })
	}
	const soon = tick / 5
	if w.repair {
		n.repairs = &nodeRepairs{w.newRepairs(group, repairsAtOnce), w.newRepairs(group, uploadsAtOnce), w.newRepairs(group, repairsAtOnce)}
		on(n.pools, soon, "limit the pools of ", func() error { return w.limitPools(ctx, node) })
	}
	if w.repair && w.billing != nil {
		on(n.usage, soon, "store the usage of ", func() error { return n.meter(ctx) })
	}
	on(n.compare, compareEvery/2, "reconcile ", func() error { return n.compareWith(ctx) })
	on(n.suspensions, soon, "freeze suspended sandboxes on ", func() error { return w.tellSuspended(ctx, node) })
	on(n.spool, tick/2, "store the connections of ", func() error { return w.drainSpool(ctx, node) })
	questions, petitions := w.newRepairs(group, 2*repairsAtOnce), &hearing{work: w.newRepairs(group, repairsAtOnce)}
	again := time.AfterFunc(0, n.rules.ring)
	on(n.rules, soon, "send network rules to ", func() error {
		settled, err := w.syncEgress(ctx, node, questions)
		if !settled {
			again.Reset(tick)
		}
		return err
	})
	on(n.petitions, 0, "hear the petitions of ", func() error {
		more, err := w.hearPetitions(ctx, node, petitions)
		if more || err == nil && node.Lease() == 0 { // An older node has no other way to say that it has one.
			n.petitions.ring()
		}
		return err
	})
	on(n.news, quickPace, "listen to ", func() error {
		n.listen(ctx)
		return nil // Probe says what is wrong.
	})
	group.Go(func() { n.probe(ctx) })
	n.down.ring()
	return n
}

// whenRung does a job at each ring, with a rest in between, and again after a failure. All are rung when a node is back.
func (n *watcher) whenRung(ctx context.Context, b bell, rest time.Duration, what string, job func() error) {
	var err error
	retry := time.AfterFunc(math.MaxInt64, b.ring)
	defer retry.Stop()
	n.every(ctx, rest, what+n.node.Name, func() error {
		select {
		case <-b:
		case <-ctx.Done():
			return nil
		}
		if !n.node.Up() {
			return err
		} else if err = job(); err != nil {
			// The failure may be one tenant's, so another's ring doesn't wait for the retry.
			retry.Reset(n.retryPause())
			sleep(ctx, tick-rest)
		}
		return err
	})
}

// compareWith only asks for the node's status in a replica that makes no repairs.
func (n *watcher) compareWith(ctx context.Context) error {
	if n.repairs != nil {
		return n.reconcile(ctx, n.node, n.repairs)
	}
	_, err := n.node.Status(ctx)
	return err
}

func (n *watcher) meter(ctx context.Context) error {
	began := time.Now()
	err := n.storeUsage(ctx, n.node)
	if err == nil {
		n.usageTook.Store(int64(time.Since(began)))
	}
	return err
}

// probe asks a node that is down whether it is back, and has all jobs done for one that is.
func (n *watcher) probe(ctx context.Context) {
	n.every(ctx, quickPace, "reach "+n.node.Name, func() error {
		select {
		case <-n.down:
			if !n.node.Up() {
				_, err := n.node.Status(ctx)
				return err
			}
		case <-n.node.Back():
			for _, b := range []bell{n.news, n.compare, n.rules, n.suspensions, n.petitions, n.spool} {
				b.ring()
			}
		case <-ctx.Done():
		}
		return nil
	})
}

// listen makes the call that always waits at the node, which is also how a replica knows that it is there.
func (n *watcher) listen(ctx context.Context) {
	news, err := n.node.AwaitNews(ctx, n.seen)
	if err != nil {
		n.down.ring()
		return
	}
	for b, changed := range map[bell]bool{
		n.compare: news.GetStatus() != n.seen.GetStatus(), n.rules: news.GetRules() != n.seen.GetRules(), n.suspensions: false,
		n.petitions: news.GetPetitions() != n.seen.GetPetitions(), n.spool: news.GetSpool() != n.seen.GetSpool(),
	} {
		if changed || news == nil {
			b.ring()
		}
	}
	if n.seen = news; news == nil { // An older node is asked for everything, again and again.
		sleep(ctx, n.retryPause())
	}
	n.news.ring()
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
