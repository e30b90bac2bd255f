package survival

import (
	"os"
	"strings"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestCheckpoints(t *testing.T) {
	Slow(t)
	parallel(t)
	r, ctx := newRift(t, "--lost-after", "24s"), t.Context()
	owner := r.client(r.urls[0], r.token)
	one := r.addNode("one", time.Minute)
	sb := r.create(hutch.Options{Checkpoint: time.Hour, Network: hutch.Allow("a.test")})
	Contains(t, Refused(t, Err(r.api.Create(ctx, hutch.Options{Checkpoint: time.Second})), "invalid_argument").Message, "checkpoint_seconds")
	stored := func(sb *hutch.Sandbox) string {
		return r.ask("SELECT string_agg(id, ' ') FROM snapshots WHERE sandbox_id = $1 AND kind = 'checkpoint'", sb.ID)
	}
	failed := func(_, now *hutch.Info) bool { return now.CheckpointError != "" }

	// They come by themselves, again and again.
	quick := r.create(hutch.Options{Checkpoint: 5 * time.Second})
	at := r.until(quick, "it has one", func(s *hutch.Info) bool { return s.CheckpointAt != nil })
	r.until(quick, "it has another", func(s *hutch.Info) bool { return checkpointed(at, s) })
	child := Must(quick.Fork(ctx, 1, hutch.ForkOptions{}))[0]
	Equal(t, "a fork's", r.until(child, "it has its own", func(s *hutch.Info) bool { return s.CheckpointAt != nil }).CheckpointSeconds, 5)
	OK(t, child.Terminate(ctx))
	OK(t, quick.Terminate(ctx))
	Equal(t, "what is left of those that have ended", stored(quick)+stored(child), "")

	// A call and a connection go on through one.
	through := make(chan *hutch.Result, 1)
	go func() {
		res, _ := sb.Exec(ctx, hutch.Shell("set -e; exec 3<>/dev/tcp/a.test/7001; read -r <&3; touch /dev/shm/up; until [ -e /dev/shm/go ]; do sleep .1; done; echo on >&3; read -r <&3; echo $REPLY"))
		through <- res
	}()
	r.sh(sb, "until [ -e /dev/shm/up ]; do sleep .05; done; head -c 3M /dev/urandom >data")
	r.checkpointNow(sb, checkpointed)
	r.sh(sb, "touch /dev/shm/go")
	if res := <-through; res == nil || strings.TrimSpace(string(res.Stdout)) != "on" {
		t.Errorf("a command with a connection got %+v", res)
	}

	// The filesystem may write its journal out once more.
	last := ""
	for try := 0; stored(sb) != last; try++ {
		if last = stored(sb); try == 4 {
			t.Fatal("files that don't change are stored again and again")
		}
		r.checkpointNow(sb, checkpointed)
	}
	r.sh(sb, "echo changed >note")
	r.checkpointNow(sb, checkpointed)
	Equal(t, "one after a change, in place of the last", []bool{stored(sb) != last, len(stored(sb)) == len(last)}, []bool{true, true})
	Equal(t, "counted as storage", r.ask("SELECT sum(bytes) > 3000000 FROM stored_items WHERE sandbox_id = $1", sb.ID), "true")
	Contains(t, r.cli("sandbox", "show", sb.ID), "every 1h0m0s, last at")

	// Each failure is told, and leaves the last one.
	for _, cause := range []struct {
		code       string
		begin, end func() error
	}{
		{"store_unavailable", func() error {
			OK(t, os.Rename(r.path("store"), r.path("away")))
			return os.WriteFile(r.path("store"), nil, 0o600)
		}, func() error {
			OK(t, os.Remove(r.path("store")))
			return os.Rename(r.path("away"), r.path("store"))
		}},
		{"quota_exceeded", func() error { return Err(owner.CapProject(ctx, "default", map[string]string{"storage_mib": "1"})) },
			func() error { return Err(owner.CapProject(ctx, "default", map[string]string{"storage_mib": "10000"})) }},
		{"policy_blocked", func() error {
			err := Err(owner.ApplyPolicy(ctx, hutch.OrgLevel, "version: 1\nrules: [{name: none, action: snapshot.create, tier: blocked}]"))
			Eventually(t, "a create with checkpoints is blocked", func() bool {
				return hutch.Code(Err(r.api.Create(ctx, hutch.Options{Checkpoint: time.Hour, MemoryMiB: 128, DiskMiB: 128}))) == "policy_blocked"
			})
			return err
		}, func() error { return Err(owner.RemovePolicy(ctx, hutch.OrgLevel)) }},
	} {
		last = stored(sb)
		r.sh(sb, "head -c 1M /dev/urandom >data")
		OK(t, cause.begin())
		Contains(t, r.checkpointNow(sb, failed).CheckpointError, cause.code)
		Equal(t, "the last one", stored(sb), last)
		Contains(t, r.cli("sandbox", "ls"), "the last checkpoint of "+sb.ID+" failed")
		OK(t, cause.end())
		Equal(t, "afterwards", r.checkpointNow(sb, checkpointed).CheckpointError, "")
	}
	Contains(t, r.records("sandbox.checkpoint_failed", sb.ID)[0], "store_unavailable")

	// One that may hold a secret's value is restored only on request.
	handed := r.create(hutch.Options{Checkpoint: time.Hour, Secrets: []hutch.Loan{hutch.Inline("GIVEN", "delivered", &hutch.SecretPolicy{Mode: "delivered"})}})
	r.sh(handed, "echo $GIVEN >note")
	r.checkpointNow(handed, checkpointed)
	OK(t, one.Stop())
	OK(t, os.RemoveAll(r.path("one")))
	one.start()
	r.awaitLoss(handed)
	Refused(t, Err(handed.Restore(ctx, hutch.RestoreOptions{})), "secrets_not_inherited")
	r.ask("UPDATE sandboxes SET restorable_at = now() WHERE id = $1 RETURNING 1", handed.ID)
	patiently(t, func() (*hutch.Info, error) { return handed.Restore(ctx, hutch.RestoreOptions{InheritSecrets: true}) })
	Equal(t, "its files", r.sh(handed, "cat note"), "delivered")
}
