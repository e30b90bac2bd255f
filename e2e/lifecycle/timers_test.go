package lifecycle

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestTheTimeoutPausesAndStandsStillMeanwhile(t *testing.T) {
	Parallel(t)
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
	Parallel(t)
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
	for why, sb := range busy {
		Eventually(t, "it is paused without "+why, func() bool { return info(t, sb).State == "paused" })
	}
	Equal(t, "woken", Sh(t, idle, "pgrep -c sleep"), "1")
}

func TestRetentionEndsAfterNotice(t *testing.T) {
	Parallel(t)
	name := unique("w")
	sb, spared := create(t, hutch.Options{Retention: 4 * time.Second, Workspace: name}), create(t, hutch.Options{Retention: time.Hour})
	Sh(t, sb, "echo last >/workspace/words")
	pause(t, spared, hutch.PauseOptions{})
	Equal(t, "at first", pause(t, sb, hutch.PauseOptions{}).Pause.NoticedAt, nil)
	Eventually(t, "notice is given", func() bool { return info(t, sb).Pause.GetNoticedAt() != nil })
	await(t, sb, "terminated")
	Equal(t, "reason", info(t, sb).EndReason, "retention")
	Equal(t, "its workspace", readRevision(t, name, "", "words"), "last\n")
	Equal(t, "records", query(t, "SELECT count(*)::text FROM "+Records+" WHERE sandbox_id = $1 AND action = 'sandbox.deletion_notice' AND outcome = 'intent'", sb.ID), "1")

	// A notice that is late, as after an outage, is not cut short.
	query(t, "UPDATE sandboxes SET delete_at = now() - interval '1 day' WHERE id = $1 RETURNING id", spared.ID)
	Eventually(t, "late notice is given", func() bool { return info(t, spared).Pause.GetNoticedAt() != nil })
	late := info(t, spared).Pause
	Equal(t, "time left", late.DeleteAt.AsTime().Sub(late.NoticedAt.AsTime()), 30*time.Minute)
}
