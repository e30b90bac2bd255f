package survival

import (
	"cmp"
	"crypto/sha256"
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
		m.checkFamily()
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

// checkFamily finds a sandbox that nobody was told of.
func (m *model) checkFamily() {
	var want []string
	for _, who := range m.family {
		want = append(want, who.ID)
	}
	got := ids(m.t, m.client, "starting", "running", "pausing", "paused", "resuming")
	Equal(m.t, "sandboxes", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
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
