package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	hutch "hutch.dev/hutch/sdk/go"
)

// worker is a program of an org's, which does one thing at a time and never gives up.
type worker struct {
	*workload
	org    *org
	name   string
	random *rand.Rand
	labels map[string]string
	serial int
	// sent is when the last try began.
	sent time.Time
	// steps counts those that it has finished.
	steps atomic.Int64
	deck  []string

	members   []*member
	snapshots []kept
	revisions []kept
	// volume is nil until there is one.
	volume tree
}

// kept is a snapshot or a revision.
type kept struct {
	workspace, id string
	files         tree
}

// member is one of a worker's sandboxes.
type member struct {
	*hutch.Sandbox
	files            tree
	writer, ending   bool
	hostname, beacon string
	// waits means that it is not restored when it is lost.
	waits bool
	// snapshotAt is when its last snapshot was asked for.
	snapshotAt time.Time
	// restoredAt is the last restore's time, and safe what that had to keep. Asked is set while another may be under way.
	restoredAt, safe time.Time
	asked, everAsked bool
}

func (w *worker) newName() string {
	w.serial++
	return fmt.Sprint(w.name, "-", w.serial)
}

// passing are the errors, besides the retryable ones, after which the manual says to wait and repeat.
var passing = []string{"", "sandbox_lost", "sandbox_paused", "lease_holds", "in_use"}

// persist repeats a call until it succeeds, or fails with one of the final codes. It looks after m, unless that is nil.
func persist[T any](w *worker, m *member, what string, try func(context.Context) (T, error), final ...string) (T, error) {
	of := &call{first: time.Now(), replica: rand.N(2)}
	if m != nil {
		what += " in " + m.ID
	}
	for ctx := context.WithValue(context.Background(), callKey{}, of); ; of.tries++ {
		sent := time.Now()
		result, err := try(ctx)
		e, _ := errors.AsType[*hutch.Error](err)
		w.journal.Printf("%s: %s: %v", w.name, what, err)
		if w.sent = sent; err == nil {
			return result, nil
		}
		code := hutch.Code(err)
		switch w.refusals.add(code); {
		case slices.Contains(final, code):
			return result, err
		case !slices.Contains(passing, code) && !e.Retryable:
			w.fatalf("%s: %s: %v (request %s)", w.name, what, err, e.RequestID)
		case time.Since(of.first) > patience:
			w.fatalf("%s: %s keeps failing: %v", w.name, what, err)
		case code == "sandbox_lost" && m != nil:
			w.attend(m)
		}
		w.sleep(50 * time.Millisecond << min(of.tries, 3))
	}
}

// insist is persist for a call that has no final error.
func insist[T any](w *worker, m *member, what string, try func(context.Context) (T, error)) T {
	result, _ := persist(w, m, what, try)
	return result
}

// remove is for a call whose repeat finds nothing.
func (w *worker) remove(what, name string, try func(context.Context, string) error) {
	_, _ = persist(w, nil, "delete "+name, func(ctx context.Context) (any, error) { return nil, try(ctx, name) }, what+"_not_found")
}

// look returns a sandbox's state, and brings the model up to any restore.
func (w *worker) look(m *member) *hutch.Info {
	info := insist(w, nil, "get "+m.ID, m.Info)
	if info.EndReason != "" && (!m.ending || info.EndReason != "requested") {
		w.fatalf("sandbox %s has ended by itself, as %s", m.ID, info.EndReason)
	} else if info.Loss.GetReason() == "missing" {
		w.fatalf("the node of sandbox %s no longer has it", m.ID)
	}
	if at := info.RestoredAt.AsTime(); info.RestoredAt != nil && !at.Equal(m.restoredAt) {
		if m.restoredAt, m.asked = at, false; !m.everAsked {
			w.errorf("sandbox %s was restored unasked", m.ID)
		}
		w.done.add("restore")
	}
	m.files.forgive(m.safe, m.restoredAt)
	return info
}

// attend asks once for a lost sandbox to be restored, if that can be done.
func (w *worker) attend(m *member) {
	info := w.look(m)
	if m.waits || info.Loss.GetSource() == "" || time.Now().Before(info.Loss.RestorableAt.AsTime()) {
		return
	}
	// All that was acknowledged before any of these must be there afterwards.
	safe := []time.Time{m.snapshotAt, info.CheckpointAt.AsTime()}
	if info.Loss.Source == "pause" {
		safe = append(safe, info.Loss.SourceAt.AsTime())
	}
	if newest := slices.MaxFunc(safe, time.Time.Compare); !m.asked || newest.Before(m.safe) {
		m.safe = newest
	}
	m.asked, m.everAsked = true, true
	_, _ = persist(w, nil, "restore "+m.ID+" from its "+info.Loss.Source, func(ctx context.Context) (*hutch.Info, error) {
		return m.Restore(ctx, hutch.RestoreOptions{})
	}, "lease_holds", "sandbox_lost", "snapshot_not_found")
}

// compare wakes a sandbox, holds its files against the model, and sees to it that it has a beacon.
func (w *worker) compare(m *member) {
	script := beaconScript + "cd /; shopt -s nullglob; sha256sum /dev/null " + home + "*.f " + workspace + "*.f " + volume + "*.f"
	result := insist(w, m, "compare", func(ctx context.Context) (*hutch.Result, error) {
		ctx.Value(callKey{}).(*call).anew = true
		result, err := m.Exec(ctx, hutch.Argv("bash", "-c", script, "bash", w.newName()))
		if err == nil && result.Exit.Signal != "" {
			return nil, errors.New("it was cut short") // Which does no harm, as it only reads.
		}
		return result, err
	})
	sent, acknowledged, info := w.sent, time.Now(), w.look(m)
	lines, found := strings.Split(strings.TrimSpace(string(result.Stdout)), "\n"), map[string]string{}
	if result.Exit.Code != 0 || len(lines) < 2 {
		w.fatalf("sandbox %s can't list its files: %v", m.ID, result)
	}
	for _, line := range lines[2:] {
		hash, path, _ := strings.Cut(line, "  ")
		found[path] = hash
	}
	if problems := m.files.judge(found); len(problems) > 0 {
		w.report("sandbox "+m.ID, problems)
		panic(halt{})
	}
	m.files.learn(found, sent, acknowledged)
	m.files.forgive(m.safe, m.restoredAt)

	hostname, beacon, _ := strings.Cut(lines[0], " ")
	if m.beacon != "" && beacon != m.beacon && (w.keepsProcesses || info.Restored == "") {
		w.errorf("sandbox %s has lost its processes (restarts: %d, restored: %q, %s)", m.ID, info.Restarts, info.Restored, info.RestoredNote)
	} else if m.hostname != "" && hostname != m.hostname {
		w.errorf("sandbox %s was named %s, and now is %s", m.ID, m.hostname, hostname)
	}
	m.hostname, m.beacon = hostname, beacon
	w.done.add("comparison")
}

func (w *worker) compareRevision(r kept) {
	found := insist(w, nil, "list revision "+r.id, func(ctx context.Context) (map[string]string, error) {
		found := map[string]string{}
		for file, err := range w.org.agent.RevisionFiles(ctx, r.workspace, r.id, "") {
			if err != nil {
				return nil, err
			} else if strings.HasSuffix(file.Path, ".f") {
				found[workspace+file.Path] = file.Sha256
			}
		}
		return found, nil
	})
	for path := range found { // One of them, as the list is apart from the contents.
		found[path] = insist(w, nil, "read "+path, func(ctx context.Context) (string, error) {
			var text strings.Builder
			err := w.org.agent.ReadRevisionFile(ctx, r.workspace, r.id, strings.TrimPrefix(path, workspace), &text)
			return sum(text.String()), err
		})
		break
	}
	w.report("revision "+r.id, r.files.judge(found))
	w.done.add("comparison")
}
