package survival

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	"hutch.dev/hutch/proto/hutch/node/v1/nodev1connect"
	hutch "hutch.dev/hutch/sdk/go"
)

const lapsed = "no network until"

func (r *rift) volume(name string) []*hutch.VolumeMount {
	Must(r.api.CreateVolume(r.t.Context(), name, 64))
	return []*hutch.VolumeMount{{Volume: name}}
}

func (r *rift) restore(sb *hutch.Sandbox) *hutch.Info {
	r.t.Helper()
	return patiently(r.t, func() (*hutch.Info, error) {
		time.Sleep(100 * time.Millisecond)
		return sb.Restore(r.t.Context(), hutch.RestoreOptions{})
	})
}

func TestALostSandboxIsRestoredAndItsOldCopyNeverComesBack(t *testing.T) {
	Long(t)
	parallel(t)
	r, ctx := newRift(t), t.Context()
	one := r.addNode("one", silence*3/2)
	sb, requests := r.chatter(hutch.Options{Checkpoint: time.Hour, OnTimeout: "terminate", Volumes: r.volume("data"), Env: map[string]string{"PLAIN": "env"}})
	bare := r.create(hutch.Options{Volumes: r.volume("held")})
	r.sh(sb, "echo kept >note; echo too >/mnt/data/note")
	r.checkpointNow(sb, checkpointed)
	r.sh(sb, "echo later >note; echo later >/mnt/data/note")
	Must(sb.Snapshot(ctx, "newer-and-without-the-volume", hutch.SnapshotOptions{}))
	inFlight := make(chan error, 1)
	go func() {
		inFlight <- Err(r.clients[1].Sandbox(bare.ID).Exec(ctx, hutch.Shell("touch begun; sleep 1000")))
	}()
	r.sh(bare, "until [ -e begun ]; do sleep .05; done")

	one.cut()
	two := r.addNode("two", time.Minute)
	loss := r.awaitLoss(sb)
	Equal(t, "what it says", []string{r.info(sb).State, loss.Reason, loss.Source}, []string{"running", "unreachable", "checkpoint"})
	Contains(t, Refused(t, Err(sb.Exec(ctx, hutch.Argv("true"))), "sandbox_lost").Remediation, "hutch sandbox restore "+sb.ID, "checkpoint of")
	Equal(t, "without a snapshot", r.awaitLoss(bare).Source, "")
	Refused(t, Err(bare.Restore(ctx, hutch.RestoreOptions{})), "snapshot_not_found")
	if code := hutch.Code(<-inFlight); code != "sandbox_lost" && code != "sandbox_unreachable" {
		t.Errorf("a call that was in flight ended with %q", code)
	}
	OK(t, bare.Terminate(ctx))
	Equal(t, "a timeout that passes meanwhile", r.ask("UPDATE sandboxes SET expires_at = now() WHERE id = $1 RETURNING id", sb.ID), sb.ID)

	// Both replicas are asked until one does it.
	var rival error
	done := make(chan struct{})
	go func() {
		defer close(done)
		for again := true; again; again = hutch.Code(rival) == "lease_holds" || hutch.Code(rival) == "node_unavailable" {
			time.Sleep(100 * time.Millisecond)
			rival = Err(r.clients[1].Sandbox(sb.ID).Restore(ctx, hutch.RestoreOptions{}))
		}
	}()
	restored := r.restore(sb)
	<-done
	OK(t, rival)
	Equal(t, "it waited for the lease", restored.RestoredAt.AsTime().Before(loss.RestorableAt.AsTime()), false)
	Equal(t, "where it is", []bool{one.has(sb), two.has(sb), restored.Loss == nil}, []bool{true, true, true})
	Equal(t, "its epoch, after one restore", r.ask("SELECT fenced_epoch FROM sandboxes WHERE id = $1", sb.ID), "1")
	Equal(t, "its files", r.sh(sb, "cat note /mnt/data/note; echo $PLAIN"), "kept\ntoo\nenv")
	Contains(t, r.until(bare, "it is freed", func(s *hutch.Info) bool { return s.State == "terminated" }).SaveError, "node was lost")
	OK(t, r.api.DeleteVolume(ctx, "held"))

	// The old copy is still trying, and the node comes back to all that was sent to it meanwhile.
	OK(t, one.AwaitOutput(lapsed))
	before := requests()
	one.heal()
	Eventually(t, "the old copies are gone", func() bool { return !one.has(sb) && !one.has(bare) })
	Equal(t, "requests of the old copy", requests(), before)
	Equal(t, "the new one's", r.sh(sb, `curl -sf -o /dev/null -H "Authorization: $KEY" https://api.test/; cat note`), "kept")
	Equal(t, "requests with the new one's", requests(), before+1)
	Contains(t, strings.Join(r.records("sandbox.lost", sb.ID), ""), `"kind":"event"`, `"source":"checkpoint"`)
}

func TestASandboxGoesOnWhenItsNodeReturnsAndThatTimeIsNotBilled(t *testing.T) {
	Slow(t)
	parallel(t)
	r, ctx, from := newRift(t), t.Context(), time.Now().UTC().Format(time.DateOnly)
	one, began := r.addNode("one", 5*time.Minute), time.Now()
	sb, requests := r.chatter(hutch.Options{})
	created := time.Now()
	ending := r.create(hutch.Options{Volumes: r.volume("data")})
	r.sh(ending, "echo saved >/mnt/data/note")
	patiently(t, func() (*hutch.Snapshot, error) { return sb.Snapshot(ctx, "early", hutch.SnapshotOptions{}) })
	r.sh(sb, "echo later >note")

	one.cut()
	r.addNode("two", time.Minute)
	Refused(t, Err(sb.Restore(ctx, hutch.RestoreOptions{})), "lease_holds") // Whether or not it says yet that it is lost.
	loss := r.awaitLoss(sb)
	Equal(t, "its source", loss.Source, "snapshot")
	early := Refused(t, Err(sb.Restore(ctx, hutch.RestoreOptions{})), "lease_holds")
	Contains(t, early.Message, loss.RestorableAt.AsTime().Add(time.Second-1).Format(time.RFC3339))
	Equal(t, "it is told how long to wait", early.RetryAfter > 0, true)
	Refused(t, Err(sb.Pause(ctx, hutch.PauseOptions{})), "sandbox_lost")
	Refused(t, Err(sb.Fork(ctx, 1, hutch.ForkOptions{})), "sandbox_lost")
	r.awaitLoss(ending)
	Equal(t, "before the lease is out", Must(ending.End(ctx, hutch.EndOptions{})).State, "terminating")
	Refused(t, r.api.DeleteVolume(ctx, "data"), "in_use")

	Contains(t, r.cli("sandbox", "ls"), "running (lost)", "hutch sandbox restore "+sb.ID)
	Contains(t, r.cli("sandbox", "show", sb.ID), "unreachable since")
	Contains(t, r.cli("sandbox", "restore", sb.ID), "can't be restored before")
	Contains(t, Page(r.browser.Get(r.urls[1]+"/sandboxes/"+sb.ID)), "This sandbox is lost", "/restore")
	Contains(t, Page(r.browser.PostForm(r.urls[1]+"/sandboxes/"+sb.ID+"/restore", nil)), "be restored before")
	connect := Must(http.NewRequestWithContext(ctx, http.MethodPost, r.urls[0]+"/e2b/sandboxes/"+sb.ID+"/connect", strings.NewReader("{}")))
	connect.Header.Set("X-Api-Key", r.key)
	connect.Close = true
	Contains(t, Page(http.DefaultClient.Do(connect)), `"code":503`, "sandbox_lost")
	OK(t, r.api.DeleteSnapshot(ctx, "early"))
	r.until(sb, "it has no source", func(s *hutch.Info) bool { return s.Loss.Source == "" })

	seen := requests()
	Eventually(t, "it has its network while the lease holds", func() bool { return requests() > seen })
	healed := time.Now()
	one.heal()
	Equal(t, "it goes on", r.sh(sb, "cat note; pgrep -c -f 'sleep|curl' >/dev/null && echo alive"), "later\nalive")
	Equal(t, "a restore of what is not lost", r.restore(sb).RestoredAt == nil, true)
	Equal(t, "its save", r.until(ending, "it is freed", func(s *hutch.Info) bool { return s.State == "terminated" }).SaveError, "")
	Equal(t, "its volume", r.sh(r.create(hutch.Options{Volumes: []*hutch.VolumeMount{{Volume: "data"}}}), "cat /mnt/data/note"), "saved")
	Equal(t, "records of losses and returns", len(r.records("sandbox.lost", sb.ID)), len(r.records("sandbox.found", sb.ID)))
	r.records("node.found", "")

	ended := time.Now()
	OK(t, sb.Terminate(ctx))
	most := (time.Since(began) - healed.Sub(loss.Since.AsTime())).Seconds()
	Eventually(t, "all of its time is reported", func() bool {
		return r.ask("SELECT sum(running_ms + coalesce(lost_ms, 0)) >= $2 FROM usage_windows WHERE sandbox_id = $1", sb.ID, ended.Sub(created).Milliseconds()-50) == "true"
	})
	if billed := Must(r.api.Usage(ctx, &hutch.UsageQuery{From: from, SandboxId: sb.ID})).Total.VcpuSeconds; billed <= 0 || billed > most {
		t.Errorf("it was reachable for at most %v s, and is billed %v", most, billed)
	}
}

func TestAnOutageOfTheControlPlaneLosesNoNode(t *testing.T) {
	Slow(t)
	parallel(t)
	r, ctx := newRift(t), t.Context()
	one := r.addNode("one", 3*silence)
	sb, requests := r.chatter(hutch.Options{})
	command := hutch.Command{ID: "long", Shell: "until [ -e go ]; do sleep .1; done; echo through"}
	Must(sb.Start(ctx, command))
	signal := func(sig syscall.Signal) {
		OK(t, errors.Join(syscall.Kill(r.replicas[0].PID(), sig), syscall.Kill(r.replicas[1].PID(), sig)))
	}
	for _, outage := range []struct{ begin, end func() }{
		{func() { OK(t, r.database.Stop()) }, r.startDatabase}, // The replicas still reach the node, and must not renew.
		{func() { signal(syscall.SIGSTOP) }, func() { signal(syscall.SIGCONT) }},
	} {
		lapses, losses := strings.Count(one.Output(), lapsed), r.ask("SELECT count(*) FROM outages WHERE node = 'one'")
		outage.begin()
		down := time.Now()
		seen := requests()
		err := one.Await(func() bool { return strings.Count(one.Output(), lapsed) > lapses })
		time.Sleep(time.Second) // For a request that had passed the door.
		atLapse := requests()
		time.Sleep(2 * time.Second)
		after, up := requests(), time.Now()
		outage.end()
		OK(t, err)
		Equal(t, "it had its network under the lease", atLapse > seen, true)
		Equal(t, "requests after the lease", after, atLapse)
		Eventually(t, "its network is back", func() bool { return requests() > after })
		time.Sleep(2 * silence) // In which the replicas begin to judge again.
		Equal(t, "losses within the outage, besides "+losses,
			r.ask("SELECT count(*) FROM outages WHERE began_at < $2 AND coalesce(ended_at, now()) > $1", down, up), "0")
	}
	r.sh(sb, "touch go")
	var out strings.Builder
	Must(sb.Stream(ctx, command, &hutch.Output{Stdout: &out, Stderr: io.Discard}))
	Equal(t, "a command that ran through both", out.String(), "through\n")
}

func TestANodeIsKeptByOneReplicaAndLostWhenRevoked(t *testing.T) {
	Slow(t)
	parallel(t)
	r := newRift(t)
	one := r.addNode("one", 2*silence)
	sb, requests := r.chatter(hutch.Options{Checkpoint: time.Hour})
	r.checkpointNow(sb, checkpointed)
	r.addNode("two", time.Minute)
	one.set(func() { one.deafTo = r.replicas[1].PID() })
	there := r.clients[1].Sandbox(sb.ID)
	for until := time.Now().Add(one.lease * 3 / 2); time.Now().Before(until); {
		Refused(t, Err(there.Restore(t.Context(), hutch.RestoreOptions{})), "lease_holds")
	}
	seen := requests()
	Eventually(t, "it still has its network", func() bool { return requests() > seen })
	r.until(there, "the other replica too says that it is not lost", func(s *hutch.Info) bool { return s.Loss == nil })

	r.admin("revoke-node", "--keys", r.path("keys.json"), "one")
	r.awaitLoss(sb)
	Equal(t, "restored", r.restore(sb).State, "running")
	OK(t, one.AwaitOutput(lapsed))
}

func TestEverySandboxOfADeadNodeGetsAnAnswer(t *testing.T) {
	Slow(t)
	parallel(t)
	r, ctx := newRift(t), t.Context()
	one := r.addNode("one", 2*silence)
	worker := func(o hutch.Options) *hutch.Sandbox {
		sb := r.create(o)
		Equal(t, "a write", r.sh(sb, "echo work >note"), "")
		return sb
	}
	snapshot := func(sb *hutch.Sandbox) {
		patiently(t, func() (*hutch.Snapshot, error) { return sb.Snapshot(ctx, sb.ID, hutch.SnapshotOptions{}) })
	}
	stored, resuming, pausing := worker(hutch.Options{}), worker(hutch.Options{}), worker(hutch.Options{Checkpoint: time.Hour})
	forgotten := worker(hutch.Options{Retention: time.Second})
	writer := worker(hutch.Options{Workspace: "project", Volumes: r.volume("data")})
	r.sh(writer, "echo work >/workspace/note; echo unsaved >/mnt/data/note")
	snapshot(writer)
	r.sh(writer, "echo committed >/workspace/note")
	patiently(t, func() (*hutch.Commit, error) { return writer.Commit(ctx, hutch.CommitOptions{}) })
	r.checkpointNow(pausing, checkpointed)
	for _, sb := range []*hutch.Sandbox{stored, resuming} {
		patiently(t, func() (*hutch.Info, error) { return sb.Pause(ctx, hutch.PauseOptions{WaitStored: true}) })
	}

	Eventually(t, "it takes a direct call", func() bool { return one.takesCalls(writer) })
	one.cut()
	ends := make(chan error, 3)
	go func() { ends <- Err(resuming.Resume(ctx, hutch.ResumeOptions{})) }()
	go func() { ends <- Err(pausing.Pause(ctx, hutch.PauseOptions{})) }()
	go func() {
		ends <- Err(r.api.Create(ctx, hutch.Options{Workspace: "starting", MemoryMiB: 128, DiskMiB: 128}))
	}()
	for range cap(ends) {
		Equal(t, "a call to it fails", <-ends != nil, true)
	}
	two := r.addNode("two", time.Minute)
	r.awaitLoss(pausing)
	Equal(t, "a pause that is stored is no loss", r.info(stored).Loss == nil, true)
	Equal(t, "what was paused or resuming", r.sh(stored, "cat note")+r.sh(resuming, "cat note"), "workwork")
	r.restore(pausing)
	Equal(t, "what was pausing", r.sh(pausing, "cat note"), "work")
	Equal(t, "what nobody restored", r.until(forgotten, "it has ended", func(s *hutch.Info) bool { return s.State == "terminated" }).EndReason, "lost")
	Eventually(t, "nothing is left there", func() bool {
		return r.ask("SELECT string_agg(id, ' ') FROM sandboxes WHERE node = 'one' AND ended_at IS NULL") == writer.ID
	})

	// A snapshot has no volume, and its workspace is behind what was committed since.
	r.restore(writer)
	Equal(t, "its files", r.sh(writer, "cat /workspace/note; ls /mnt/data | grep -c note; echo other >/workspace/note"), "work\n0")
	Refused(t, Err(writer.Commit(ctx, hutch.CommitOptions{})), "workspace_conflict")
	Equal(t, "its old copy is there, and takes calls", []bool{one.has(writer), one.takesCalls(writer)}, []bool{true, false})

	// One moves back to the node that has its old copy.
	r.sh(pausing, "echo newer >note")
	patiently(t, func() (*hutch.Info, error) {
		return pausing.Pause(ctx, hutch.PauseOptions{WaitStored: true, Memory: new(false)})
	})
	OK(t, two.Stop())
	one.heal()
	Equal(t, "back on its first node", r.sh(pausing, "cat note"), "newer")
	Eventually(t, "the node is rid of every old copy", func() bool { return r.ask("SELECT count(*) FROM stale_copies WHERE node = 'one'") == "0" })
	Equal(t, "and not of that one", r.sh(pausing, "cat note"), "newer")
	Equal(t, "old copies", one.has(writer) || one.has(forgotten), false)
	late := &nodev1.CreateSandboxRequest{SandboxId: writer.ID, TemplateDigest: r.info(writer).TemplateDigest, Vcpu: 1, MemoryMib: 128, DiskMib: 128}
	Contains(t, fmt.Sprint(Err(nodev1connect.NewNodeServiceClient(one.direct(), "https://"+one.address).CreateSandbox(ctx, late))), "has been given up")
	two.start()
}

func TestANodeThatComesBackEmptyLeavesWhatHasACheckpoint(t *testing.T) {
	Slow(t)
	parallel(t)
	r := newRift(t)
	one := r.addNode("one", 2*silence)
	sb, bare := r.create(hutch.Options{Checkpoint: time.Hour}), r.create(hutch.Options{})
	r.sh(sb, "echo kept >note")
	r.checkpointNow(sb, checkpointed)
	r.sh(sb, "echo later >note")
	swap := func(change func() error) {
		OK(t, errors.Join(one.Stop(), change()))
		one.start()
	}
	missing := func(s *hutch.Info) bool { return s.Loss.GetReason() == "missing" }

	swap(func() error { return os.Rename(r.path("one"), r.path("unmounted")) })
	r.until(sb, "it is missed", missing)
	r.until(bare, "one without a checkpoint has ended", func(s *hutch.Info) bool { return s.EndReason == "lost" })
	swap(func() error {
		return errors.Join(os.RemoveAll(r.path("one")), os.Rename(r.path("unmounted"), r.path("one")))
	})
	Equal(t, "once the disk is back", r.sh(sb, "cat note"), "later")

	swap(func() error { return os.RemoveAll(r.path("one")) })
	r.until(sb, "it is missed again", missing)
	Eventually(t, "it is restored", func() bool {
		return strings.Contains(r.cli("sandbox", "restore", sb.ID), "restored files from its checkpoint")
	})
	Equal(t, "its files", r.sh(sb, "cat note"), "kept")
}
