package e2e

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/nodefleet/box"
	hutch "hutch.dev/hutch/sdk/go"
)

func create(t *testing.T) *hutch.Sandbox { return Create(t, client, hutch.Options{}) }

// can reports whether a sandbox declares a capability.
func can(t *testing.T, sb *hutch.Sandbox, capability string) bool {
	return slices.Contains(Must(sb.Info(t.Context())).Capabilities, capability)
}

func listIDs(t *testing.T, c *hutch.Client, filter hutch.Filter) []string {
	t.Helper()
	var ids []string
	for info, err := range c.List(t.Context(), filter) {
		OK(t, err)
		ids = append(ids, info.Id)
	}
	return ids
}

func TestCreateGivesWhatWasAskedFor(t *testing.T) {
	sb := Create(t, client, hutch.Options{
		VCPU: int32(min(2, runtime.NumCPU())), MemoryMiB: 256, DiskMiB: 512, Timeout: 5 * time.Minute,
		Env: map[string]string{"GREETING": "it's \"here\"\n$HOME"}, Metadata: map[string]string{"job": "7"},
	})
	if !regexp.MustCompile(`^[a-z0-9]{26}$`).MatchString(sb.ID) {
		t.Errorf("id %q", sb.ID)
	}
	info := Must(sb.Info(t.Context()))
	Equal(t, "info", fmt.Sprint(info.State, " ", info.Template, " ", info.Project, " ", info.MemoryMib, info.DiskMib, info.Metadata), "running base default 256 512 map[job:7]")
	if ready := info.ExpiresAt.AsTime().Add(-5 * time.Minute); !ready.After(info.CreatedAt.AsTime()) || ready.After(time.Now()) {
		t.Errorf("its timeout counts from %v, and it was created at %v", ready, info.CreatedAt.AsTime())
	}
	Equal(t, "env", Sh(t, sb, `printf %s "$GREETING"`), "it's \"here\"\n$HOME")
	Equal(t, "CPUs", Sh(t, sb, `echo $(nproc) $(python -c 'import os; print(os.cpu_count())')`), fmt.Sprint(info.Vcpu, info.Vcpu))
	Equal(t, "/dev/shm", Sh(t, sb, "df -m --output=size /dev/shm | tail -1"), "128")
	if size := Must(strconv.Atoi(Sh(t, sb, "df -m --output=size / | tail -1"))); size < 460 || size > 512 {
		t.Errorf("the disk has %d MiB", size)
	}
}

func TestDefaults(t *testing.T) {
	sb := create(t)
	info := Must(sb.Info(t.Context()))
	Equal(t, "lifetime", info.ExpiresAt.AsTime().Sub(info.CreatedAt.AsTime()), time.Hour)
	Equal(t, "nproc", Sh(t, sb, "nproc"), "1")
}

func TestBadCreatesAreRefusedByName(t *testing.T) {
	before := listIDs(t, client, hutch.Filter{})
	for _, c := range []struct {
		options     hutch.Options
		code, names string
	}{
		{hutch.Options{Template: "nope"}, "template_not_found", "base"},
		{hutch.Options{VCPU: -1}, "invalid_argument", "vcpu"},
		{hutch.Options{VCPU: 65}, "limit_exceeded", "64"},
		{hutch.Options{MemoryMiB: 1}, "invalid_argument", "memory_mib"},
		{hutch.Options{DiskMiB: 1 << 30}, "limit_exceeded", "disk_mib"},
		{hutch.Options{Timeout: -time.Second}, "invalid_argument", "timeout_seconds"},
		{hutch.Options{Timeout: math.MaxInt64}, "limit_exceeded", "timeout_seconds"},
		{hutch.Options{Env: map[string]string{"A=B": "c"}}, "invalid_argument", `"="`},
		{hutch.Options{Env: map[string]string{"A": "\x00"}}, "invalid_argument", "NUL"},
		{hutch.Options{Metadata: map[string]string{"a": "\x00"}}, "invalid_argument", "NUL"},
		{hutch.Options{Metadata: map[string]string{"a": strings.Repeat("x", 1025)}}, "limit_exceeded", "1024"},
		{hutch.Options{Metadata: map[string]string{"a": "\xff"}}, "invalid_argument", "UTF-8"},
	} {
		e := Refused(t, Err(client.Create(t.Context(), c.options)), c.code)
		Contains(t, e.Text(), c.names)
		Equal(t, "retryable", e.Retryable, false)
	}
	if runtime.NumCPU() < 64 {
		Contains(t, Refused(t, Err(client.Create(t.Context(), hutch.Options{VCPU: 64})), "limit_exceeded").Cause, "CPUs")
	}
	Equal(t, "sandboxes", listIDs(t, client, hutch.Filter{}), before)
}

func TestIdempotencyKey(t *testing.T) {
	for _, memory := range []int32{0, 128} { // From the pool, and not.
		options := hutch.Options{IdempotencyKey: time.Now().String(), MemoryMiB: memory, Env: map[string]string{"A": "1"}}
		ids := make([]string, 8)
		var group sync.WaitGroup
		for i := range ids {
			group.Go(func() { ids[i] = Create(t, client, options).ID })
		}
		group.Wait()
		Equal(t, "distinct sandboxes", len(slices.Compact(ids)), 1)
		Equal(t, "env", Sh(t, client.Sandbox(ids[0]), "echo $A"), "1")

		options.Env["A"] = "2"
		Refused(t, Err(client.Create(t.Context(), options)), "idempotency_conflict")
		options.IdempotencyKey = ""
		if Create(t, client, options).ID == ids[0] {
			t.Error("a request without a key got the same sandbox")
		}
	}
}

func TestListFiltersAndPages(t *testing.T) {
	var made []string
	for i := range 5 {
		labels := map[string]string{"test": t.Name(), "odd": strconv.FormatBool(i%2 == 1), "text": `'; -- %_\`}
		made = append([]string{Create(t, client, hutch.Options{Metadata: labels}).ID}, made...)
	}
	OK(t, client.Sandbox(made[0]).Terminate(t.Context()))
	mine := map[string]string{"test": t.Name()}
	Equal(t, "by label, in pages", listIDs(t, client, hutch.Filter{Metadata: mine, PageSize: 2}), made)
	Equal(t, "by awkward text", listIDs(t, client, hutch.Filter{Metadata: map[string]string{"text": `'; -- %_\`}}), made)
	Equal(t, "by two labels", listIDs(t, client, hutch.Filter{Metadata: map[string]string{"test": t.Name(), "odd": "true"}}), []string{made[1], made[3]})
	Equal(t, "by state", listIDs(t, client, hutch.Filter{Metadata: mine, States: []string{"running"}}), made[1:])
	Equal(t, "by template", listIDs(t, client, hutch.Filter{Metadata: mine, Template: "other"}), nil)
	for _, err := range client.List(t.Context(), hutch.Filter{States: []string{"asleep"}}) {
		Refused(t, err, "invalid_argument")
	}
}

func TestTerminateFreesEverythingAndIsHarmlessTwice(t *testing.T) {
	create(t)
	awaitFullPool(t)
	before := testhost.Snapshot()
	// Not the pool's size, so that all that appears is this sandbox's.
	sb := Create(t, client, hutch.Options{MemoryMiB: 128})
	stream := make(chan error)
	Sh(t, sb, "setsid sleep 1000 &")
	started := make(chan struct{})
	go func() {
		stream <- Err(sb.Stream(t.Context(), hutch.Shell("sleep 1000"), &hutch.Output{Started: func(*hutch.Process, *hutch.ProcessInfo) { close(started) }}))
	}()
	<-started
	Contains(t, strings.Join(before.New(), "\n"), map[string][]string{
		box.Kernel: {"cgroup", "loop device", "(sleep)"}, box.GVisor: {"cgroup", "loop device", "process"}, box.Firecracker: {"cgroup", "(firecracker"},
	}[testhost.Runtime()]...)

	OK(t, sb.Terminate(t.Context()))
	Equal(t, "left behind", len(before.New()), 0)
	Contains(t, Refused(t, <-stream, "sandbox_not_running").Message, "requested")
	first := Must(sb.Info(t.Context()))
	Equal(t, "state", first.State+" "+first.EndReason, "terminated requested")
	OK(t, sb.Terminate(t.Context()))
	Equal(t, "end time", Must(sb.Info(t.Context())).EndedAt.AsTime(), first.EndedAt.AsTime())
	Refused(t, Err(sb.Exec(t.Context(), hutch.Argv("true"))), "sandbox_not_running")
	Refused(t, Err(sb.SetTimeout(t.Context(), time.Hour)), "sandbox_not_running")
	Refused(t, client.Sandbox("nonsense\x00").Terminate(t.Context()), "sandbox_not_found")
}

// awaitFullPool waits until the node has nothing left to start or to stop.
func awaitFullPool(t *testing.T) {
	Eventually(t, "the pool is full", func() bool {
		live := len(listIDs(t, client, hutch.Filter{States: []string{"starting", "running", "terminating"}}))
		state := testhost.Snapshot()
		time.Sleep(testhost.Slow(300 * time.Millisecond))
		return len(Must(os.ReadDir(string(dataDir)+"/node/boxes"))) == live+4 && len(state.New()) == 0
	})
}

func TestTerminateWhileStarting(t *testing.T) {
	Long(t)
	labels := map[string]string{"test": t.Name()}
	var caught atomic.Int32
	var creates sync.WaitGroup
	for range 8 {
		creates.Go(func() {
			for caught.Load() < 3 && t.Context().Err() == nil {
				sb, err := client.Create(t.Context(), hutch.Options{MemoryMiB: 128, Metadata: labels})
				if err == nil {
					err = sb.Terminate(t.Context())
				}
				if err != nil {
					Refused(t, err, "sandbox_not_running")
					caught.Add(1)
				}
			}
		})
	}
	Eventually(t, "creates have been cut short", func() bool {
		for _, id := range listIDs(t, client, hutch.Filter{Metadata: labels, States: []string{"starting"}}) {
			OK(t, client.Sandbox(id).Terminate(t.Context()))
		}
		return caught.Load() >= 3
	})
	creates.Wait()
	Equal(t, "not ended", listIDs(t, client, hutch.Filter{Metadata: labels, States: []string{"starting", "running", "terminating"}}), nil)
	awaitFullPool(t)
}

func TestTimeoutTerminates(t *testing.T) {
	short, extended := Create(t, client, hutch.Options{OnTimeout: "terminate"}), Create(t, client, hutch.Options{OnTimeout: "terminate", Timeout: testhost.Slow(3 * time.Second)})
	Must(extended.SetTimeout(t.Context(), time.Hour))
	Must(short.SetTimeout(t.Context(), 3*time.Second))
	Contains(t, Refused(t, Err(short.Exec(t.Context(), hutch.Argv("sleep", "1000"))), "sandbox_not_running").Message, "timeout")
	Eventually(t, "it is freed", func() bool { return Must(short.Info(t.Context())).State == "terminated" })
	OK(t, short.Terminate(t.Context()))
	Equal(t, "reason", Must(short.Info(t.Context())).EndReason, "timeout")
	Equal(t, "the extended one", Sh(t, extended, "echo alive"), "alive")
}

func TestAHundredAtOnce(t *testing.T) {
	Slow(t)
	Long(t)
	hostnames := make([]string, testhost.Bulk(100))
	var group sync.WaitGroup
	for i := range hostnames {
		group.Go(func() {
			sb := Must(client.Create(t.Context(), hutch.Options{}))
			hostnames[i] = string(Must(sb.Exec(t.Context(), hutch.Argv("hostname"))).Stdout)
			OK(t, sb.Terminate(t.Context()))
		})
	}
	group.Wait()
	slices.Sort(hostnames)
	Equal(t, "distinct sandboxes", len(slices.Compact(hostnames)), testhost.Bulk(100))
}

func TestAPooledSandboxIsUnused(t *testing.T) {
	for range 6 { // More than the pool holds.
		sb := create(t)
		Equal(t, "processes", len(Must(sb.Processes(t.Context()))), 0)
		Equal(t, "files", Sh(t, sb, "ls /tmp /dev/shm | grep -c mark; touch /tmp/mark /dev/shm/mark"), "0")
		OK(t, sb.Terminate(t.Context()))
	}
}
