package controlplane

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"hutch.dev/hutch/controlplane/db"
)

// watchDatabase finds the nodes that the database has something for.
func (w *watch) watchDatabase(ctx context.Context, group *sync.WaitGroup) {
	start := func(pause time.Duration, what string, job func() error) {
		group.Go(func() { w.every(ctx, pause, what, job) })
	}
	changes := ruleChanges{seen: db.ListRuleChangesParams{Next: math.MaxInt64}}
	_ = w.noteRuleChanges(ctx, &changes) // Before the nodes' first bundles are read, if it can be.
	start(tick, "find changed rules", func() error { return w.noteRuleChanges(ctx, &changes) })
	suspended := map[string]int64{}
	start(tick, "find suspended sandboxes", func() error { return w.noteSuspensions(ctx, &suspended) })
	if !w.repair {
		return
	}
	start(tick, "enforce timeouts", func() error { return w.expire(ctx) })
	start(time.Minute, "drop old changes of rules", func() error { return w.queries.DropOldRuleChanges(ctx) })
	start(compareEvery, "find unfinished work", func() error {
		names, err := w.queries.ListUnsettledNodes(ctx, startGrace.Seconds())
		w.ring(names, func(n *watcher) bell { return n.compare })
		return err
	})
}

func (w *watch) ring(nodes []string, which func(*watcher) bell) {
	for _, name := range nodes {
		if n := w.watcherOf(name); n != nil {
			which(n).ring()
		}
	}
}

// echoes are the looks at which an org's change is passed on: again, as a sandbox that had read the old rules may commit later.
var echoes = []int{0, 1, 4, 20}

// ruleChanges is how far a replica has read them.
type ruleChanges struct {
	seen db.ListRuleChangesParams
	// orgs has those that each of the last looks found, the latest first.
	orgs [21][]string
}

func (w *watch) noteRuleChanges(ctx context.Context, c *ruleChanges) error {
	found, err := w.queries.ListRuleChanges(ctx, c.seen)
	if err != nil {
		return err
	}
	next := ruleChanges{seen: db.ListRuleChangesParams{Next: found.Next, Open: found.Open}, orgs: [21][]string{found.OrgIds}}
	copy(next.orgs[1:], c.orgs[:])
	var orgs, nodes []string
	for _, look := range echoes {
		orgs = append(orgs, next.orgs[look]...)
	}
	if len(orgs) > 0 {
		if nodes, err = w.queries.ListNodesOfOrgs(ctx, orgs); err != nil {
			return err
		}
	}
	*c = next
	w.ring(slices.Concat(nodes, found.Nodes), func(n *watcher) bell { return n.rules })
	return nil
}

// noteSuspensions rings the nodes whose suspended sandboxes are not those of the last look.
func (w *watch) noteSuspensions(ctx context.Context, last *map[string]int64) error {
	rows, err := w.queries.DigestSuspensions(ctx)
	if err != nil {
		return err
	}
	now := make(map[string]int64, len(rows))
	var changed []string
	for _, row := range rows {
		if now[row.Node] = row.Digest; row.Digest != (*last)[row.Node] {
			changed = append(changed, row.Node)
		}
	}
	for name := range *last {
		if _, still := now[name]; !still {
			changed = append(changed, name)
		}
	}
	*last = now
	w.ring(changed, func(n *watcher) bell { return n.suspensions })
	return nil
}
