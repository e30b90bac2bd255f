package faults

import (
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
)

// trial is a test with many goroutines, any of which may end it.
type trial struct {
	t       *testing.T
	dir     string
	journal *log.Logger
	halted  atomic.Bool
}

type halt struct{}

func newTrial(t *testing.T) *trial {
	r := &trial{t: t, dir: Must(os.MkdirTemp(testhost.Dir(), "faults-"))}
	check(os.Chmod(r.dir, 0o755))
	check(os.Mkdir(r.path("logs"), 0o700))
	file := Must(os.Create(r.path("logs/test.log")))
	r.journal = log.New(file, "", log.Ltime|log.Lmicroseconds|log.LUTC)
	t.Cleanup(func() {
		if file.Close(); t.Failed() {
			kept := Must(os.MkdirTemp("/var/tmp", "hutch-faults-"))
			t.Logf("the logs of the test and of each process, and some tables, are in %s", kept)
			OK(t, os.CopyFS(kept, os.DirFS(r.path("logs"))))
		}
		OK(t, os.RemoveAll(r.dir))
	})
	return r
}

func (r *trial) path(name ...string) string { return filepath.Join(r.dir, filepath.Join(name...)) }

// errorf fails the test, which goes on.
func (r *trial) errorf(format string, args ...any) {
	r.journal.Printf("FAIL: "+format, args...)
	r.t.Errorf(time.Now().UTC().Format("15:04:05.000 ")+format, args...)
}

func (r *trial) report(what string, problems []string) {
	if len(problems) > 0 {
		r.errorf("%s (%d):\n%s", what, len(problems), strings.Join(problems[:min(len(problems), 10)], "\n"))
	}
}

// fatalf ends this goroutine's work, and the others' at their next wait.
func (r *trial) fatalf(format string, args ...any) {
	r.errorf(format, args...)
	panic(halt{})
}

// rescue is deferred by each goroutine, as a crash would leave the cluster running.
func (r *trial) rescue() {
	if cause := recover(); cause != nil {
		if r.halted.Store(true); cause != (halt{}) {
			r.errorf("%v\n%s", cause, debug.Stack())
		}
	}
}

func (r *trial) cleanUp(step func()) {
	r.t.Cleanup(func() {
		defer r.rescue()
		r.halted.Store(false)
		step()
	})
}

func (r *trial) sleep(d time.Duration) {
	if time.Sleep(d); r.halted.Load() {
		panic(halt{})
	}
}

func (r *trial) await(what string, done func() bool) {
	for deadline := time.Now().Add(patience); !done(); r.sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.fatalf("still waiting until %s", what)
		}
	}
}

// settle is for what repairs take away in their own time.
func (r *trial) settle(what string, find func() []string) {
	problems := find()
	for deadline := time.Now().Add(patience / 2); len(problems) > 0 && time.Now().Before(deadline); problems = find() {
		r.sleep(200 * time.Millisecond)
	}
	r.report(what, problems)
}

// each works on all items at once.
func each[T any](r *trial, items []T, work func(T)) {
	var group sync.WaitGroup
	for _, item := range items {
		group.Go(func() {
			defer r.rescue()
			work(item)
		})
	}
	group.Wait()
	r.sleep(0)
}

func (r *trial) together(steps ...func()) { each(r, steps, func(step func()) { step() }) }

// tally counts by name.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *tally) add(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[name]++
}

func (c *tally) all() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.counts)
}

func (c *tally) total() (sum int) {
	for _, count := range c.all() {
		sum += count
	}
	return sum
}

func (c *tally) String() string {
	text, counts := fmt.Sprint(c.total()), c.all()
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		text += fmt.Sprintf("\n%8d  %s", counts[name], name)
	}
	return text
}
