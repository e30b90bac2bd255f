package survival

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/nodefleet/cores"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
	hutch "hutch.dev/hutch/sdk/go"
)

// fillPool leaves a node no room for a disk, until free is called. Allocating takes nothing of the host's.
func fillPool(t *testing.T, node *Process) (free func()) {
	filler := Must(os.Create(poolOf(t, node) + "/filler"))
	t.Cleanup(func() { filler.Close() })
	var room unix.Statfs_t
	OK(t, unix.Fstatfs(int(filler.Fd()), &room))
	OK(t, unix.Fallocate(int(filler.Fd()), 0, 0, int64(room.Bavail)*room.Bsize-32<<20))
	return func() { OK(t, filler.Truncate(0)) }
}

// cpusOf returns where the host's kernel lets any thread of a sandbox run, once that has asked for all CPUs.
func (y yard) cpusOf(sb *hutch.Sandbox) (cpus []int) {
	Sh(y.t, sb, "taskset ffffffffffffffff sleep 1000 >/dev/null 2>&1 & until pgrep -x sleep; do :; done")
	var group string
	for _, claim := range Must(filepath.Glob(y.path("node") + "/boxes/*/claim.json")) {
		if text, _ := os.ReadFile(claim); strings.Contains(string(text), sb.ID) {
			group = "/hutch-" + filepath.Base(filepath.Dir(claim))
		}
	}
	for _, process := range Must(filepath.Glob("/proc/[0-9]*")) {
		if groups, _ := os.ReadFile(process + "/cgroup"); group == "" || !strings.Contains(string(groups), group) {
			continue
		}
		for _, thread := range Must(filepath.Glob(process + "/task/*/status")) {
			status, _ := os.ReadFile(thread)
			if list := regexp.MustCompile(`Cpus_allowed_list:(.*)`).FindSubmatch(status); list != nil {
				cpus = append(cpus, Must(cgroup.ParseCPUs(string(list[1])))...)
			}
		}
	}
	slices.Sort(cpus)
	return slices.Compact(cpus)
}

func TestPinnedOrgsNeverShareACore(t *testing.T) {
	Slow(t)
	var allowed unix.CPUSet
	OK(t, unix.SchedGetaffinity(0, &allowed))
	var all []int
	for cpu := 0; len(all) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			all = append(all, cpu)
		}
	}
	host := Must(cores.Topology(os.DirFS("/"), all))
	if len(host) < 2 {
		t.Skip("NOT TESTED: pinning needs a host with two cores.")
	}
	parallel(t)
	y, ctx := newYard(t), t.Context()
	orgs := []*hutch.Client{y.clients[0]}
	for _, name := range []string{"b", "c"} {
		key, _ := y.signUp(name + "@example.com")
		orgs = append(orgs, y.client(y.urls[0], key))
	}
	a, b, c := orgs[0], orgs[1], orgs[2]
	sharing := func(one, other *hutch.Sandbox) bool {
		ours, theirs := y.cpusOf(one), y.cpusOf(other)
		Equal(t, "both have CPUs", len(ours) > 0 && len(theirs) > 0, true)
		return slices.ContainsFunc(host, func(core cores.Core) bool {
			in := func(cpu int) bool { return slices.Contains(core, cpu) }
			return slices.ContainsFunc(ours, in) && slices.ContainsFunc(theirs, in)
		})
	}
	restart := func() {
		y.node.Kill()
		// It inherits two cores, however many the host has.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var two unix.CPUSet
		for _, cpu := range slices.Concat(host[0], host[1]) {
			two.Set(cpu)
		}
		OK(t, unix.SchedSetaffinity(0, &two))
		defer func() { OK(t, unix.SchedSetaffinity(0, &allowed)) }()
		y.startNode("--pin-cpus")
	}

	if testhost.Runtime() == "kernel" { // The others' guests have no say in the host's affinity.
		first, second := Must(a.Create(ctx, small)), Must(b.Create(ctx, small))
		Equal(t, "sharing, without pinning", sharing(first, second), true)
		y.node.Kill()
		refused := Must(Start(testhost.Bin(), y.path("refused.log"), nil, "node", "--identity", y.path("node.pem"), "--data-dir", y.path("node"), "--listen", y.nodeAddress, "--pin-cpus"))
		Contains(t, refused.Await(func() bool { return false }).Error(), "started without --pin-cpus")
		y.startNode()
		for _, sb := range []*hutch.Sandbox{first, second} {
			OK(t, sb.Terminate(ctx))
		}
		Eventually(t, "they are gone", func() bool { return y.claims("node") == 0 })
	}
	restart()
	var pooled *hutch.Sandbox
	Eventually(t, "a box is taken from the pool", func() bool {
		boxes := Must(filepath.Glob(y.path("node") + "/boxes/*"))
		if pooled, _ = a.Create(ctx, hutch.Options{}); pooled == nil {
			return false
		}
		found := slices.ContainsFunc(boxes, func(box string) bool { return Err(os.Stat(box+"/claim.json")) == nil })
		return found || pooled.Terminate(ctx) != nil
	})
	Equal(t, "its CPUs", y.cpusOf(pooled), []int(host[0]))
	forks := Must(pooled.Fork(ctx, len(host[0]), hutch.ForkOptions{}))
	Equal(t, "with more of its org, while nobody else is there", len(y.cpusOf(pooled)), len(host[0])+len(host[1]))

	theirs := Must(b.Create(ctx, small))
	Equal(t, "sharing", sharing(pooled, theirs) || sharing(forks[0], theirs), false)
	Contains(t, Refused(t, Err(c.Create(ctx, small)), "no_capacity").Text(), "no free core")
	Contains(t, fmt.Sprint(Err(c.BuildTemplate(ctx, "t", hutch.Build{Dockerfile: "FROM base\nRUN true"}))), "no free core")
	Contains(t, y.must("node", "one"), "0 free of 2")

	was := y.cpusOf(theirs)
	restart()
	Eventually(t, "the node is back", func() bool { return Err(theirs.Exec(ctx, hutch.Argv("true"))) == nil })
	Equal(t, "after a restart", y.cpusOf(theirs), was)
	Eventually(t, "it still has no core", func() bool { return strings.Contains(fmt.Sprint(Err(c.Create(ctx, small))), "no free core") })

	Must(theirs.Pause(ctx, hutch.PauseOptions{Memory: new(false), WaitStored: true}))
	third := Must(c.Create(ctx, small))
	Equal(t, "sharing, with the core that was freed", sharing(pooled, third), false)
	Refused(t, Err(theirs.Resume(ctx, hutch.ResumeOptions{})), "no_capacity")
	OK(t, third.Terminate(ctx))
	Must(theirs.Resume(ctx, hutch.ResumeOptions{}))
	Equal(t, "sharing, after a resume", sharing(pooled, theirs), false)
	Must(forks[0].Pause(ctx, hutch.PauseOptions{}))
	Equal(t, "sharing, after one with memory", sharing(forks[0], theirs), false)

	y.annex("two", nil, "--max-sandboxes", "1")
	Equal(t, "an org without a core goes elsewhere", y.where(Must(c.Create(ctx, small))), "two running")
}
