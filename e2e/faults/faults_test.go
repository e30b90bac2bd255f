package faults

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
)

const (
	// reviewEvery is how many faults pass between two looks at everything.
	reviewEvery = 100
	// stepsPerFault is the least work that must succeed before the next faults come.
	stepsPerFault = 3
)

func TestFaults(t *testing.T) {
	Slow(t)
	r, began := newTrial(t), time.Now()
	defer r.rescue()
	needStore(r)
	l := newWorkload(startCluster(r, testhost.Bin()))
	var injected tally
	defer func() {
		fmt.Printf("Seed %d, in %v.\nFaults: %v\nOperations that succeeded: %v\nTries that failed: %v\nConnections that reached the outside: %d\n",
			*seed, time.Since(began).Round(time.Second), &injected, &l.done, &l.refusals, l.witness.connections())
	}()
	kinds := slices.DeleteFunc(l.kinds(), func(k kind) bool { return !regexp.MustCompile(*only).MatchString(k.name) })
	if len(kinds) == 0 {
		t.Fatalf("no kind of fault matches %q", *only)
	}
	random := rand.New(rand.NewPCG(*seed, 1<<32))
	for rounds := schedule(random, kinds, *faultCount); len(rounds) > 0 && !t.Failed(); {
		l.during(func() {
			l.awaitProgress(int64(len(l.crew)))
			for goal := injected.total() + reviewEvery; len(rounds) > 0 && injected.total() < goal && !t.Failed(); rounds = rounds[1:] {
				l.inject(random, rounds[0], &injected)
			}
		})
		if l.review(testhost.Bin()); len(rounds) > 0 {
			l.reviewMidway()
		}
		t.Logf("%v: all is reviewed after %d faults and %d operations", time.Since(began).Round(time.Second), injected.total(), l.done.total())
	}
	if l.finish(); !t.Failed() {
		t.Run("each check can fail", func(t *testing.T) { plantDamage(t, l) })
	}
}

// schedule deals faults like cards, so that every kind comes before any comes again. Those of a round overlap.
func schedule(random *rand.Rand, kinds []kind, count int) (rounds [][]kind) {
	if count <= 0 {
		count = len(kinds)
	}
	for count > 0 {
		deck := slices.Clone(kinds)
		random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		deck = deck[:min(count, len(deck))]
		count -= len(deck)
		var dealt [][]kind
		for _, k := range deck {
			if k.aimed {
				dealt = append(dealt, []kind{k})
			}
		}
		dealt = append(dealt, make([][]kind, max(0, (len(deck)+2)/3-len(dealt)))...)
		for _, k := range deck {
			if i := random.IntN(len(dealt)); !k.aimed {
				dealt[i] = append(dealt[i], k)
			}
		}
		random.Shuffle(len(dealt), func(i, j int) { dealt[i], dealt[j] = dealt[j], dealt[i] })
		rounds = append(rounds, slices.DeleteFunc(dealt, func(round []kind) bool { return len(round) == 0 })...)
	}
	return rounds
}

// inject returns once a round's faults have healed, and work goes on.
func (l *workload) inject(random *rand.Rand, round []kind, injected *tally) {
	var faults []func()
	for _, k := range round {
		d := &dice{l, rand.New(rand.NewPCG(random.Uint64(), 0))}
		inject := k.prepare(d)
		faults = append(faults, func() {
			l.sleep(d.moment() / 2)
			l.journal.Printf("FAULT: %s", k.name)
			injected.add(k.name)
			inject()
			l.journal.Printf("HEALED: %s", k.name)
		})
	}
	l.together(faults...)
	l.awaitServices()
	// A drain whose caller had hung up may have come after its end.
	for _, name := range l.database.query("SELECT name FROM nodes WHERE cordoned_at IS NOT NULL") {
		l.uncordon(name)
	}
	l.journal.Print("ALL SERVE")
	l.awaitProgress(int64(stepsPerFault * len(round)))
}
