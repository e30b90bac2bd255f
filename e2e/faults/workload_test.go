package faults

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	hutch "hutch.dev/hutch/sdk/go"
)

// mostMembers is how many sandboxes a worker keeps.
const mostMembers = 3

// workload is all that the orgs do to a cluster.
type workload struct {
	*cluster
	// crew works all the time. Extra is for the faults that need a sandbox of their own.
	crew  []*worker
	extra *worker
	// keepsProcesses means that nothing is asked for that would end a sandbox's processes, and so nothing may.
	keepsProcesses bool
	done, refusals tally
}

func newWorkload(c *cluster) *workload {
	l := &workload{cluster: c}
	hire := func(i int, runtime string) *worker {
		return &worker{
			workload: l, org: c.orgs[i%len(c.orgs)], name: fmt.Sprint("w", i), random: rand.New(rand.NewPCG(*seed, uint64(i))), labels: map[string]string{"runtime": runtime},
		}
	}
	for i, n := range []int{0, 0, 0, 0, 2} {
		l.crew = append(l.crew, hire(i+1, c.nodes[n].runtime))
	}
	l.extra = hire(0, c.nodes[0].runtime)
	return l
}

func (l *workload) workers() []*worker { return append(slices.Clone(l.crew), l.extra) }

// step takes the next of a deck of all steps, so that a short run has each.
func (w *worker) step() {
	if len(w.deck) == 0 {
		w.deck = append(slices.Sorted(maps.Keys(steps)), "write", "write", "write", "command", "command", "egress", "pause")
		w.random.Shuffle(len(w.deck), func(i, j int) { w.deck[i], w.deck[j] = w.deck[j], w.deck[i] })
	}
	if len(w.members) == 0 {
		w.create(w.fresh(), tree{})
	}
	steps[w.deck[0]](w, w.members[w.random.IntN(len(w.members))])
	for w.deck = w.deck[1:]; len(w.members) > mostMembers; {
		m := w.members[w.random.IntN(len(w.members))]
		if w.random.IntN(2) == 0 { // Or else it may end paused.
			w.compare(m)
		}
		w.end(m)
	}
	w.steps.Add(1)
}

// during keeps the crew at work until events returns, and every step has succeeded at least once.
func (l *workload) during(events func()) {
	var over atomic.Bool
	var group sync.WaitGroup
	defer group.Wait()
	defer over.Store(true)
	for _, w := range l.crew {
		group.Go(func() {
			defer l.rescue()
			for !over.Load() {
				w.step()
				w.sleep(150 * time.Millisecond)
			}
		})
	}
	events()
	l.await("every step has succeeded", func() bool {
		done := l.done.all()
		return !slices.ContainsFunc(slices.Collect(maps.Keys(steps)), func(name string) bool { return done[name] == 0 })
	})
}

// awaitProgress returns once the crew has finished so many more steps.
func (l *workload) awaitProgress(more int64) {
	finished := func() (sum int64) {
		for _, w := range l.crew {
			sum += w.steps.Load()
		}
		return sum
	}
	goal := finished() + more
	l.await("work goes on", func() bool { return finished() >= goal })
}

// review looks at all that a worker has been promised.
func (w *worker) review() {
	for _, m := range w.members {
		w.compare(m)
	}
	for len(w.snapshots) > 0 {
		w.end(w.openSnapshot())
	}
	if w.volume != nil {
		w.passVolume()
	}
	w.reviewRevisions()
}

func (w *worker) reviewRevisions() {
	for _, r := range w.revisions {
		w.compareRevision(r)
	}
	w.revisions = nil
}

// endAll terminates every sandbox, and then deletes all that the orgs have, acknowledged or not.
func (l *workload) endAll() {
	each(l.trial, l.workers(), func(w *worker) {
		for len(w.members) > 0 {
			w.end(w.members[0])
		}
		w.reviewRevisions()
	})
	each(l.trial, l.crew[:len(l.orgs)], func(w *worker) {
		client := w.org.agent
		for _, s := range insist(w, nil, "list snapshots", listing(func(ctx context.Context) iter.Seq2[*hutch.Snapshot, error] { return client.Snapshots(ctx, "") })) {
			w.remove("snapshot", s.Id, client.DeleteSnapshot)
		}
		for _, v := range insist(w, nil, "list volumes", listing(client.Volumes)) {
			w.remove("volume", v.Name, client.DeleteVolume)
		}
		for _, s := range insist(w, nil, "list workspaces", listing(client.Workspaces)) {
			w.remove("workspace", s.Name, client.DeleteWorkspace)
		}
	})
}

// listing makes one call of a list's pages.
func listing[T any](list func(context.Context) iter.Seq2[T, error]) func(context.Context) ([]T, error) {
	return func(ctx context.Context) (all []T, _ error) {
		for item, err := range list(ctx) {
			if err != nil {
				return nil, err
			}
			all = append(all, item)
		}
		return all, nil
	}
}
