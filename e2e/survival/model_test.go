package survival

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// belief is what a sandbox should have.
type belief struct {
	// files are by their paths below /.
	files map[string]string
	// count is -1 once its processes are gone.
	count int
}

func (b belief) copy(memory bool) belief {
	if b.files = maps.Clone(b.files); !memory {
		b.count = -1
	}
	return b
}

// hashes lists the files below prefix as sha256sum does.
func (b belief) hashes(prefix string) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(b.files)) {
		if strings.HasPrefix(name, prefix) {
			lines = append(lines, fmt.Sprintf("%x  %s", sha256.Sum256([]byte(b.files[name])), name))
		}
	}
	return strings.Join(lines, "\n")
}

type member struct {
	*hutch.Sandbox
	belief
	paused bool
	// snapshot is its last, and then what that has.
	snapshot string
	then     belief
}

type model struct {
	*dev
	random *rand.Rand
	family []*member
	serial int
	done   map[string]int
}

// TestNoWorkIsEverLost takes HUTCH_TEST_CYCLES and HUTCH_TEST_SEED.
func TestNoWorkIsEverLost(t *testing.T) {
	parallel(t)
	cycles := Must(strconv.Atoi(cmp.Or(os.Getenv("HUTCH_TEST_CYCLES"), "24")))
	seed := Must(strconv.ParseUint(cmp.Or(os.Getenv("HUTCH_TEST_SEED"), "1"), 10, 64))
	m := &model{dev: newDev(t), random: rand.New(rand.NewPCG(seed, 0)), done: map[string]int{}}
	m.start("--pool-size", "0")
	first := Must(m.client.Create(t.Context(), hutch.Options{Workspace: "model", MemoryMiB: 128, DiskMiB: 256, Idle: hutch.Never, Timeout: 24 * time.Hour}))
	Sh(t, first, "mkdir tree")
	m.family = []*member{{Sandbox: first, belief: belief{map[string]string{}, -1}}}

	// Shuffled like cards, so that a short run has some of each.
	steps := map[string]func(*member){"pause": m.pause, "files only": m.pauseFiles, "timed pause": m.timedPause, "fork": m.fork, "commit": m.commit, "snapshot": m.snapshot, "kill -9": m.kill}
	var deck []string
	for cycle := range cycles {
		if len(deck) == 0 {
			deck = append(slices.Sorted(maps.Keys(steps)), "pause", "fork", "commit", "snapshot", "kill -9")
			m.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		who, step := m.family[m.random.IntN(len(m.family))], deck[0]
		deck = deck[1:]
		m.work(who)
		steps[step](who)
		m.done[step]++
		for _, other := range m.family {
			// Some stay paused through what comes next.
			if !other.paused || m.random.IntN(2) == 0 {
				m.check(other)
			}
		}
		if t.Failed() {
			t.Fatalf("in cycle %d of seed %d, after: %s\n%.5000s", cycle, seed, step, m.Output())
		}
	}
	for len(m.family) > 0 {
		m.check(m.family[0])
		m.end(m.family[0])
	}
	t.Logf("%d cycles: %v", cycles, m.done)
}

// work writes and deletes, and never syncs.
func (m *model) work(who *member) {
	script := "cd /"
	for range 1 + m.random.IntN(4) {
		name := fmt.Sprint([]string{"workspace/", "home/user/tree/"}[m.random.IntN(2)], "d", m.random.IntN(2), "/f", m.random.IntN(6))
		m.serial++
		line, lines := fmt.Sprintln(m.serial), 1<<m.random.IntN(15)
		write := fmt.Sprintf("; mkdir -p ${f%%/*}; yes %d | head -%d", m.serial, lines)
		switch script += "; f=" + name; m.random.IntN(4) {
		case 0:
			script += "; rm -f $f"
			delete(who.files, name)
		case 1:
			script, who.files[name] = script+write+" >>$f", who.files[name]+strings.Repeat(line, lines)
		default:
			script, who.files[name] = script+write+" >$f", strings.Repeat(line, lines)
		}
		m.done["writes and deletes"]++
	}
	Sh(m.t, who.Sandbox, script)
	if who.paused = false; who.count < 0 {
		StartCounter(m.t, who.Sandbox)
		who.count = 0
	}
}

func (m *model) check(who *member) {
	m.t.Helper()
	count := "gone"
	if who.paused = false; who.count >= 0 {
		who.count++
		count = strconv.Itoa(who.count)
	}
	got := Sh(m.t, who.Sandbox, CountScript+"; cd /; find home/user/tree workspace -type f | LC_ALL=C sort | xargs -r sha256sum")
	Equal(m.t, "the count and the files of "+who.ID, got, strings.TrimSpace(count+"\n"+who.hashes("")))
	m.done["comparisons"]++
}

func (m *model) checkRevision(who *member, revision string) {
	var lines []string
	for file, err := range m.client.RevisionFiles(m.t.Context(), "model", revision, "") {
		if OK(m.t, err); file.Type == "file" {
			lines = append(lines, file.Sha256+"  workspace/"+file.Path)
		}
	}
	Equal(m.t, "revision "+revision, strings.Join(lines, "\n"), who.hashes("workspace/"))
}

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
	ended := Must(who.End(m.t.Context(), hutch.EndOptions{}))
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

// kill ends Hutch at some moment of a pause, a resume, a fork or a commit, which may or may not have happened.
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
	switch m.random.IntN(4) {
	case 0:
		during(func() error { return Err(who.Pause(m.t.Context(), hutch.PauseOptions{})) })
	case 1:
		m.pause(who)
		during(func() error { return Err(who.Resume(m.t.Context(), hutch.ResumeOptions{})) })
	case 2:
		fork := m.forkCall(who)
		during(func() error { return Err(fork()) })
		m.adopt(who, persist(m, fork))
	default:
		during(func() error { return Err(m.commitCall(who)()) })
		m.commit(who)
	}
}
