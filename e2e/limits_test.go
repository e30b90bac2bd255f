package e2e

import (
	"bytes"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/nodefleet/box"
	hutch "hutch.dev/hutch/sdk/go"
)

func wantLimit(t *testing.T, exit *hutch.Exit, resource string, limit int32, remedy string) {
	t.Helper()
	Equal(t, "limit", fmt.Sprint(exit.Limit.GetResource(), " ", exit.Limit.GetLimit()), fmt.Sprint(resource, " ", limit))
	Contains(t, exit.Limit.GetMessage()+exit.Limit.GetRemediation(), strconv.Itoa(int(limit)), remedy)
}

// answers checks that a sandbox still takes commands and file calls, and has not been restarted to do so.
func answers(t *testing.T, sb *hutch.Sandbox) {
	t.Helper()
	known := len(Must(sb.Processes(t.Context())))
	Equal(t, "earlier commands are remembered", known > 0, true)
	Equal(t, "a command", Sh(t, sb, "echo $(echo alive)"), "alive")
	Must(sb.Files.Stat(t.Context(), "/etc"))
}

func TestOutOfMemory(t *testing.T) {
	Long(t)
	Parallel(t)
	const allocate = `python -c 'x = b"x" * (200 << 20)'`
	Sh(t, Create(t, client, hutch.Options{MemoryMiB: 256}), allocate)

	sb := Create(t, client, hutch.Options{MemoryMiB: 128})
	exit := Exec(t, sb, hutch.Shell(allocate)).Exit
	Equal(t, "exit code", exit.Code, 137)
	wantLimit(t, exit, "memory", 128, "memory_mib")
	if can(t, sb, box.Linux) { // gVisor has no killer that would read the score.
		Equal(t, "only commands volunteer", Sh(t, sb, "until [ $(cat /proc/$$/oom_score_adj) = 1000 ]; do :; done; cat /proc/1/oom_score_adj") != "1000", true)
	}
	Equal(t, "a plain SIGKILL names no limit", Exec(t, sb, hutch.Shell("kill -9 $$")).Exit.Limit == nil, true)

	// Many small processes that ask to be spared, so that the agent is the largest one in the sandbox.
	Exec(t, sb, hutch.Command{User: "root", Timeout: 20 * time.Second, Shell: `echo 0 >/proc/self/oom_score_adj
		for i in $(seq 150); do (x=$(head -c 1000000 /dev/zero | tr '\0' x); sleep 2) & done; wait`})
	answers(t, sb)
}

func TestOutOfSharedMemory(t *testing.T) {
	Parallel(t)
	sb := Create(t, client, hutch.Options{MemoryMiB: 128})
	wantLimit(t, Exec(t, sb, hutch.Shell("cat /dev/zero >/dev/shm/fill")).Exit, "shared_memory", 64, "/dev/shm")
	answers(t, sb)
}

func TestSharedMemoryFromTheAPIDoesNotTakeTheAgentsReserve(t *testing.T) {
	Slow(t)
	Long(t)
	Parallel(t)
	memory := testhost.Bulk(1024)
	sb := Create(t, client, hutch.Options{MemoryMiB: int32(memory)})
	Must(sb.Files.WriteFile(t.Context(), "/dev/shm/fill", make([]byte, (memory*47/100)<<20)))
	// Only the kernel runtime keeps the API's share of /dev/shm apart from the commands' memory.
	if exit := Exec(t, sb, hutch.Shell(fmt.Sprintf(`python -c 'x = b"x" * (%d << 20)'`, memory*83/100))).Exit; exit.Code != 0 {
		Equal(t, "it has its own kernel", can(t, sb, box.OwnKernel), true)
		wantLimit(t, exit, "memory", int32(memory), "memory_mib")
	}
	answers(t, sb)
}

func TestHugeAccountFilesDoNotExhaustTheAgent(t *testing.T) {
	Parallel(t)
	sb := create(t)
	Sh(t, sb, "yes x::1: | head -c 1040000 | sudo tee -a /etc/passwd /etc/group >/dev/null")
	var group sync.WaitGroup
	for range testhost.Bulk(48) {
		group.Go(func() { OK(t, Err(sb.Files.Stat(t.Context(), "/"))) })
	}
	group.Wait()
	answers(t, sb)
}

func TestOutOfDisk(t *testing.T) {
	Parallel(t)
	const fill = "head -c 100M /dev/zero >/tmp/fill"
	neighbour, sb := create(t), Create(t, client, hutch.Options{DiskMiB: 64})
	wantLimit(t, Exec(t, sb, hutch.Command{Shell: fill, User: "root"}).Exit, "disk", 64, "disk_mib")
	answers(t, sb)
	Sh(t, neighbour, fill)
	Equal(t, "an unrelated failure names no limit", Exec(t, sb, hutch.Argv("false")).Exit.Limit == nil, true)
	OK(t, sb.Files.As("root").Remove(t.Context(), "/tmp/fill", false))
	// When the command frees the space again, and when it ignores the failure.
	wantLimit(t, Exec(t, sb, hutch.Shell(fill+" || ! rm /tmp/fill")).Exit, "disk", 64, "disk_mib")
	wantLimit(t, Exec(t, sb, hutch.Shell("exec 2>/dev/null; "+fill+"; true")).Exit, "disk", 64, "disk_mib")
}

func TestOutOfProcesses(t *testing.T) {
	Long(t)
	Parallel(t)
	sb := create(t)
	start := func(n int) hutch.Command {
		return hutch.Argv("sh", "-c", fmt.Sprintf("for i in $(seq %d); do sleep 1000 & done", n))
	}
	Equal(t, "within the limit", Exec(t, sb, start(900)).Exit.Limit == nil, true)
	wantLimit(t, Exec(t, sb, start(200)).Exit, "processes", 1024, "Kill")
	answers(t, sb)
	Sh(t, sb, "pkill sleep")
}

const classicBomb = `f() { f | f & }; f; exec sleep 1000`

// containBomb checks the weaker promise of gVisor, whose own kernel a bomb can take to its limits on the host:
// the sandbox may restart, but it keeps its files and harms no other.
func containBomb(t *testing.T, sb, neighbour *hutch.Sandbox) {
	Sh(t, sb, "touch kept")
	Sh(t, neighbour, "sleep 4321 &")
	if result, err := sb.Exec(t.Context(), hutch.Command{Shell: classicBomb, Timeout: 5 * time.Second}); err != nil {
		Refused(t, err, "sandbox_unreachable")
	} else {
		Equal(t, "the bomb timed out", result.Exit.TimedOut, true)
	}
	Eventually(t, "it answers", func() bool { return Err(sb.Files.Stat(t.Context(), "kept")) == nil })
	Equal(t, "the neighbour's process", count(t, neighbour, "sleep 4321"), "1")
}

// Not parallel: a command among a thousand busy processes gets a thousandth of the CPU that other tests leave.
func TestForkBomb(t *testing.T) {
	Slow(t)
	Long(t)
	neighbour, sb := create(t), create(t)
	if testhost.Runtime() == box.GVisor {
		containBomb(t, sb, neighbour)
		return
	}
	// Each process stays, so that the bomb doesn't burn out.
	pause := 0.25
	if testhost.InLab() {
		pause = 20 // An emulated machine can't fork a thousand times in less.
	}
	bomb := fmt.Sprintf(`exec perl -e 'while (1) { fork; select undef, undef, undef, %g }'`, pause)
	p := Must(sb.Start(t.Context(), hutch.Command{Shell: bomb, User: "root"}))
	// Not pgrep: reading a command line waits for a lock that a forking process holds. A virtual machine's
	// kernel threads are the processes without memory.
	processes := func() int {
		return bytes.Count(Exec(t, sb, hutch.Argv("sh", "-c", "exec grep -ls ^VmSize /proc/[0-9]*/status")).Stdout, []byte("\n"))
	}
	Eventually(t, "the sandbox is full", func() bool { return processes() > 1000 })
	answers(t, sb)
	Equal(t, "the neighbour", Sh(t, neighbour, "echo fine"), "fine")
	OK(t, p.Kill(t.Context()))
	wantLimit(t, Must(p.Attach(t.Context(), &hutch.Output{})), "processes", 1024, "Kill")
	Eventually(t, "all are gone", func() bool { return processes() == 2 })

	exit := Exec(t, sb, hutch.Command{Shell: classicBomb, Timeout: testhost.Slow(2 * time.Second)}).Exit
	Equal(t, "the classic bomb timed out", exit.TimedOut, true)
	Eventually(t, "all are gone", func() bool { return processes() == 2 })
	answers(t, sb)
	Must(sb.Start(t.Context(), hutch.Command{Shell: bomb, User: "root"})) // Terminate must work on this.
}

func TestRootCannotEndTheAgent(t *testing.T) {
	Parallel(t)
	neighbour, sb := create(t), create(t)
	Sh(t, neighbour, "sleep 4321 &")
	Sh(t, sb, "sleep 4321 &")
	Exec(t, sb, hutch.Command{User: "root", Shell: "for s in $(seq 64); do kill -$s 1; /bin/kill -q 1 -s $s 1; done; kill -9 -1"})
	Equal(t, "its own processes", count(t, sb, "sleep 4321"), "0")
	Equal(t, "the neighbour's", count(t, neighbour, "sleep 4321"), "1")
	answers(t, sb)
}

func TestRemovingEverythingHarmsOneSandbox(t *testing.T) {
	Slow(t)
	Long(t)
	Parallel(t)
	neighbour, sb := create(t), create(t)
	Exec(t, sb, hutch.Command{User: "root", Argv: []string{"rm", "-rf", "--no-preserve-root", "/"}})
	Refused(t, Err(sb.Exec(t.Context(), hutch.Shell("true"))), "command_not_found")
	Must(sb.Files.As("root").WriteFile(t.Context(), "/tmp/note", []byte("still here")))
	Equal(t, "the files API", string(Must(sb.Files.ReadFile(t.Context(), "/tmp/note"))), "still here")
	Sh(t, neighbour, "python -V")
	Sh(t, create(t), "python -V")
}

func TestSandboxesShareNothing(t *testing.T) {
	Parallel(t)
	a, b := create(t), create(t)
	Sh(t, a, `echo a >/tmp/mine; echo a >/dev/shm/mine; perl -e "shmget 42, 1024, 01666"
		python -m http.server 80 --bind 127.0.0.1 >/dev/null 2>&1 &
		until curl -sf localhost >/dev/null; do sleep .05; done`)
	const look = `for test in 'cat /tmp/mine' 'cat /dev/shm/mine' 'perl -e "exit !defined shmget 42, 0, 0"' 'pgrep -x python' 'curl -sf 127.0.0.1'; do
		eval "$test" >/dev/null 2>&1 && printf y || printf n; done`
	Equal(t, "in the one", Sh(t, a, look), "yyyyy")
	Equal(t, "in the other", Sh(t, b, look), "nnnnn")
	links := "eth0 lo" // Each runtime's own tests show where eth0 ends.
	if testhost.Runtime() == box.Kernel {
		links = "lo"
	}
	Equal(t, "interfaces", Sh(t, b, "tail -n +3 /proc/net/dev | cut -d: -f1 | tr -d ' ' | sort | xargs"), links)
}
