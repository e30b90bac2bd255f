package faults

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
)

// review looks at everything, while no fault is under way and nobody works. It collects first, which must take nothing that is needed.
func (l *workload) review(bin string) {
	l.journal.Print("REVIEW")
	l.collect(bin)
	each(l.trial, l.workers(), (*worker).review)
}

// reviewMidway has what finish does again.
func (l *workload) reviewMidway() {
	l.settle("strays", l.strays)
	l.reviewRecords()
}

func (l *workload) reviewRecords() {
	l.report("duplicates", l.witness.duplicates())
	for _, r := range always {
		l.report(r.broken, l.database.query(r.find))
	}
	l.reviewChains()
}

// strays finds sandboxes that no worker knows, and copies beyond one of those that they do.
func (l *workload) strays() (problems []string) {
	known, copies := map[string]bool{}, map[string]int{}
	for _, w := range l.workers() {
		for _, m := range w.members {
			known[m.ID] = true
		}
	}
	for _, id := range l.database.query("SELECT id FROM sandboxes WHERE ended_at IS NULL") {
		if !known[id] {
			problems = append(problems, "nobody was told of sandbox "+id)
		}
	}
	for _, n := range l.nodes {
		for _, path := range Must(filepath.Glob(n.nodeDir() + "/boxes/*/claim.json")) {
			var claim struct {
				ID string `json:"sandbox_id"`
			}
			data, _ := os.ReadFile(path)
			_ = json.Unmarshal(data, &claim)
			if copies[claim.ID]++; !known[claim.ID] || copies[claim.ID] > 1 {
				problems = append(problems, fmt.Sprintf("node %s has a copy of sandbox %q", n.name, claim.ID))
			}
		}
	}
	return problems
}

// onNodes returns the files that match.
func (c *cluster) onNodes(patterns ...string) (paths []string) {
	for _, n := range c.nodes {
		for _, pattern := range patterns {
			paths = append(paths, Must(filepath.Glob(filepath.Join(n.nodeDir(), pattern)))...)
		}
	}
	return paths
}

// leftOnNodes is for nodes that have stopped, and so have emptied their pools.
func (c *cluster) leftOnNodes() []string {
	return append(c.onNodes("boxes/*", "disks/*.ext4", "disks/*.scratch", "disks/saved.v1/*"), slices.DeleteFunc(c.beforeNodes.New(), c.isService)...)
}

func (l *workload) heldQuota() (problems []string) {
	for _, o := range l.orgs {
		quota := insist(l.extra, nil, "get the quota", o.owner.Quota)
		for _, limit := range quota.Limits {
			if limit.GetHeld() != 0 || quota.Waiting != 0 {
				problems = append(problems, fmt.Sprintf("org %s holds %d of %s, and %d wait", o.id, limit.GetHeld(), limit.Name, quota.Waiting))
			}
		}
	}
	return problems
}

func (l *workload) leftInStore() []string {
	return slices.Concat(l.store.objects(), l.database.query("SELECT 'row of ' || location FROM store_objects"))
}

// finish ends and deletes all, after which nothing may be left.
func (l *workload) finish() {
	l.journal.Print("FINISH")
	l.endAll()
	// What may be under way is spared for a minute or an hour, and those pass here.
	l.database.query("UPDATE snapshots SET created_at = created_at - interval '1 hour', storing_at = storing_at - interval '1 hour'")
	l.settle("strays", l.strays)
	for _, r := range atTheEnd {
		l.settle(r.broken, func() []string { return l.database.query(r.find) })
	}
	l.together(func() {
		l.settle("objects left in the store", func() []string {
			l.database.query("UPDATE store_trash SET due = now()")
			l.collect(testhost.Bin())
			return l.leftInStore()
		})
		l.settle("quota that is held", l.heldQuota)
	}, func() {
		l.settle("snapshots left on nodes", func() []string { return l.onNodes("disks/saved.v1/*") })
	})
	l.reviewRecords()
	each(l.trial, l.nodes, func(n *server) { check(n.stop(syscall.SIGTERM)) })
	l.settle("left on nodes", l.leftOnNodes)
	l.journal.Print("DONE")
}

// isService tells the other hosts' processes, which have been started again since beforeNodes.
func (c *cluster) isService(item string) bool {
	for _, s := range []*service{c.database.service, c.store.service, c.replicas[0].service, c.replicas[1].service} {
		s.mu.Lock()
		pid := s.process.Pid
		s.mu.Unlock()
		var found int
		if _, err := fmt.Sscanf(item, "process %d", &found); err == nil && (found == pid || s.forks && strings.HasSuffix(item, "(postgres)")) {
			return true
		}
	}
	return false
}
