package lifecycle

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestAPauseKeepsMemoryProcessesAndFiles(t *testing.T) {
	sb := create(t, hutch.Options{Env: map[string]string{"A": "kept"}, Network: &hutch.Rules{Allow: []string{"one.test:80", fmt.Sprint("one.test:", world.BannerPort)}}})
	StartCounter(t, sb)
	const identity = "hostname; cat /etc/machine-id; echo $A"
	before := Sh(t, sb, "echo unsynced >note; "+identity)
	address := Sh(t, sb, "getent ahostsv4 one.test | cut -d' ' -f1 | head -1")
	Must(sb.Start(t.Context(), hutch.Command{ID: "ticks", Shell: "exec 3>gone; rm gone; while :; do date +%s >>ticks; sleep .1; done"}))
	Sh(t, sb, "exec 3<>/dev/tcp/one.test/80; (cat <&3; touch cut) >/dev/null 2>&1 &")
	Equal(t, "count", Count(t, sb), "1")
	running := len(testhost.Snapshot())

	paused := pause(t, sb, hutch.PauseOptions{})
	Equal(t, "pause", fmt.Sprint(paused.State, " ", paused.Pause.Kept, " ", paused.Pause.Reason, " ", paused.ExpiresAt), "paused memory requested <nil>")
	Equal(t, "retention", paused.Pause.DeleteAt.AsTime().Sub(paused.Pause.PausedAt.AsTime()), 30*24*time.Hour)
	Equal(t, "the host is rid of it", len(testhost.Snapshot()) < running, testhost.Runtime() != "kernel")
	Equal(t, "again", pause(t, sb, hutch.PauseOptions{}).Pause.PausedAt.AsTime(), paused.Pause.PausedAt.AsTime())
	Eventually(t, "it says that it is stored", func() bool { return info(t, sb).Pause.Stored })
	time.Sleep(time.Until(paused.Pause.PausedAt.AsTime().Add(3 * time.Second)))
	quiet := time.Now().Unix() - 1

	resumed := Must(sb.Resume(t.Context(), hutch.ResumeOptions{Memory: new(true)}))
	Equal(t, "resume", fmt.Sprint(resumed.State, " ", resumed.Restored, " ", resumed.Pause), "running memory <nil>")
	earliest, now, latest := time.Now().Unix()-1, Must(strconv.ParseInt(Sh(t, sb, "date +%s"), 10, 64)), time.Now().Unix()+1
	Equal(t, fmt.Sprint("its clock shows ", now, " at ", latest), earliest <= now && now <= latest, true)
	Equal(t, "count", Count(t, sb), "2")
	Equal(t, "identity", Sh(t, sb, identity), before)
	Equal(t, "ticks while paused", Sh(t, sb, fmt.Sprintf("cat note; grep -c %d ticks; true", quiet)), "unsynced\n0")
	Eventually(t, "the process goes on", func() bool { return Must(strconv.ParseInt(Sh(t, sb, "tail -1 ticks"), 10, 64)) > quiet })
	Equal(t, "an address from before", Sh(t, sb, fmt.Sprintf("head -1 </dev/tcp/%s/%d", address, world.BannerPort)), strings.TrimSpace(world.Banner))
	if testhost.Runtime() != "firecracker" {
		Sh(t, sb, "until [ -e cut ]; do sleep .02; done")
	}
	OK(t, sb.Process("ticks").Signal(t.Context(), "KILL"))

	Sh(t, sb, "echo later >note")
	paused = pause(t, sb, hutch.PauseOptions{Memory: new(false), WaitStored: true})
	Equal(t, "files only", fmt.Sprint(paused.Pause.Kept, " ", paused.Pause.Stored), "files true")
	Refused(t, Err(sb.Resume(t.Context(), hutch.ResumeOptions{Memory: new(true)})), "memory_unavailable")
	Refused(t, Err(sb.Pause(t.Context(), hutch.PauseOptions{Memory: new(true)})), "memory_unavailable")
	Must(sb.Files.WriteFile(t.Context(), "big", bytes.Repeat([]byte("wakes it "), 1<<17)))
	Equal(t, "after an upload woke it", Sh(t, sb, "cat note; wc -c <big; "+CountScript+"; "+identity), "later\n1179648\ngone\n"+before)
	resumed = info(t, sb)
	Contains(t, resumed.Restored+": "+resumed.RestoredNote, "files: Only its files were kept")
}

func TestAStreamThatIsCutSaysWhy(t *testing.T) {
	Parallel(t)
	sb := create(t, hutch.Options{})
	cutBy := func(cut func()) (stream, watch error) {
		var open, ended sync.WaitGroup
		open.Add(2)
		ended.Go(func() {
			_, stream = sb.Stream(t.Context(), hutch.Shell("sleep 1000"), &hutch.Output{Started: func(*hutch.Process, *hutch.ProcessInfo) { open.Done() }})
		})
		ended.Go(func() {
			ready := sync.OnceFunc(open.Done)
			for _, watch = range sb.Files.Watch(t.Context(), "/tmp", false) {
				ready()
			}
		})
		open.Wait()
		cut()
		ended.Wait()
		return stream, watch
	}
	stream, watch := cutBy(func() { pause(t, sb, hutch.PauseOptions{}) })
	Contains(t, Refused(t, stream, "sandbox_paused").Text()+Refused(t, watch, "sandbox_paused").Text(), "on request")
	stream, watch = cutBy(func() { OK(t, sb.Terminate(t.Context())) })
	Contains(t, Refused(t, stream, "sandbox_not_running").Text()+Refused(t, watch, "sandbox_not_running").Text(), "on request")
	Refused(t, Err(sb.Resume(t.Context(), hutch.ResumeOptions{})), "sandbox_not_running")
}

// Each append that was acknowledged is there once, however the others interleave with it.
func TestAnyInterleavingLeavesOneTrueState(t *testing.T) {
	before := testhost.Snapshot()
	sb := create(t, hutch.Options{Timeout: testhost.Slow(2 * time.Second)})
	StartCounter(t, sb)
	allowed := func(err error, codes ...string) bool {
		if code := hutch.Code(err); err != nil && !strings.Contains(strings.Join(codes, " "), code) {
			t.Errorf("%v", err)
		}
		return err == nil
	}
	var mu sync.Mutex
	var written []string
	act := func(random *rand.Rand, id string, codes ...string) {
		switch random.IntN(6) {
		case 0, 1:
			allowed(Err(sb.Pause(t.Context(), hutch.PauseOptions{})), codes...)
		case 2:
			allowed(Err(sb.Resume(t.Context(), hutch.ResumeOptions{})), codes...)
		case 3:
			children, err := sb.Fork(t.Context(), 1, hutch.ForkOptions{})
			if allowed(err, codes...) {
				allowed(children[0].Terminate(t.Context()))
			}
		default:
			if allowed(Err(sb.Exec(t.Context(), hutch.Argv("sh", "-c", "echo "+id+" >>log"))), append(codes, "sandbox_paused")...) {
				mu.Lock()
				defer mu.Unlock()
				written = append(written, id)
			}
		}
	}
	race := func(round uint64, steps int, also func(), codes ...string) {
		var callers sync.WaitGroup
		for caller := range uint64(4) {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(round, caller))
				for step := range steps {
					act(random, fmt.Sprint(round, caller, step), codes...)
				}
			})
		}
		also()
		callers.Wait()
	}
	race(1, testhost.Bulk(8), func() {})
	Must(sb.SetTimeout(t.Context(), time.Hour))
	log := Sh(t, sb, "cat log") + "\n"
	for _, id := range written {
		Equal(t, "appends of "+id, strings.Count(log, id+"\n"), 1)
	}
	Equal(t, "count", Count(t, sb), "1")

	race(2, 3, func() { time.Sleep(30 * time.Millisecond); OK(t, sb.Terminate(t.Context())) }, "sandbox_not_running")
	await(t, sb, "terminated")
	Eventually(t, "nothing of it is left", func() bool { return len(before.New()) == 0 })
}
