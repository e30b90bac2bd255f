package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	hutch "hutch.dev/hutch/sdk/go"
)

// steps are what a worker does, each to one of its sandboxes. Each is counted under its name once it has succeeded.
var steps = map[string]func(*worker, *member){
	"create":   func(w *worker, _ *member) { w.create(w.fresh(), tree{}) },
	"write":    (*worker).write,
	"command":  (*worker).command,
	"egress":   (*worker).egress,
	"pause":    (*worker).pause,
	"resume":   (*worker).resume,
	"fork":     (*worker).fork,
	"snapshot": (*worker).snapshot,
	"commit":   (*worker).commit,
	"volume":   func(w *worker, _ *member) { w.passVolume() },
	"grant":    func(w *worker, _ *member) { w.grant() },
}

// marks say in a sandbox's row which call has made it, and when that was first sent.
func marks(key string, count int) map[string]string {
	return map[string]string{"key": key, "count": fmt.Sprint(count), "sent": time.Now().Format(time.RFC3339Nano)}
}

func (w *worker) fresh() hutch.Options {
	return hutch.Options{MemoryMiB: 256, DiskMiB: 128, Workspace: w.newName(), Network: hutch.Allow("witness.test")}
}

func (w *worker) create(o hutch.Options, files tree) *member {
	o.IdempotencyKey = w.newName()
	o.Metadata, o.NodeLabels, o.Idle, o.Timeout = marks(o.IdempotencyKey, 1), w.labels, hutch.Never, 24*time.Hour
	if w.random.IntN(2) == 0 && !w.keepsProcesses {
		o.Checkpoint = 5 * time.Second
	}
	if w.random.IntN(2) == 0 {
		o.Wait = time.Minute
	}
	m := w.adopt(insist(w, nil, "create "+o.IdempotencyKey, func(ctx context.Context) (*hutch.Sandbox, error) { return w.org.agent.Create(ctx, o) }), files)
	m.writer = len(o.Volumes) > 0
	w.done.add("create")
	return m
}

func (w *worker) adopt(sb *hutch.Sandbox, files tree) *member {
	m := &member{Sandbox: sb, files: files.part(""), waits: w.keepsProcesses || w.random.IntN(4) == 0}
	w.members = append(w.members, m)
	w.compare(m)
	return m
}

// plan enters a file as in doubt.
func (w *worker) plan(m *member, place string, e entry) (path string, acknowledge func()) {
	if place == "" {
		if place = []string{home, workspace}[w.random.IntN(2)]; m.writer && w.random.IntN(2) == 0 {
			place = volume
		}
	}
	path = place + w.newName() + ".f"
	m.files[path] = e
	return path, func() {
		e.sure, e.sent, e.acknowledged = true, w.sent, time.Now()
		m.files[path] = e
	}
}

func (w *worker) write(m *member) { w.writeIn(m, "") }

func (w *worker) writeIn(m *member, place string) {
	size := 1 << w.random.IntN(12)
	path, acknowledge := w.plan(m, place, entry{size: size})
	insist(w, m, "write "+path, func(ctx context.Context) (*hutch.FileInfo, error) {
		return m.Files.WriteFile(ctx, "/"+path, []byte(content(path, size)))
	})
	acknowledge()
	w.done.add("write")
}

// once runs a script under one id, and returns nil if Hutch can't tell whether it has run to its end.
func (w *worker) once(m *member, id, script string) *hutch.Result {
	result, err := persist(w, m, "command "+id, func(ctx context.Context) (*hutch.Result, error) {
		return m.Exec(ctx, hutch.Command{ID: id, Argv: []string{"bash", "-ec", script}})
	}, "process_lost")
	if err != nil || result.Exit.Signal != "" {
		return nil
	}
	return result
}

// command lingers, so that faults find it running.
func (w *worker) command(m *member) {
	path, acknowledge := w.plan(m, "", entry{size: 1, byCommand: true})
	if result := w.once(m, w.newName(), fmt.Sprintf("echo %[1]s >>/%[1]s; sleep .1", path)); result != nil && result.Exit.Code != 0 {
		w.fatalf("sandbox %s can't write %s: %s", m.ID, path, result.Stderr)
	} else if result != nil {
		acknowledge()
		w.done.add("command")
	}
}

// egress has a command leave its mark outside, where no restore takes it back. Without a lease, that is refused.
func (w *worker) egress(m *member) {
	id := w.newName()
	result := w.once(m, id, fmt.Sprintf("exec 3<>%s; echo run %s >&3; read -t 30 answer <&3; echo $answer; sleep .1", witnessPath, id))
	if string(result.GetStdout()) == "seen\n" {
		w.done.add("egress")
	}
}

func (w *worker) pause(m *member) {
	o := hutch.PauseOptions{WaitStored: w.random.IntN(2) == 0}
	if w.random.IntN(3) == 0 && !w.keepsProcesses {
		o.Memory = new(false)
	}
	w.pauseWith(m, o)
}

func (w *worker) pauseWith(m *member, o hutch.PauseOptions) {
	info := insist(w, m, "pause", func(ctx context.Context) (*hutch.Info, error) { return m.Pause(ctx, o) })
	if info.State != "paused" || o.WaitStored && !info.Pause.Stored {
		w.errorf("a pause of %s with %+v has returned it as %s, %v", m.ID, o, info.State, info.Pause)
	}
	w.done.add("pause")
}

func (w *worker) resume(m *member) {
	if w.look(m).State != "paused" {
		w.pause(m)
	}
	insist(w, m, "resume", func(ctx context.Context) (*hutch.Info, error) { return m.Resume(ctx, hutch.ResumeOptions{}) })
	w.done.add("resume")
	w.compare(m)
}

// other returns m or, as a volume's writer can't be forked and its snapshots lack the volume, another.
func (w *worker) other(m *member) *member {
	if !m.writer {
		return m
	} else if i := slices.IndexFunc(w.members, func(m *member) bool { return !m.writer }); i >= 0 {
		return w.members[i]
	}
	return w.create(w.fresh(), tree{})
}

func (w *worker) fork(m *member) {
	m = w.other(m)
	count, key := 1+w.random.IntN(2), w.newName()
	o := hutch.ForkOptions{IdempotencyKey: key, Metadata: marks(key, count)}
	children := insist(w, m, "fork "+key, func(ctx context.Context) ([]*hutch.Sandbox, error) { return m.Fork(ctx, count, o) })
	if w.look(m); len(children) != count {
		w.errorf("fork %s has made %d sandboxes, and not %d", key, len(children), count)
	}
	for _, child := range children {
		w.adopt(child, m.files)
	}
	w.done.add("fork")
}

// snapshot has a new name for each try, as the call is not safe to repeat.
func (w *worker) snapshot(m *member) {
	m = w.other(m)
	taken := insist(w, m, "snapshot", func(ctx context.Context) (*hutch.Snapshot, error) {
		return m.Snapshot(ctx, w.newName(), hutch.SnapshotOptions{})
	})
	sent := w.sent
	w.look(m)
	m.snapshotAt, w.snapshots = sent, append(w.snapshots, kept{id: taken.Id, files: m.files.part("")})
	if w.done.add("snapshot"); len(w.snapshots) > 2 {
		w.openSnapshot()
	}
}

// openSnapshot starts a sandbox from the oldest. They are deleted only at the end, as a restore may need any.
func (w *worker) openSnapshot() *member {
	oldest := w.snapshots[0]
	w.snapshots = w.snapshots[1:]
	return w.create(hutch.Options{Snapshot: oldest.id}, oldest.files)
}

func (w *worker) commit(m *member) {
	if m = w.other(m); w.look(m).Workspace == nil {
		m = w.create(w.fresh(), tree{})
	}
	w.writeIn(m, workspace)
	done := insist(w, m, "commit", func(ctx context.Context) (*hutch.Commit, error) {
		return m.Commit(ctx, hutch.CommitOptions{Force: true})
	})
	w.keepRevision(m, w.look(m).Workspace.Name, done.Revision.GetId())
	w.done.add("commit")
}

func (w *worker) keepRevision(m *member, name, id string) {
	if id != "" {
		w.revisions = append(w.revisions, kept{name, id, m.files.part(workspace)})
	} else {
		w.report("sandbox "+m.ID+" has left no revision", m.files.part(workspace).judge(nil))
	}
}

// passVolume ends the volume's writer, and starts the next.
func (w *worker) passVolume() {
	if w.volume == nil {
		_, _ = persist(w, nil, "create a volume", func(ctx context.Context) (*hutch.Volume, error) { return w.org.agent.CreateVolume(ctx, w.name, 64) }, "name_taken")
		w.volume = tree{}
	} else if i := slices.IndexFunc(w.members, func(m *member) bool { return m.writer }); i >= 0 {
		w.end(w.members[i])
	}
	o := w.fresh()
	o.Volumes = []*hutch.VolumeMount{{Volume: w.name, Path: "/" + strings.TrimSuffix(volume, "/")}}
	w.writeIn(w.create(o, w.volume), volume)
	w.done.add("volume")
}

func (w *worker) end(m *member) {
	m.ending = true
	insist(w, m, "terminate", func(ctx context.Context) (*hutch.Info, error) { return m.End(ctx, hutch.EndOptions{}) })
	var info *hutch.Info
	w.await("sandbox "+m.ID+" is terminated", func() bool {
		info = w.look(m)
		return info.State == "terminated"
	})
	if strings.HasPrefix(info.SaveError, "Its node was lost") {
		m.files.forgive(time.Time{}, time.Now())
		w.done.add("terminate without its node")
	} else if info.SaveError != "" {
		w.errorf("sandbox %s has ended unsaved: %s", m.ID, info.SaveError)
	} else if info.Workspace != nil {
		w.keepRevision(m, info.Workspace.Name, info.Workspace.Revision)
	}
	if m.writer {
		w.volume = m.files.part(volume)
	}
	w.members = slices.DeleteFunc(w.members, func(other *member) bool { return other == m })
	w.done.add("terminate")
}

// grant has the operator give credit, which also enters the usage so far in the ledger.
func (w *worker) grant() {
	key := w.newName()
	insist(w, nil, "grant "+key, func(ctx context.Context) (*hutch.LedgerEntry, error) {
		return w.orgs[0].owner.GrantCredit(ctx, w.org.id, hutch.Cent, key, key)
	})
	w.done.add("grant")
}
