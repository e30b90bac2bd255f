package survival

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// yard is a cluster whose operator moves sandboxes about.
type yard struct {
	*cluster
	database *pgxpool.Pool
}

func newYard(t *testing.T) yard {
	y := yard{cluster: newCluster(t)}
	y.database = Must(pgxpool.New(t.Context(), y.ownerURL))
	t.Cleanup(y.database.Close)
	return y
}

// operate runs a command of `hutch admin` on the database, so that no replica hears of it at once.
func (y yard) operate(args ...string) (string, error) {
	return y.tryAdmin(append(args, "--keys", y.path("keys.json"))...)
}

func (y yard) must(args ...string) string {
	y.t.Helper()
	return y.admin(append(args, "--keys", y.path("keys.json"))...)
}

// annex is a further node.
type annex struct {
	*Process
	restart func(flags ...string)
}

// annex adds a node, with the label name=NAME, and returns once both replicas would use it.
func (y yard) annex(name string, env []string, flags ...string) *annex {
	address, a := FreeAddress(), &annex{}
	y.must("add-node", name, address, y.path(name+".pem"), "--label", "name="+name)
	a.restart = func(flags ...string) {
		c := *y.cluster
		c.env = append(env, c.env...)
		a.Process = c.run("listening", append(append([]string{
			"node", "--identity", y.path(name + ".pem"), "--data-dir", y.path(name), "--listen", address, "--runtime", testhost.Runtime(), "--pool-size", "1", "--halt-on-exit",
		}, flags...), outside.Flags()...)...)
	}
	a.restart(flags...)
	y.t.Cleanup(func() { OK(y.t, a.Stop()) })
	for _, client := range y.clients {
		Eventually(y.t, "the node is known", func() bool {
			return strings.Contains(fmt.Sprint(Must(client.Placement(y.t.Context())).NodeKinds), `"`+name+`"`)
		})
	}
	return a
}

func (y yard) ask(query string, args ...any) (answer string) {
	y.t.Helper()
	OK(y.t, y.database.QueryRow(y.t.Context(), "SELECT coalesce(("+query+")::text, '')", args...).Scan(&answer))
	return answer
}

func (y yard) where(sb *hutch.Sandbox) string {
	y.t.Helper()
	return y.ask("SELECT node || ' ' || state FROM sandboxes WHERE id = $1", sb.ID)
}

// claims counts the sandboxes that a node has, by its directory.
func (y yard) claims(dir string) int {
	return len(Must(filepath.Glob(y.path(dir) + "/boxes/*/claim.json")))
}

// counting returns a sandbox that has a file, and a count of 0 in its memory.
func counting(t *testing.T, client *hutch.Client, options hutch.Options) *hutch.Sandbox {
	t.Helper()
	sb, err := client.Create(t.Context(), options)
	OK(t, err)
	StartCounter(t, sb)
	Sh(t, sb, "echo work >note")
	return sb
}

// carried returns what a move keeps on this runtime, and what noteAndCount then prints if it would have come to count.
func carried(count int) (kept, prints string) {
	if testhost.Runtime() == "kernel" {
		return "files", "work\ngone"
	}
	return "memory", fmt.Sprint("work\n", count)
}

func TestADrainMovesWhatItCanAndHarmsNothingElse(t *testing.T) {
	parallel(t)
	y, ctx := newYard(t), t.Context()
	client := y.clients[0]
	const value = "a value that moves along"
	Must(client.CreateVolume(ctx, "data", 64))
	options := small
	options.Env, options.Network, options.AutoResume = map[string]string{"PLAIN": "env"}, hutch.Allow("a.test", "api.test"), new(false)
	options.Secrets, options.Workspace = []hutch.Loan{hutch.Inline("KEY", value, hutch.Hosts("api.test"))}, "w"
	options.Volumes = []*hutch.VolumeMount{{Volume: "data", Path: "/data"}}
	sb, asleep := counting(t, client, options), paused(t, client, small, hutch.PauseOptions{})
	Sh(t, sb, "echo kept >/data/file; echo kept >/workspace/file")
	preview := Must(sb.Expose(ctx, 3000, hutch.ExposeOptions{}))
	before := Must(sb.Info(ctx))

	out, err := y.operate("drain", "one", "--wait")
	Equal(t, "it fails without another node", err != nil, true)
	Contains(t, out, sb.ID, "nowhere to go", "not drained")
	Equal(t, "its processes", Count(t, sb), "1")
	for _, client := range y.clients {
		Contains(t, Refused(t, Err(client.Create(ctx, small)), "no_capacity").Text(), "cordoned")
	}
	Refused(t, Err(sb.Fork(ctx, 1, hutch.ForkOptions{})), "in_use")

	y.annex("two", nil)
	var calls sync.WaitGroup
	calling, stop := context.WithCancel(ctx)
	defer calls.Wait()
	defer stop()
	calls.Go(func() {
		for calling.Err() == nil {
			if _, err := y.clients[1].Sandbox(sb.ID).Files.Stat(ctx, "note"); err != nil && ctx.Err() == nil && !strings.Contains(err.Error(), "being moved") {
				t.Error("a call during the move:", err)
			}
		}
	})
	Contains(t, y.must("drain", "one", "--wait"), "one: drained")
	stop()
	calls.Wait()

	kept, prints := carried(2)
	after := Must(sb.Info(ctx))
	Equal(t, "where", []string{y.where(sb), y.where(asleep)}, []string{"two running", "one paused"})
	Equal(t, "its move", fmt.Sprint(after.LastMove.GetKept(), after.LastMove.GetCount(), after.Restored), fmt.Sprint(kept, 1, kept))
	Equal(t, "its deadline", after.ExpiresAt.AsTime(), before.ExpiresAt.AsTime())
	Equal(t, "its work", Sh(t, sb, noteAndCount), prints)
	Equal(t, "the rest", Sh(t, sb, `curl -sf -o /dev/null -H "Authorization: $KEY" https://api.test/; echo $PLAIN $(cat /data/file)`), "env kept")
	Equal(t, "its secret and its rules", fmt.Sprint(len(outside.Seen(value)), reaches(t, sb, "a.test"), reaches(t, sb, "b.test")), "1 true false")
	Equal(t, "its preview", Must(sb.Previews(ctx))[0].Url, preview.Url)
	Eventually(t, "the node has none", func() bool { return y.claims("node") == 0 })
	Eventually(t, "the org's trail has it", func() bool {
		for entry, err := range y.client(y.urls[0], y.token).SearchAudit(ctx, hutch.AuditFilter{Action: "sandbox.move", Sandbox: sb.ID}) {
			OK(t, err)
			return entry.Result != nil && strings.Contains(string(entry.Result.Details), `"kept":"`+kept)
		}
		return false
	})

	y.node.Kill()
	_, prints = carried(1)
	Equal(t, "the paused one, without that node", Sh(t, asleep, noteAndCount), prints)
	OK(t, sb.Terminate(ctx))
	Equal(t, "what was saved at its end", Must(sb.Info(ctx)).SaveError+y.ask("SELECT count(*) FROM revisions"), "1")
}

func TestCordonsAndCapsHoldOnEveryReplicaAtOnce(t *testing.T) {
	Slow(t)
	parallel(t)
	y, ctx := newYard(t), t.Context()
	client := y.clients[0]
	parent, frozen, stored := counting(t, client, small), paused(t, client, small, hutch.PauseOptions{}), paused(t, client, small, hutch.PauseOptions{Memory: new(false)})
	snapshot := Must(parent.Snapshot(ctx, "s", hutch.SnapshotOptions{}))
	withWorkspace := small
	withWorkspace.Workspace = "w"
	ending := paused(t, client, withWorkspace, hutch.PauseOptions{Memory: new(false)})
	burst := func(options hutch.Options) {
		var group sync.WaitGroup
		for i := range 12 {
			group.Go(func() {
				if _, err := y.clients[i%2].Create(ctx, options); err != nil {
					Refused(t, err, "no_capacity")
				}
			})
		}
		group.Wait()
	}
	on := func(node string) string { return y.ask("SELECT count(*) FROM residents WHERE node = $1", node) }

	// Straight in the database, so that each replica still believes the node to be open.
	Must(y.database.Exec(ctx, "UPDATE nodes SET cordoned_at = now()"))
	for _, err := range []error{
		Err(client.Create(ctx, small)), Err(y.clients[1].Create(ctx, withWorkspace)), Err(stored.Resume(ctx, hutch.ResumeOptions{})),
		Err(parent.Fork(ctx, 1, hutch.ForkOptions{})), Err(client.BuildTemplate(ctx, "t", hutch.Build{Dockerfile: "FROM base\nRUN true"})),
	} {
		Contains(t, fmt.Sprint(err), "cordoned")
	}
	Must(parent.RollBack(ctx, snapshot.Id, hutch.RollBackOptions{}))
	OK(t, ending.Terminate(ctx))
	Equal(t, "one that only had its work to save", Must(ending.Info(ctx)).State, "terminated")
	if testhost.Runtime() == "kernel" {
		Equal(t, "one that thaws in place", Count(t, frozen), "1")
	}
	OK(t, frozen.Terminate(ctx))

	y.annex("two", nil)
	child := Must(parent.Fork(ctx, 1, hutch.ForkOptions{}))[0]
	kept, _ := carried(0)
	Equal(t, "a fork elsewhere", Sh(t, child, "cat note")+Must(child.Info(ctx)).Restored, "work"+kept)
	Must(stored.Resume(ctx, hutch.ResumeOptions{}))
	Equal(t, "where", []string{y.where(child), y.where(stored), on("one")}, []string{"two running", "two running", "1"})

	y.must("set-node", "two", "--cap", "5")
	burst(small)
	Equal(t, "at the cap", []string{on("one"), on("two")}, []string{"1", "5"})
	y.must("set-node", "two", "--cap", "7")
	Must(client.CreateVolume(ctx, "shared", 64))
	reading := small
	reading.Volumes = []*hutch.VolumeMount{{Volume: "shared", Path: "/data", ReadOnly: true}}
	burst(reading)
	Equal(t, "at a higher one", on("two"), "7")

	y.must("set-node", "one", "--cap", "3")
	y.must("uncordon", "one")
	Eventually(t, "the other node takes what the full one doesn't", func() bool {
		burst(small)
		return on("one") == "3"
	})
	y.must("set-node", "two", "--cap", "none")
	Equal(t, "without a cap", y.where(Must(client.Create(ctx, small))), "two running")
	Eventually(t, "the nodes have no others", func() bool { return y.claims("node") == 3 && y.claims("two") == 8 })
}

func TestANodeThatIsFullOrGoneIsFollowedByAnother(t *testing.T) {
	Slow(t)
	OnOneRuntime(t)
	parallel(t)
	y, ctx := newYard(t), t.Context()
	// The first node's own limit, and its larger share of that, make it the worse choice while the other seems well.
	OK(t, y.node.Stop())
	y.startNode("--max-sandboxes", "6")
	two := y.annex("two", nil, "--pool-size", "0")
	asleep := paused(t, y.clients[0], small, hutch.PauseOptions{Memory: new(false), WaitStored: true})
	Equal(t, "while it is well", y.where(asleep), "two paused")

	fillPool(t, two.Process)
	Equal(t, "a create, with its disk full", y.where(Must(y.clients[0].Create(ctx, small))), "one running")
	Equal(t, "a resume", Sh(t, y.clients[1].Sandbox(asleep.ID), "cat note")+" "+y.where(asleep), "work one running")

	three := y.annex("three", nil)
	three.Kill()
	defer three.restart()
	for _, client := range y.clients {
		Equal(t, "a create, with it gone", y.where(Must(client.Create(ctx, small))), "one running")
	}
	Equal(t, "failed starts", y.ask("SELECT count(*) FROM sandboxes WHERE end_reason <> ''"), "0")
}

// otherRunsc returns an environment in which gVisor claims to be another version.
func otherRunsc(t *testing.T) []string {
	bin := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\n[ \"$1\" = --version ] && echo next && exit\nexec %s \"$@\"\n", Must(exec.LookPath("runsc")))
	OK(t, os.WriteFile(filepath.Join(bin, "runsc"), []byte(script), 0o755))
	return []string{"PATH=" + bin + ":" + os.Getenv("PATH")}
}

func TestADrainGivesUpMemoryOnlyIfToldTo(t *testing.T) {
	Slow(t)
	if testhost.Runtime() != "gvisor" {
		t.Skip("This needs two versions of a runtime that saves memory. `./task test:gvisor` runs it.")
	}
	parallel(t)
	y := newYard(t)
	sb := counting(t, y.clients[0], small)
	y.annex("two", otherRunsc(t))
	out, _ := y.operate("drain", "one", "--wait")
	Contains(t, out, sb.ID, "no node can restore the memory", "allows restarts")
	Equal(t, "left as it was", Count(t, sb)+" "+y.where(sb)+" "+y.ask("SELECT epoch FROM sandboxes"), "1 one running 0")
	y.must("drain", "one", "--wait", "--allow-restart")
	Equal(t, "moved", Sh(t, sb, noteAndCount)+" "+y.where(sb)+" "+Must(sb.Info(t.Context())).LastMove.GetKept(), "work\ngone two running files")
}

func TestASandboxThatNoNodeStartsGoesBack(t *testing.T) {
	Slow(t)
	parallel(t)
	y, ctx := newYard(t), t.Context()
	sb := counting(t, y.clients[0], small)
	before := Must(sb.Info(ctx))
	free := fillPool(t, y.annex("two", nil, "--pool-size", "0").Process)
	out, _ := y.operate("drain", "one", "--wait")
	Contains(t, out, sb.ID, "node two did not start it")
	after := Must(sb.Info(ctx))
	Equal(t, "with its memory", Sh(t, sb, noteAndCount)+" "+y.where(sb), "work\n1 one running")
	Equal(t, "as if nothing had happened", after.LastMove == nil && after.ExpiresAt.AsTime().Equal(before.ExpiresAt.AsTime()), true)

	y.must("uncordon", "one")
	free()
	Eventually(t, "the drain has ended", func() bool { return y.ask("SELECT count(*) FROM moves") == "0" })
	Equal(t, "it stays", y.where(sb), "one running")
	y.must("drain", "one", "--wait")
	Equal(t, "once there is room", y.where(sb), "two running")
}

func TestADrainOutlastsItsReplica(t *testing.T) {
	Slow(t)
	parallel(t)
	y, ctx := newYard(t), t.Context()
	key, token := y.signUp("tenant@example.com")
	var all []*hutch.Sandbox
	for range 6 {
		all = append(all, counting(t, y.clients[1], small))
	}
	suspended, admin := counting(t, y.client(y.urls[1], key), small), y.client(y.urls[1], token)
	Must(admin.EmergencyStop(ctx, "", ""))
	y.annex("two", nil)

	// Only the first replica takes moves, and it gets no further than the store.
	OK(t, y.replicas[1].Stop())
	blocker := Must(y.database.Begin(ctx))
	Must(blocker.Exec(ctx, "LOCK store_objects IN SHARE MODE"))
	y.must("drain", "one")
	Eventually(t, "as many are taken as may be", func() bool { return y.ask("SELECT count(*) FROM sandboxes WHERE state = 'pausing'") == "4" })
	time.Sleep(2 * time.Second) // For any more to be taken.
	Equal(t, "at once", y.ask("SELECT count(*) FROM moves WHERE taken"), "4")
	y.replicas[0].Kill()
	OK(t, blocker.Rollback(ctx))

	y.replicas[1] = y.run("running at", append([]string{"serve", "--keys", y.path("keys.json"), "--listen", strings.TrimPrefix(y.urls[1], "http://"), "--min-tier", "kernel"}, outside.Flags()...)...)
	defer func() { OK(t, y.replicas[1].Stop()) }()
	y.must("drain", "one", "--wait")
	_, prints := carried(1)
	for _, sb := range all {
		Equal(t, "moved once", fmt.Sprint(y.where(sb), " ", Must(sb.Info(ctx)).LastMove.GetCount(), " ", Sh(t, sb, noteAndCount)), "two running 1 "+prints)
	}
	Refused(t, Err(suspended.Exec(ctx, hutch.Argv("true"))), "suspended")
	Equal(t, "the suspended one", y.where(suspended), "one paused")
	Eventually(t, "each is on one node", func() bool { return y.claims("node") == 0 && y.claims("two") == len(all) })
	Must(admin.LiftEmergencyStop(ctx, ""))
	Eventually(t, "it comes back by itself", func() bool { return y.where(suspended) == "two running" })
	Equal(t, "its work", Sh(t, suspended, noteAndCount), prints)
}

func TestAMoveKeepsItsQuotaAndYieldsToItsOwner(t *testing.T) {
	Slow(t)
	parallel(t)
	y, ctx := newYard(t), t.Context()
	client := y.clients[0]
	var all []*hutch.Sandbox
	for range 3 {
		all = append(all, counting(t, client, small))
	}
	y.must("override", Must(client.WhoAmI(ctx)).OrgId, "sandboxes=3")
	y.annex("two", nil)
	// As a replica leaves them that dies between a pause and a resume, and whose lease has yet to run out.
	for _, sb := range all {
		Must(sb.Pause(ctx, hutch.PauseOptions{Memory: new(false), WaitStored: true}))
	}
	Must(y.database.Exec(ctx, `INSERT INTO moves (sandbox_id, org_id, project, node, taken, due_at) SELECT id, org_id, project, node, true, now() + interval '1 hour' FROM sandboxes;
		UPDATE sandboxes SET pause_reason = 'drain', move_deadline = now() + interval '1 hour'; UPDATE nodes SET cordoned_at = now(), drain_started_at = now() WHERE name = 'one'`))
	time.Sleep(time.Second) // The promise, for the limit.
	Refused(t, Err(client.Create(ctx, small)), "quota_exceeded")

	called, stopped, left := all[0], all[1], all[2]
	Must(called.SetTimeout(ctx, 5*time.Hour))
	Equal(t, "a call finishes the move", Sh(t, called, "cat note")+" "+y.where(called), "work two running")
	Equal(t, "a timeout that was set meanwhile", time.Until(Must(called.Info(ctx)).ExpiresAt.AsTime()) > 4*time.Hour, true)
	Equal(t, "a pause", Must(stopped.Pause(ctx, hutch.PauseOptions{})).Pause.GetReason(), "requested")
	Must(client.Create(ctx, small))

	y.must("uncordon", "one")
	Must(y.database.Exec(ctx, "UPDATE moves SET due_at = now()"))
	Eventually(t, "the moves have ended", func() bool { return y.ask("SELECT count(*) FROM moves") == "0" })
	Equal(t, "where", []string{y.where(stopped), y.where(left)}, []string{"one paused", "one running"})
}
