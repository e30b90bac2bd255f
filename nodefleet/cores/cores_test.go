package cores

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func host(siblings ...string) fs.FS {
	files := fstest.MapFS{}
	for cpu, list := range siblings {
		files[fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu)] = &fstest.MapFile{Data: []byte(list + "\n")}
	}
	return files
}

func TestTopologies(t *testing.T) {
	for _, c := range []struct {
		host    fs.FS
		allowed []int
		want    string
	}{
		{host("0,2", "1,3", "0,2", "1,3"), []int{0, 1, 2, 3}, "[[0 2] [1 3]]"},
		{host("0-1", "0-1", "2", "3"), []int{0, 1, 2, 3}, "[[0 1] [2] [3]]"},
		{host("0-3", "0-3", "0-3", "0-3"), []int{0, 1, 2, 3}, "[[0 1 2 3]]"},
		{host("0,2", "1,3", "0,2", "1,3"), []int{0, 1, 3}, "[[1 3]]"},
		{host("0,2", "1,3", "0,2", "1,3"), []int{0, 1}, "no whole core"},
		{host("0"), []int{0, 1}, "cpu1/topology/thread_siblings_list"},
		{host("0-x"), []int{0}, "no list of CPUs"},
		{host(""), []int{0}, "lacks the CPU itself"},
	} {
		if cores, err := Topology(c.host, c.allowed); !strings.Contains(fmt.Sprint(cores, err), c.want) {
			t.Errorf("got %v and %v, want %s", cores, err, c.want)
		}
	}
}

// world has the cpusets of a host. At each write, it checks that no two orgs have threads of one core.
type world struct {
	*testing.T
	cores []Core
	sets  []*cpuset
	// failing says whether a write fails.
	failing func() bool
}

type cpuset struct {
	*world
	org  string
	vcpu int32
	cpus []int
	seat *Seat
	gone bool
}

func (s *cpuset) Pinned() ([]int, error) {
	if s.gone {
		return nil, fs.ErrNotExist
	}
	return s.cpus, nil
}

func (s *cpuset) Pin(cpus []int) error {
	if s.gone {
		return fs.ErrNotExist
	} else if s.failing() {
		return errors.New("the write has failed")
	}
	s.cpus = cpus
	for _, core := range s.cores {
		var users []string
		for _, set := range s.sets {
			if slices.ContainsFunc(core, func(cpu int) bool { return slices.Contains(set.cpus, cpu) }) && !slices.Contains(users, set.org) {
				users = append(users, set.org)
			}
		}
		if len(users) > 1 {
			s.Fatalf("%v share the core %v", users, core)
		}
	}
	if len(cpus) < int(s.vcpu) {
		s.Fatalf("%d vCPUs have only %v", s.vcpu, cpus)
	}
	return nil
}

func (w *world) start(d *Dealer, org string, vcpu int32) (set *cpuset, err error) {
	set = &cpuset{world: w, org: org, vcpu: vcpu}
	if set.seat, err = d.Take(org, vcpu); err == nil {
		w.sets = append(w.sets, set)
		if err = set.seat.Confine(set); err != nil {
			w.end(set)
		}
	}
	return set, err
}

func (w *world) end(set *cpuset) {
	w.sets, set.gone = slices.DeleteFunc(w.sets, func(s *cpuset) bool { return s == set }), true
	set.seat.Leave()
}

func (w *world) restart() (*Dealer, error) {
	d := NewDealer(w.cores)
	for _, set := range w.sets {
		set.seat, _ = d.Adopt(set.org, set.vcpu, set)
	}
	return d, d.Settle()
}

func TestAnOrgUsesIdleCoresAndGivesThemBack(t *testing.T) {
	w := &world{T: t, cores: []Core{{0, 3}, {1, 4}, {2, 5}}, failing: func() bool { return false }}
	d := NewDealer(w.cores)
	var log []string
	start := func(org string, vcpu int32) *cpuset {
		set, err := w.start(d, org, vcpu)
		log = append(log, fmt.Sprint(org, w.sets[0].cpus, set.cpus, errors.Is(err, ErrNoneFree), d.Stock().Free))
		return set
	}
	start("a", 2)
	start("a", 2)
	start("a", 1)
	start("b", 1)
	start("c", 3)
	c := start("c", 2)
	start("d", 1)
	w.end(c)
	start("b", 1)
	want := []string{
		"a[0 3] [0 3] false 2", "a[0 1 3 4] [0 1 3 4] false 2", "a[0 1 2 3 4 5] [0 1 2 3 4 5] false 2", "b[0 1 3 4] [2 5] false 1",
		"c[0 1 3 4] [] true 1", "c[0 3] [1 4] false 0", "d[0 3] [] true 0", "b[0 1 3 4] [2 5] false 1",
	}
	if !slices.Equal(log, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(log, "\n"), strings.Join(want, "\n"))
	}
	w.cores = w.cores[:1]
	if _, err := w.restart(); err == nil || !strings.Contains(err.Error(), "need 2 cores, and there are 1") {
		t.Errorf("on a host that has lost cores: %v", err)
	}
}

func TestNoTwoOrgsEverShareACore(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	outcomes := map[string]int{}
	for round := range 200 {
		count, threads, faulty := 1+random.IntN(8), 1<<random.IntN(3), round%2 == 0
		w := &world{T: t, cores: make([]Core, count), failing: func() bool { return faulty && random.IntN(20) == 0 }}
		for cpu := range count * threads {
			w.cores[cpu%count] = append(w.cores[cpu%count], cpu)
		}
		d := NewDealer(w.cores)
		for range 60 {
			switch step := random.IntN(10); {
			case step < 6:
				org, vcpu := fmt.Sprint(random.IntN(5)), 1+random.Int32N(4)
				largest, needed := map[string]int32{org: vcpu}, 0
				for _, set := range w.sets {
					largest[set.org] = max(largest[set.org], set.vcpu)
				}
				for _, most := range largest {
					needed += (int(most) + threads - 1) / threads
				}
				_, err := w.start(d, org, vcpu)
				if outcomes[fmt.Sprint(err)]++; errors.Is(err, ErrNoneFree) != (needed > count) || !faulty && err != nil && needed <= count {
					t.Fatalf("%d of %d cores are needed: %v", needed, count, err)
				}
			case step < 9 && len(w.sets) > 0:
				w.end(w.sets[random.IntN(len(w.sets))])
			default:
				for err := ErrNoneFree; err != nil; {
					d, err = w.restart()
				}
			}
		}
	}
	if outcomes["<nil>"] == 0 || outcomes[ErrNoneFree.Error()] == 0 || len(outcomes) < 4 {
		t.Errorf("the outcomes were %v", outcomes)
	}
}
