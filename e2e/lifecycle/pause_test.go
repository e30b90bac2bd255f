package lifecycle

import (
	"bytes"
	"context"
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
	sb := create(t, hutch.Options{Env: map[string]string{"A": "kept"}, Network: &hutch.Rules{Allow: []string{fmt.Sprint("one.test:", world.BannerPort)}}})
	StartCounter(t, sb)
	const identity = "hostname; cat /etc/machine-id; echo $A"
	before := Sh(t, sb, "echo unsynced >note; "+identity)
	address := Sh(t, sb, "getent ahostsv4 one.test | cut -d' ' -f1 | head -1")
	Must(sb.Start(t.Context(), hutch.Command{ID: "ticks", Shell: "exec 3>gone; rm gone; while :; do date +%s >>ticks; sleep .1; done"}))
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

func TestTheTimeoutPausesAndStandsStillMeanwhile(t *testing.T) {
	parallel(t)
	defaults := info(t, create(t, hutch.Options{}))
	Equal(t, "defaults", fmt.Sprint(defaults.OnTimeout, " ", defaults.IdleSeconds), "pause 600")
	throwaway := create(t, hutch.Options{Timeout: time.Second, OnTimeout: "terminate"})
	Equal(t, "idle time of a throwaway", info(t, throwaway).IdleSeconds, 0)

	sb := create(t, hutch.Options{})
	StartCounter(t, sb)
	Must(sb.SetTimeout(t.Context(), 2*time.Second))
	cut := Refused(t, Err(sb.Exec(t.Context(), hutch.Command{ID: "long", Shell: "until [ -e go ]; do sleep .1; done; echo done"})), "sandbox_paused")
	Contains(t, cut.Text(), "timeout")
	Equal(t, "retryable", cut.Retryable, false)
	await(t, sb, "paused")
	Equal(t, "setting it doesn't wake", Must(sb.SetTimeout(t.Context(), time.Hour)).State, "paused")
	time.Sleep(2 * time.Second)
	woken := time.Now()
	Equal(t, "count", Sh(t, sb, "touch go; "+CountScript), "1")
	Equal(t, "the whole hour is left", info(t, sb).ExpiresAt.AsTime().After(woken.Add(time.Hour)), true)
	var out strings.Builder
	Must(sb.Process("long").Attach(t.Context(), &hutch.Output{Stdout: &out}))
	Equal(t, "the command that was cut off", out.String(), "done\n")

	await(t, throwaway, "terminated")
	Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{OnTimeout: "hibernate"})), "invalid_argument")
}

func TestOnlyAnIdleSandboxIsPausedForThat(t *testing.T) {
	parallel(t)
	if testhost.InLab() {
		t.Skip("NOT TESTED: an emulated machine uses too much of a CPU to be idle.")
	}
	start := func(script string) *hutch.Sandbox {
		sb := create(t, hutch.Options{Idle: 2 * time.Second, Network: &hutch.Rules{Allow: []string{fmt.Sprint("one.test:", world.BannerPort)}}})
		Must(sb.Start(t.Context(), hutch.Command{ID: "p", Shell: script}))
		return sb
	}
	busy := map[string]*hutch.Sandbox{
		"CPU":        start("while :; do for ((i = 0; i < 20000; i++)); do :; done; sleep .1; done"),
		"traffic":    start(fmt.Sprintf("mkfifo f; exec 4<>f; while :; do read -r </dev/tcp/one.test/%d; read -rt .7 <&4; done", world.BannerPort)),
		"a call":     start("sleep 1000"),
		"foreground": start("true"),
	}
	attached, hangUp := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	calls.Go(func() { _, _ = busy["a call"].Process("p").Attach(attached, &hutch.Output{}) })
	dropped, drop := context.WithTimeout(t.Context(), time.Second)
	defer drop()
	Equal(t, "a caller who loses the connection", rawCall(dropped, "ProcessService/Exec", `{"sandboxId": %q, "command": {"id": "f", "shell": "sleep 1000"}}`, busy["foreground"].ID) != nil, true)

	idle := start("sleep 1000")
	await(t, idle, "paused")
	Equal(t, "reason", info(t, idle).Pause.Reason, "idle")
	time.Sleep(2500 * time.Millisecond)
	for why, sb := range busy {
		Equal(t, "with "+why, info(t, sb).State, "running")
	}
	hangUp()
	calls.Wait()
	OK(t, busy["CPU"].Process("p").Signal(t.Context(), "KILL"))
	OK(t, busy["traffic"].Process("p").Signal(t.Context(), "KILL"))
	OK(t, busy["foreground"].Process("f").Signal(t.Context(), "KILL"))
	for _, sb := range busy {
		await(t, sb, "paused")
	}
	Equal(t, "woken", Sh(t, idle, "pgrep -c sleep"), "1")
}

func TestRetentionEndsAfterNotice(t *testing.T) {
	parallel(t)
	name := unique("w")
	sb, spared := create(t, hutch.Options{Retention: 4 * time.Second, Workspace: name}), create(t, hutch.Options{Retention: time.Hour})
	Sh(t, sb, "echo last >/workspace/words")
	Equal(t, "at first", pause(t, sb, hutch.PauseOptions{}).Pause.NoticedAt, nil)
	pause(t, spared, hutch.PauseOptions{})
	Eventually(t, "notice is given", func() bool { return info(t, sb).Pause.GetNoticedAt() != nil })
	await(t, sb, "terminated")
	Equal(t, "reason", info(t, sb).EndReason, "retention")
	Equal(t, "its workspace", readRevision(t, name, "", "words"), "last\n")
	Equal(t, "records", query(t, "SELECT count(*)::text FROM records WHERE sandbox_id = $1 AND action = 'sandbox.deletion_notice' AND outcome = 'intent'", sb.ID), "1")

	// A notice that is late, as after an outage, is not cut short.
	query(t, "UPDATE sandboxes SET delete_at = now() - interval '1 day' WHERE id = $1 RETURNING id", spared.ID)
	Eventually(t, "late notice is given", func() bool { return info(t, spared).Pause.GetNoticedAt() != nil })
	late := info(t, spared).Pause
	Equal(t, "time left", late.DeleteAt.AsTime().Sub(late.NoticedAt.AsTime()), 30*time.Minute)
}

func TestAStreamThatIsCutSaysWhy(t *testing.T) {
	parallel(t)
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
