package survival

import (
	"errors"
	"fmt"
	"slices"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// persist repeats a call for as long as its error says to.
func persist[T any](m *model, call func() (T, error)) (result T) {
	m.t.Helper()
	var err error
	Eventually(m.t, "a call stops failing", func() bool {
		result, err = call()
		e, ok := errors.AsType[*hutch.Error](err)
		return !ok || !e.Retryable
	})
	OK(m.t, err)
	return result
}

func (m *model) pause(who *member) {
	Equal(m.t, "kept", Must(who.Pause(m.t.Context(), hutch.PauseOptions{WaitStored: m.random.IntN(4) == 0})).Pause.Kept, "memory")
	who.paused = true
}

func (m *model) pauseFiles(who *member) {
	OK(m.t, Err(who.Pause(m.t.Context(), hutch.PauseOptions{Memory: new(false)})))
	who.paused, who.count = true, -1
}

func (m *model) timedPause(who *member) {
	OK(m.t, Err(who.SetTimeout(m.t.Context(), time.Second)))
	Eventually(m.t, "it has paused", func() bool { return Must(who.Info(m.t.Context())).State == "paused" })
	OK(m.t, Err(who.SetTimeout(m.t.Context(), 24*time.Hour)))
	who.paused = true
}

func (m *model) forkCall(who *member) func() ([]*hutch.Sandbox, error) {
	m.serial++
	n, options := 1+m.random.IntN(2), hutch.ForkOptions{IdempotencyKey: fmt.Sprint(m.serial)}
	return func() ([]*hutch.Sandbox, error) { return who.Fork(m.t.Context(), n, options) }
}

func (m *model) fork(who *member) { m.adopt(who, persist(m, m.forkCall(who))) }

func (m *model) adopt(parent *member, children []*hutch.Sandbox) {
	for _, child := range children {
		m.family = append(m.family, &member{Sandbox: child, belief: parent.copy(testhost.Runtime() != "kernel")})
		m.check(m.family[len(m.family)-1])
	}
	for len(m.family) > 3 {
		m.end(m.family[m.random.IntN(len(m.family))])
	}
}

func (m *model) end(who *member) {
	ended := persist(m, func() (*hutch.Info, error) { return who.End(m.t.Context(), hutch.EndOptions{}) })
	Equal(m.t, "ended", ended.State+ended.SaveError, "terminated")
	if ended.Workspace.Revision != "" || who.hashes("workspace/") != "" {
		m.checkRevision(who, ended.Workspace.Revision)
	}
	m.family = slices.DeleteFunc(m.family, func(other *member) bool { return other == who })
	m.done["terminate"]++
}

func (m *model) commitCall(who *member) func() (*hutch.Commit, error) {
	return func() (*hutch.Commit, error) { return who.Commit(m.t.Context(), hutch.CommitOptions{Force: true}) }
}

func (m *model) commit(who *member) { m.checkRevision(who, persist(m, m.commitCall(who)).Revision.Id) }

// snapshot takes one, or rolls back to the last and deletes it.
func (m *model) snapshot(who *member) {
	if who.snapshot == "" {
		m.serial++
		taken := Must(who.Snapshot(m.t.Context(), fmt.Sprint("s", m.serial), hutch.SnapshotOptions{}))
		who.snapshot, who.then = taken.Id, who.copy(testhost.Runtime() != "kernel")
		return
	}
	OK(m.t, Err(who.RollBack(m.t.Context(), who.snapshot, hutch.RollBackOptions{})))
	OK(m.t, m.client.DeleteSnapshot(m.t.Context(), who.snapshot))
	who.snapshot, who.belief = "", who.then
}

// kill ends Hutch at some moment of a pause, a resume, a fork, a rollback, a terminate or a commit, which may or may not have happened.
func (m *model) kill(who *member) {
	during := func(call func() error) {
		returned := make(chan error)
		go func() { returned <- call() }()
		longest := map[bool]time.Duration{true: 40, false: 400}[testhost.Runtime() == "kernel"] * time.Millisecond
		time.Sleep(testhost.Slow(time.Duration(m.random.Float64() * float64(longest))))
		m.Kill()
		if err := <-returned; err != nil {
			Refused(m.t, err, hutch.ConnectionFailed)
			m.done["kills that cut a call"]++
		}
		m.start("--pool-size", "0")
	}
	switch kind := m.random.IntN(6); {
	case kind == 3 && who.snapshot != "":
		during(func() error { return Err(who.RollBack(m.t.Context(), who.snapshot, hutch.RollBackOptions{})) })
		m.snapshot(who)
	case kind == 4 && len(m.family) > 1:
		if m.random.IntN(2) == 0 {
			m.pause(who)
		}
		during(func() error { return who.Terminate(m.t.Context()) })
		m.end(who)
	case kind == 0:
		during(func() error { return Err(who.Pause(m.t.Context(), hutch.PauseOptions{})) })
	case kind == 1:
		m.pause(who)
		during(func() error { return Err(who.Resume(m.t.Context(), hutch.ResumeOptions{})) })
	case kind == 2:
		fork := m.forkCall(who)
		during(func() error { return Err(fork()) })
		m.adopt(who, persist(m, fork))
	default:
		during(func() error { return Err(m.commitCall(who)()) })
		m.commit(who)
	}
}
