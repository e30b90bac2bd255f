package faults

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// TestARollingUpgradeLosesNothing follows docs/upgrading.md, under a workload whose processes must all survive.
func TestARollingUpgradeLosesNothing(t *testing.T) {
	Slow(t)
	needPrevious(t)
	r := newTrial(t)
	defer r.rescue()
	needStore(r)
	l := newWorkload(startCluster(r, previousBin()))
	l.keepsProcesses = true
	schema := func() int {
		return Must(strconv.Atoi(l.database.query("SELECT max(version_id)::text FROM goose_db_version")[0]))
	}
	Equal(t, "the previous release's schema", schema(), previousSchema)

	// Beside the crew's, each node has two that nothing touches until all is new.
	w := l.extra
	for _, n := range l.nodes {
		w.labels = map[string]string{"node": n.name}
		for _, paused := range []bool{false, true} {
			m := w.create(w.fresh(), tree{})
			if w.write(m); paused {
				w.pauseWith(m, hutch.PauseOptions{Memory: new(true)})
			}
		}
	}
	stage := func(name string) {
		l.journal.Print("STAGE: ", name)
		l.awaitServices()
		l.awaitProgress(int64(len(l.crew) * len(steps)))
	}
	l.during(func() {
		stage("all old")
		l.admin(testhost.Bin(), "migrate")
		stage("migrated")
		Equal(t, "tries that failed by now", l.refusals.all()["internal"], 0)
		l.replicas[1].restart(previousBin())
		stage("an old replica has started on the new schema")
		for _, s := range slices.Concat(l.replicas, l.nodes) {
			s.restart(testhost.Bin())
			stage(s.name + " is new")
		}
	})
	if schema() <= previousSchema {
		t.Error("nothing was migrated")
	}
	l.review(testhost.Bin())
	l.finish()
	fmt.Printf("Operations that succeeded: %v\nTries that failed: %v\n", &l.done, &l.refusals)
	Equal(t, "internal errors", l.refusals.all()["internal"], 0)
}
