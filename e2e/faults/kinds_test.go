package faults

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/nodefleet/box"
	hutch "hutch.dev/hutch/sdk/go"
)

// kind is a kind of fault. Prepare runs while all is well, and returns what injects the fault and heals it.
type kind struct {
	name    string
	prepare func(*dice) (inject func())
	// aimed ones move sandboxes, or follow one of their own, so no two are under way at once.
	aimed bool
}

// dice are one fault's own, so that a seed gives the same faults however they interleave.
type dice struct {
	*workload
	*rand.Rand
}

func pick[T any](d *dice, items []T) T { return items[d.IntN(len(items))] }

// moment is within a lease.
func (d *dice) moment() time.Duration {
	return 200*time.Millisecond + time.Duration(d.Int64N(int64(1300*time.Millisecond)))
}

// span is now and then longer than a lease.
func (d *dice) span() time.Duration {
	if d.IntN(4) == 0 {
		return *lease + d.moment()
	}
	return d.moment()
}

func (l *workload) kinds() (all []kind) {
	add := func(name string, inject func(*dice)) {
		all = append(all, kind{name: name, prepare: func(d *dice) func() { return func() { inject(d) } }})
	}
	for _, s := range l.replicas {
		add("kill -9 of replica "+s.name, func(d *dice) { d.takeDown(s.service, syscall.SIGKILL) })
	}
	for _, s := range l.nodes {
		add("kill -9 of node "+s.name, func(d *dice) { d.takeDown(s.service, syscall.SIGKILL) })
	}
	add("kill -9 of PostgreSQL", func(d *dice) { d.takeDown(l.database.service, syscall.SIGKILL) })
	add("kill -9 of the store", func(d *dice) { d.takeDown(l.store.service, syscall.SIGKILL) })
	add("restart of PostgreSQL", func(d *dice) { d.takeDown(l.database.service, syscall.SIGINT) })

	add("partition of a node", func(d *dice) { d.partition(l.fromReplicas(pick(d, l.nodes).host)) })
	add("partition of PostgreSQL", func(d *dice) { d.partition(l.fromReplicas(l.database.host)) })
	add("outage of the store", func(d *dice) { d.partition(l.fromReplicas(l.store.host)) })
	add("partition of one replica from one node", func(d *dice) { d.partition(both(pick(d, l.replicas).address, pick(d, l.nodes).address)) })
	add("partition one way", func(d *dice) {
		peer := pick(d, []string{l.database.address, l.database.address, l.store.address, pick(d, l.nodes).address, pick(d, l.nodes).address})
		d.partition([]way{pick(d, both(pick(d, l.replicas).address, peer))})
	})
	add("partition of a replica's answers to clients", func(d *dice) {
		r := pick(d, l.replicas)
		d.partition([]way{{r.address, r.router}})
	})

	add("full disk of a node", func(d *dice) { d.fill(pick(d, l.nodes).service) })
	add("full disk of PostgreSQL", func(d *dice) { d.fill(l.database.service) })
	add("full disk of the store", func(d *dice) { d.fill(l.store.service) })

	return append(all,
		kind{"restore from a node that is cut off", func(d *dice) func() {
			return d.lose(func(n *server) func() { return l.cut(l.fromReplicas(n.host)...) })
		}, true},
		kind{"restore from a node that is killed", func(d *dice) func() {
			return d.lose(func(n *server) func() { return n.down(syscall.SIGKILL) })
		}, true},
		kind{"upgrade of a runtime under paused sandboxes", func(d *dice) func() { return d.upgrade(l.nodes[2]) }, true},
		kind{"upgrade of the agent under paused sandboxes", func(d *dice) func() { return d.upgrade(pick(d, l.nodes[:2])) }, true},
		kind{"drain of a node", func(d *dice) func() { return d.drain }, true},
	)
}

func (s *service) down(signal syscall.Signal) (up func()) {
	s.turn.Lock()
	_ = s.stop(signal)
	return func() {
		defer s.turn.Unlock()
		s.start()
	}
}

func (d *dice) takeDown(s *service, signal syscall.Signal) {
	defer s.down(signal)()
	d.sleep(d.moment())
}

func (c *cluster) fromReplicas(h *host) []way {
	return slices.Concat(both(c.replicas[0].address, h.address), both(c.replicas[1].address, h.address))
}

func (d *dice) partition(ways []way) {
	defer d.cut(ways...)()
	d.journal.Printf("cut: %v", ways)
	d.sleep(d.span())
}

func (d *dice) fill(s *service) {
	defer fill(s.dataDir())()
	d.journal.Printf("the disk of %s is full", s.name)
	d.sleep(time.Second + d.moment())
}

// lose keeps a node away until a sandbox of its has been restored on another, and is live there.
func (d *dice) lose(away func(*server) (back func())) func() {
	w := d.extra
	m := w.create(w.fresh(), tree{})
	m.waits = true
	w.write(m)
	w.snapshot(m)
	w.command(m)
	n := d.nodeOf(m.ID)
	d.await("the sandbox has a network", func() bool { return d.witness.heard(m.hostname, func(node string) bool { return node == n.address }) })
	return func() {
		d.journal.Printf("%s loses its node, %s", m.ID, n.name)
		func() {
			defer away(n)()
			m.waits = false
			d.await("sandbox "+m.ID+" is restored", func() bool {
				w.attend(m)
				return !m.restoredAt.IsZero()
			})
			d.await("sandbox "+m.ID+" has a network again", func() bool {
				w.compare(m)
				d.sleep(100 * time.Millisecond)
				return d.witness.heard(m.hostname, func(node string) bool { return node != n.address })
			})
		}()
		w.retire()
	}
}

// retire leaves the last sandbox be, so that it is still live when its old node is back.
func (w *worker) retire() {
	for len(w.members) > 1 {
		w.compare(w.members[0])
		w.end(w.members[0])
	}
}

func nextBin() string { return filepath.Join(testhost.Bin(), "next") }

// buildNextAgent makes a directory of programs like the tested ones, but for another build of the agent, and another version of runsc.
func buildNextAgent() error {
	if _, err := shell(`mkdir -p "$2"; ln -f "$1/hutch" "$2"; CGO_ENABLED=0 go build -trimpath -ldflags=-s -o "$2" ../../cmd/hutch-guest`, testhost.Bin(), nextBin()); err != nil {
		return err
	}
	path, err := exec.LookPath("runsc")
	if err != nil {
		return nil
	}
	// Building a second one would take minutes. The version is what runsc holds a checkpoint against.
	version := bytes.Fields(Must(exec.Command(path, "--version").Output()))[2]
	next := append(bytes.Clone(version[:len(version)-1]), '+')
	return os.WriteFile(filepath.Join(nextBin(), "runsc"), bytes.ReplaceAll(Must(os.ReadFile(path)), version, next), 0o755)
}

// upgrade restarts a node with the other build, while it has a paused sandbox.
func (d *dice) upgrade(n *server) func() {
	w := d.extra
	labels := w.labels
	w.labels = map[string]string{"node": n.name}
	m := w.create(w.fresh(), tree{})
	w.labels, m.waits = labels, true
	w.write(m)
	w.command(m)
	w.pauseWith(m, hutch.PauseOptions{Memory: new(true), WaitStored: d.IntN(2) == 0})
	return func() {
		n.restart(map[bool]string{true: testhost.Bin(), false: nextBin()}[n.bin == nextBin()])
		w.resume(m)
		// The kernel runtime's memory is frozen in place, with its old agent.
		if info := w.look(m); n.runtime == box.GVisor && (info.Restored != "files" || info.RestoredNote == "") {
			d.errorf("under another runsc, sandbox %s is restored from %q: %s", m.ID, info.Restored, info.RestoredNote)
		}
		w.end(m)
	}
}

func (d *dice) drain() {
	w, operator, n := d.extra, d.orgs[0].owner, pick(d, d.nodes[:2])
	o, end := hutch.DrainOptions{AllowRestart: d.IntN(4) > 0}, 2*time.Second+d.moment()
	insist(w, nil, "drain "+n.name, func(ctx context.Context) (*hutch.Node, error) { return operator.DrainNode(ctx, n.name, o) })
	d.sleep(end)
	d.uncordon(n.name)
}

func (l *workload) uncordon(name string) {
	insist(l.extra, nil, "uncordon "+name, func(ctx context.Context) (*hutch.Node, error) { return l.orgs[0].owner.UncordonNode(ctx, name) })
}
