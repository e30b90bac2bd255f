package images

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// own is an installation that one test has to itself, and may stop.
type own struct {
	DataDir
	*Process
	t       *testing.T
	address string
	client  *hutch.Client
	sizes   int32
}

func install(t *testing.T, more ...string) *own {
	dir := Must(os.MkdirTemp(testhost.Dir(), "hutch-images-"))
	o := &own{DataDir: DataDir(filepath.Join(dir, "data")), t: t, address: FreeAddress()}
	o.start(more...)
	t.Cleanup(func() {
		if o.client.Close(); t.Failed() {
			t.Log(o.Output())
		}
		OK(t, o.Stop())
		OK(t, os.RemoveAll(dir))
	})
	return o
}

func (o *own) start(more ...string) {
	o.Process = Must(o.Start(testhost.Bin(), o.address, flags(more...)...))
	o.client = Must(o.Client())
}

// pooled returns how many boxes are no sandbox's, and how many of those are frozen.
func (o *own) pooled() (boxes, frozen int) {
	for _, dir := range Must(filepath.Glob(string(o.DataDir) + "/node/boxes/*")) {
		if _, err := os.Stat(dir + "/claim.json"); err == nil {
			continue
		}
		boxes++
		group := "hutch-" + filepath.Base(dir)
		var state []byte
		for line := range strings.Lines(string(Must(os.ReadFile("/proc/self/cgroup")))) {
			if _, parent, found := strings.Cut(strings.TrimSpace(line), ":freezer:"); found {
				state, _ = os.ReadFile(filepath.Join("/sys/fs/cgroup/freezer", parent, group, "freezer.state"))
			}
		}
		events, _ := os.ReadFile(filepath.Join("/sys/fs/cgroup", group, "cgroup.events"))
		if string(state) == "FROZEN\n" || strings.Contains(string(events), "frozen 1") {
			frozen++
		}
	}
	return boxes, frozen
}

func (o *own) awaitPooled(want int) {
	o.t.Helper()
	Eventually(o.t, fmt.Sprint(want, " boxes are pooled and frozen"), func() bool {
		boxes, frozen := o.pooled()
		return boxes == want && frozen == want
	})
}

func TestPoolsFollowDemandWithinOneBudget(t *testing.T) {
	Long(t)
	o := install(t, "--pool-budget", "3", "--max-sandboxes", "5")
	// It counts as fast as it can, but only while it runs.
	const tick = 50 * time.Millisecond
	Must(o.client.BuildTemplate(t.Context(), "ticking", hutch.Build{Image: busybox(), Start: shell("while echo >>/tmp/ticks; do sleep 0.05; done"), MemoryMiB: 128}))
	Must(o.client.BuildTemplate(t.Context(), "other", hutch.Build{Image: busybox(), MemoryMiB: 128}))
	use := func(template string) {
		sb := Must(o.client.Create(t.Context(), small(hutch.Options{Template: template})))
		Sh(t, sb, "test ! -e /tmp/used; touch /tmp/used")
		OK(t, sb.Terminate(t.Context()))
	}
	use("ticking")
	time.Sleep(10 * tick)
	o.awaitPooled(0)
	use("ticking")
	o.awaitPooled(1)

	const idle = 40 * tick
	time.Sleep(idle)
	sb := Create(t, o.client, small(hutch.Options{Template: "ticking"}))
	ticks := func() int { return Must(strconv.Atoi(Sh(t, sb, "cat /tmp/ticks | wc -l"))) }
	if n := ticks(); n >= int(idle/tick)/2 && !testhost.InLab() {
		t.Errorf("it ticked %d times in its pool", n)
	}
	Eventually(t, "it ticks again", func() bool { return ticks() > int(idle/tick) })
	var fromPool int
	conn := Must(o.Database(t.Context()))
	defer conn.Close(t.Context())
	OK(t, conn.QueryRow(t.Context(), `SELECT count(*) FROM `+Records+` WHERE sandbox_id = $1 AND details->>'from_pool' = 'true'`, sb.ID).Scan(&fromPool))
	Equal(t, "that it came from the pool", fromPool, 1)
	if testhost.InLab() {
		return
	}

	for range 4 {
		use("ticking")
		use("other")
	}
	o.awaitPooled(3)
	// Real sandboxes get the node's last places.
	for range 4 {
		Create(t, o.client, small(hutch.Options{Image: busybox(), Metadata: map[string]string{"n": unique("")}}))
	}
	o.awaitPooled(0)
}

func TestAKilledNodeFreesItsFrozenBoxesAndKeepsItsSandboxes(t *testing.T) {
	Long(t)
	o := install(t)
	Must(o.client.BuildTemplate(t.Context(), "app", hutch.Build{Image: busybox(), Start: shell("echo >>/tmp/starts"), Ready: shell("test -e /tmp/starts && ! pidof echo"), MemoryMiB: 128}))
	var sb *hutch.Sandbox
	for range 2 {
		sb = Must(o.client.Create(t.Context(), small(hutch.Options{Template: "app"})))
	}
	Must(sb.Files.WriteFile(t.Context(), "/note", []byte("kept")))
	o.awaitPooled(1)
	o.Kill()
	o.start()
	o.awaitPooled(0)
	Equal(t, "after kill -9", Sh(t, sb, "cat /note /etc/group | head -n 1; wc -l </tmp/starts"), "keptroot:x:0:\n1")

	// It starts again from its files, though its template has lost its name and the node its cache.
	OK(t, o.client.DeleteTemplate(t.Context(), "app"))
	admin(t, o.DataDir, "collect", "--grace", "0s", "--keep-cached", "0s")
	for _, layer := range o.cached() {
		OK(t, os.Remove(layer))
	}
	OK(t, o.Stop())
	o.start()
	Eventually(t, "its start command has run anew", func() bool { return Sh(t, sb, "cat /note; wc -l </tmp/starts") == "kept2" })
}
