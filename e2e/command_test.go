package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

func randomBytes(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// count returns how many processes have exactly this command line.
func count(t *testing.T, sb *hutch.Sandbox, commandLine string) string {
	return strings.TrimSpace(string(Exec(t, sb, hutch.Argv("pgrep", "-cfx", commandLine)).Stdout))
}

func TestResultsAreByteExact(t *testing.T) {
	Parallel(t)
	sb, data := create(t), randomBytes(1, 3<<20)
	result := Exec(t, sb, hutch.Command{Shell: "tee /dev/stderr; exit 3", Stdin: data})
	Equal(t, "exit code", result.Exit.Code, 3)
	Equal(t, "both streams", []bool{bytes.Equal(result.Stdout, data), bytes.Equal(result.Stderr, data)}, []bool{true, true})

	exit := Exec(t, sb, hutch.Shell("kill -TERM $$")).Exit
	Equal(t, "signalled", fmt.Sprint(exit.Code, " ", exit.Signal), "143 SIGTERM")
}

func TestArgvUsesNoShell(t *testing.T) {
	Parallel(t)
	sb := create(t)
	Equal(t, "output", string(Exec(t, sb, hutch.Argv("printf", "[%s]", "$HOME; id", "", "*")).Stdout), "[$HOME; id][][*]")
	signals := func(argv ...string) string {
		return string(Exec(t, sb, hutch.Argv(append(argv, "env", "--list-signal-handling", "true")...)).Stderr)
	}
	Equal(t, "blocked and ignored signals", signals(), "")
	Contains(t, signals("env", "--ignore-signal=INT", "--block-signal=HUP"), "IGNORE", "BLOCK")
	Equal(t, "descriptors", string(Exec(t, sb, hutch.Argv("ls", "/proc/self/fd")).Stdout), "0\n1\n2\n3\n")
}

func TestCommandsThatCannotStart(t *testing.T) {
	Parallel(t)
	sb := create(t)
	for code, command := range map[string]hutch.Command{
		"command_not_found":      hutch.Argv("no-such-program"),
		"command_not_executable": hutch.Argv("/etc/passwd"),
		"file_not_found":         {Shell: "true", Cwd: "/nowhere"},
		"file_permission_denied": {Shell: "true", Cwd: "/root"},
		"user_not_found":         {Shell: "true", User: "nobody-at-all"},
		"invalid_argument":       {Shell: "true", Argv: []string{"true"}},
		"limit_exceeded":         hutch.Shell(strings.Repeat(" ", 121<<10)),
	} {
		Equal(t, code+" is retryable", Refused(t, Err(sb.Exec(t.Context(), command)), code).Retryable, false)
	}
	Equal(t, "listed", len(Must(sb.Processes(t.Context()))), 0)
	Equal(t, "in a shell", Exec(t, sb, hutch.Shell("no-such-program")).Exit.Code, 127)
	Equal(t, "at the limit", Sh(t, sb, "echo ok"+strings.Repeat(" ", 120<<10-7)), "ok")
}

func TestUserAndDirectory(t *testing.T) {
	Parallel(t)
	sb := create(t)
	const who = `echo $(id -un):$(id -gn) $PWD $HOME`
	for want, command := range map[string]hutch.Command{
		"user:user /home/user /home/user":   {},
		"root:root /root /root":             {User: "root"},
		"user:root /tmp /home/user":         {User: "1000:root", Cwd: "/tmp"},
		"user:user /home /home/user":        {Cwd: ".."},
		"daemon:daemon /usr/sbin /usr/sbin": {User: "daemon"},
		"nobody:nogroup / /nonexistent":     {User: "nobody"},
	} {
		command.Shell = who
		Equal(t, "identity", strings.TrimSpace(string(Exec(t, sb, command).Stdout)), want)
	}
	Must(sb.Files.WriteFile(t.Context(), "a/b.txt", []byte("shared")))
	Equal(t, "a file from the API", Sh(t, sb, "cat a/b.txt; stat -c ' %U' a a/b.txt"), "shared user\n user")
}

func TestLoginShellKeepsTheEnvironment(t *testing.T) {
	Parallel(t)
	sb := Create(t, client, hutch.Options{Env: map[string]string{"PATH": "/opt/tool/bin:/usr/bin:/bin", "A": "sandbox", "B": "sandbox"}})
	Sh(t, sb, `mkdir -p ~/.local/bin; echo 'export A=profile C=profile' >>~/.profile`)
	result := Exec(t, sb, hutch.Command{Shell: `shopt -q login_shell && echo $A $B $C $LANG $LINENO $PATH; env | grep -i ^_*hutch`, Env: map[string]string{"B": "command"}})
	Equal(t, "output", string(result.Stdout),
		"sandbox command profile C.UTF-8 1 /home/user/.local/bin:/opt/tool/bin:/usr/bin:/bin:/usr/local/bin:/usr/local/games:/usr/games\n")

	Sh(t, sb, "sudo rm /usr/bin/bash")
	Equal(t, "without bash", Sh(t, sb, `echo $0 $A`), "/bin/sh sandbox")
}

func TestNothingWaitsForWhatWillNeverCome(t *testing.T) {
	Parallel(t)
	sb := create(t)
	Equal(t, "cat without input", Sh(t, sb, "cat; echo ended"), "ended")
	pid := Sh(t, sb, "sleep 100000 & echo $!")
	Equal(t, "the child lives", Sh(t, sb, "ps -o args= -p "+pid), "sleep 100000")

	// A child that writes after its parent has gone is neither blocked nor killed.
	Sh(t, sb, "(until [ -e go ]; do sleep .05; done; head -c 1000000 /dev/zero && touch done) &")
	Sh(t, sb, "touch go; until [ -e done ]; do sleep .05; done")
	// Nor does one that never stops writing hold the result back.
	Equal(t, "beside endless output", Exec(t, sb, hutch.Shell("yes & exit 4")).Exit.Code, 4)
}

// stubborn starts processes that a process group, a session, a parent or an environment would each miss.
const stubborn = `trap '' TERM
setsid sleep 777 &
(setsid env -i sleep 777 >/dev/null 2>&1 &)
sudo setsid -f sleep 777
until [ $(pgrep -cfx 'sleep 777') = 3 ]; do sleep .02; done
echo so far
`

func TestTimeoutEndsTheWholeTree(t *testing.T) {
	Parallel(t)
	sb := create(t)
	Sh(t, sb, "setsid sleep 888 &")
	result := Exec(t, sb, hutch.Command{Shell: stubborn + "sleep 777", Timeout: testhost.Slow(10 * time.Second)})
	Equal(t, "result", fmt.Sprint(string(result.Stdout), result.Exit.TimedOut, result.Exit.Code), "so far\ntrue 137")
	Equal(t, "survivors", count(t, sb, "sleep 777"), "0")
	Equal(t, "another command's child", count(t, sb, "sleep 888"), "1")
}

func TestKillEndsWhatACommandLeftBehind(t *testing.T) {
	Parallel(t)
	sb := create(t)
	result := Exec(t, sb, hutch.Command{Shell: stubborn, Timeout: time.Hour})
	Equal(t, "before", count(t, sb, "sleep 777"), "3")
	OK(t, sb.Process(result.ProcessId).Kill(t.Context()))
	Equal(t, "after", count(t, sb, "sleep 777"), "0")
}

func TestCancellingKillsTheCommand(t *testing.T) {
	Parallel(t)
	sb := create(t)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- Err(sb.Exec(ctx, hutch.Argv("sleep", "555"))) }()
	Eventually(t, "it runs", func() bool { return count(t, sb, "sleep 555") == "1" })
	cancel()
	Equal(t, "error", <-done, context.Canceled)
	Equal(t, "survivors", count(t, sb, "sleep 555"), "0")
}

func TestBufferedOutputKeepsHeadAndTail(t *testing.T) {
	Long(t)
	Parallel(t)
	sb := create(t)
	result := Exec(t, sb, hutch.Command{Shell: "printf head-; head -c 100000000 /dev/zero; printf -- -tail; printf 0123456789 >&2; exit 5", MaxOutput: 10})
	Equal(t, "result", fmt.Sprintf("%s %d %s %d %d", result.Stdout, result.StdoutDropped, result.Stderr, result.StderrDropped, result.Exit.Code),
		"head--tail 100000000 0123456789 0 5")

	result = Exec(t, sb, hutch.Argv("seq", "5000000"))
	Equal(t, "kept by default", len(result.Stdout), 8<<20)
	Equal(t, "all bytes are accounted for", int64(len(result.Stdout))+result.StdoutDropped, 38888896)
	Equal(t, "ends", string(result.Stdout[:4])+string(result.Stdout[len(result.Stdout)-8:]), "1\n2\n5000000\n")
}

// gate is a writer that takes nothing until it is opened.
type gate struct {
	open chan struct{}
	io.Writer
}

func (g gate) Write(p []byte) (int, error) {
	<-g.open
	return g.Writer.Write(p)
}

func TestASlowReaderSlowsTheWriterAndNobodyElse(t *testing.T) {
	Long(t)
	Parallel(t)
	sb := create(t)
	produce := fmt.Sprint("seq ", testhost.Bulk(20_000_000))
	hash := sha256.New()
	out := &hutch.Output{Stdout: gate{make(chan struct{}), hash}}
	done := make(chan error)
	go func() { done <- Err(sb.Stream(t.Context(), hutch.Shell(produce), out)) }()

	written := func() string { return Sh(t, sb, "grep wchar /proc/$(pgrep -x seq)/io 2>/dev/null || echo $RANDOM") }
	Eventually(t, "the writer has stalled", func() bool {
		before := written()
		time.Sleep(testhost.Slow(500 * time.Millisecond))
		return written() == before
	})
	close(out.Stdout.(gate).open)
	OK(t, <-done)
	Equal(t, "missed", out.Missed, 0)
	Equal(t, "content", fmt.Sprintf("%x  -", hash.Sum(nil)), Sh(t, sb, produce+" | sha256sum"))
}

func TestARepeatedCommandRunsOnce(t *testing.T) {
	Parallel(t)
	sb := create(t)
	command := hutch.Command{ID: "once", Shell: "echo x >>runs; sleep .2; wc -l <runs"}
	var group sync.WaitGroup
	for range 5 {
		group.Go(func() { Equal(t, "runs", string(Must(sb.Exec(t.Context(), command)).Stdout), "1\n") })
	}
	group.Wait()
	Equal(t, "afterwards", string(Exec(t, sb, command).Stdout), "1\n")
	command.ID = "twice"
	Equal(t, "under another id", string(Exec(t, sb, command).Stdout), "2\n")
	Refused(t, Err(sb.Exec(t.Context(), hutch.Command{ID: "once", Shell: "true"})), "process_conflict")
}

func TestAStoppedChildDoesNotStopTheAgent(t *testing.T) {
	Parallel(t)
	sb := create(t)
	stopper := Must(sb.Start(t.Context(), hutch.Command{Shell: "while :; do kill -STOP -1; done", User: "root"}))
	stopped := 0
	Eventually(t, "commands have been stopped on their way up", func() bool {
		if Exec(t, sb, hutch.Command{Argv: []string{"true"}, Timeout: testhost.Slow(100 * time.Millisecond)}).Exit.TimedOut {
			stopped++
		}
		return stopped == 10
	})
	OK(t, stopper.Kill(t.Context()))
	Equal(t, "afterwards", Sh(t, sb, "echo fine"), "fine")
}

func TestCommandsCanLookAtEachOther(t *testing.T) {
	Parallel(t)
	sb := create(t)
	// At once, so that different threads of the agent start them.
	var group sync.WaitGroup
	for range 16 {
		group.Go(func() { Must(sb.Start(t.Context(), hutch.Argv("sleep", "1000"))) })
	}
	group.Wait()
	Equal(t, "their directories", Sh(t, sb, "for p in $(pgrep sleep); do readlink /proc/$p/cwd; done | grep -c home"), "16")
}
