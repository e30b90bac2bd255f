package fleet

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/warmth"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

var tenantImage = &nodev1.Template{Scope: "scope", Layers: []*nodev1.ImageLayer{{Digest: "sha256:base"}, {Digest: "sha256:top"}}}

// alike returns a fleet of idle nodes, named from 0, after change has had each.
func alike(count int, change func(i int, n *Node, s *nodev1.GetStatusResponse)) *Fleet {
	f := &Fleet{nodes: map[string]*Node{}}
	for i := range count {
		n := &Node{Name: fmt.Sprint(i), settings: Settings{Labels: map[string]string{"zone": "a", "rack": fmt.Sprint(i)}}}
		status := &nodev1.GetStatusResponse{
			Runtime: "gvisor", Tier: "gvisor", Cpus: 16, MemoryMib: 64 << 10, MaxSandboxes: 1000,
			Templates: map[string]string{"base": "b", "python": "p"}, TemplateDigests: []string{"b", "p"},
		}
		n.up.Store(true)
		n.heard.Store(time.Now().UnixNano())
		change(i, n, status)
		slices.Sort(status.Warm)
		n.status.Store(status)
		if len(status.Warm) > 0 {
			n.recent.reset(status)
		}
		f.nodes[n.Name] = n
	}
	return f
}

func usual() Need {
	return Need{OrgID: "org", MinTier: "gvisor", Template: "base", VCPU: 1, MemoryMiB: 1024, DiskMiB: 4096}
}

func ofImage() Need {
	need := usual()
	need.Template, need.Image, need.ImageDigest = "", tenantImage, "image"
	return need
}

func chosen(t *testing.T, f *Fleet, need Need) string {
	t.Helper()
	place, err := f.Place(need)
	if err != nil {
		return string(fault.From(err).Code)
	}
	return place.Node.Name
}

func TestWhatMakesANodeTheWorseChoice(t *testing.T) {
	for name, worsen := range map[string]func(*Node, *nodev1.GetStatusResponse){
		"more sandboxes":   func(n *Node, _ *nodev1.GetStatusResponse) { n.load.Store(500) },
		"committed memory": func(_ *Node, s *nodev1.GetStatusResponse) { s.CommittedMemoryMib = 64 << 10 },
		"committed vCPUs":  func(_ *Node, s *nodev1.GetStatusResponse) { s.CommittedVcpu = 64 },
		"short of memory":  func(_ *Node, s *nodev1.GetStatusResponse) { s.ShortOfMemory = true },
		"short of disk":    func(_ *Node, s *nodev1.GetStatusResponse) { s.ShortOfRoom = true },
		"near its cap":     func(n *Node, _ *nodev1.GetStatusResponse) { n.settings.Cap = 2 },
		"a refusal":        func(n *Node, _ *nodev1.GetStatusResponse) { n.Refused() },
		"starts under way": func(n *Node, _ *nodev1.GetStatusResponse) { n.recent.starting.Store(16) },
		"cordoned":         func(n *Node, _ *nodev1.GetStatusResponse) { n.settings.Cordoned = true },
		"no core for the org": func(_ *Node, s *nodev1.GetStatusResponse) {
			s.Cores = &nodev1.Cores{Threads: 2, Held: map[string]int32{"other": 8}}
		},
	} {
		for _, want := range []string{"0", "1"} {
			// The first has the fewer sandboxes, and wins until it is made worse.
			f := alike(2, func(i int, n *Node, s *nodev1.GetStatusResponse) {
				if i == 1 {
					n.load.Store(100)
				} else if want == "1" {
					worsen(n, s)
				}
			})
			if got := chosen(t, f, usual()); got != want {
				t.Errorf("%s: got %s, want %s", name, got, want)
			}
		}
	}
}

func TestTheOnlyNodeIsUsedHoweverOvercommitted(t *testing.T) {
	f := alike(1, func(_ int, n *Node, s *nodev1.GetStatusResponse) {
		n.load.Store(999)
		s.Cpus, s.MemoryMib, s.CommittedVcpu, s.CommittedMemoryMib, s.ShortOfMemory = 2, 24<<10, 999, 999<<10, true
	})
	need := usual()
	need.Roomy = true
	got := []string{chosen(t, f, need)}
	f.nodes["0"].load.Add(1)
	got = append(got, chosen(t, f, need), chosen(t, f, usual()))
	if !slices.Equal(got, []string{"0", "no_capacity", "0"}) {
		t.Errorf("with room, full, and full by a count that may be stale: %v", got)
	}
}

func TestWhoMayUseACordonedNode(t *testing.T) {
	f := alike(1, func(_ int, n *Node, _ *nodev1.GetStatusResponse) { n.settings.Cordoned = true })
	var got []string
	for _, need := range []Need{{}, {Prefer: "0"}, {Only: "0"}, {Steady: true}, {Passing: true}, {MemoryOn: "0"}} {
		need.MinTier = "gvisor"
		got = append(got, chosen(t, f, need))
	}
	if want := []string{"no_capacity", "no_capacity", "no_capacity", "0", "0", "0"}; !slices.Equal(got, want) || len(f.Capacities()) > 0 {
		t.Errorf("got %v and %v, want %v", got, f.Capacities(), want)
	}
}

func TestANodeThatHasTheTemplateIsFoundUntilItIsBusy(t *testing.T) {
	top, base := warmth.Layer("scope", "top"), warmth.Layer("scope", "base")
	for _, c := range []struct {
		name  string
		nodes int
		need  Need
		warm  uint64
		vcpu  int64
		want  bool
	}{
		{"all layers, among many", 1000, ofImage(), top, 16, true},
		{"all layers, and busy", 1000, ofImage(), top, 64, false},
		{"another org's layers", 1000, ofImage(), warmth.Layer("other", "top"), 16, false},
		{"the base layer", 4, ofImage(), base, 8, true},
		{"a pooled box", 4, usual(), warmth.Pool("", "b", 1, 1024, 4096), 4, true},
		{"a pooled box of another size", 4, usual(), warmth.Pool("", "b", 1, 2048, 4096), 4, false},
	} {
		f := alike(c.nodes, func(i int, _ *Node, s *nodev1.GetStatusResponse) {
			if i == 0 {
				s.Warm, s.CommittedVcpu = []uint64{c.warm}, c.vcpu
			}
		})
		for range 20 {
			if got := chosen(t, f, c.need); (got == "0") != c.want {
				t.Fatalf("%s: got node %s", c.name, got)
			}
		}
	}
}

func TestReplicasWithOneStaleViewDontStampede(t *testing.T) {
	f := alike(1000, func(i int, n *Node, _ *nodev1.GetStatusResponse) { n.load.Store(int32(i / 2)) })
	given := map[string]int{}
	for range 1000 { // Each as by another replica, which knows of none of the others' starts.
		given[chosen(t, f, usual())]++
	}
	for name, count := range given {
		if count > 100 {
			t.Errorf("node %s got %d of 1000", name, count)
		}
	}

	// In a small fleet, a replica's own burst is spread although one node is far emptier.
	f = alike(3, func(i int, n *Node, _ *nodev1.GetStatusResponse) { n.load.Store(int32(min(i, 1) * 300)) })
	clear(given)
	for range 90 {
		name := chosen(t, f, usual())
		f.nodes[name].noteStart(&nodev1.CreateSandboxRequest{Vcpu: 1, MemoryMib: 1024})
		given[name]++
	}
	if given["0"] > 50 || given["0"] <= given["1"] {
		t.Errorf("a burst went to %v", given)
	}
}

// large returns a fleet of 1,000, and needs that make Place look at ever more of it.
func large() (*Fleet, *Fleet, map[string]Need) {
	random := rand.New(rand.NewPCG(1, 2))
	busy := func(_ int, n *Node, s *nodev1.GetStatusResponse) {
		n.load.Store(random.Int32N(200))
		for range 256 {
			s.Warm = append(s.Warm, random.Uint64())
		}
	}
	labelled := usual()
	labelled.Labels = map[string]string{"zone": "a", "rack": "7"}
	full := alike(1000, func(_ int, n *Node, _ *nodev1.GetStatusResponse) { n.load.Store(1000) })
	return alike(1000, busy), full, map[string]Need{"built-in": usual(), "cached-nowhere": ofImage(), "one-has-the-labels": labelled}
}

func TestPlacingAllocatesNothingForEachNode(t *testing.T) {
	f, _, needs := large()
	for name, need := range needs {
		if allocations := testing.AllocsPerRun(10, func() { _, _ = f.Place(need) }); allocations > 4 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

func BenchmarkPlace(b *testing.B) {
	f, full, needs := large()
	run := func(name string, call func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				call()
			}
		})
	}
	for name, need := range needs {
		run(name, func() { _, _ = f.Place(need) })
	}
	run("all-full", func() { _, _ = full.Place(usual()) })
	run("capacities", func() { f.Capacities("1", "2", "3", "4", "5", "6", "7", "8") })
	run("open", func() { f.Open("org") })
	run("has-template", func() { f.HasTemplate("org", "python") })
}
