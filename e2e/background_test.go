package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

// transcript is a command's output so far.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (tr *transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.Write(p)
}

func (tr *transcript) await(t *testing.T, text string) {
	t.Helper()
	Eventually(t, "the output has "+text, func() bool {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		return strings.Contains(tr.text.String(), text)
	})
}

// follow attaches in the background. The function waits for the exit.
func follow(t *testing.T, p *hutch.Process) (*transcript, func() *hutch.Exit) {
	out := &transcript{}
	exit := sync.OnceValue(func() *hutch.Exit {
		exit, _ := p.Attach(t.Context(), &hutch.Output{Stdout: out})
		return exit
	})
	go exit()
	return out, exit
}

func TestABackgroundCommandOutlivesItsClient(t *testing.T) {
	Parallel(t)
	sb := create(t)
	first := Must(hutch.NewClient(hutch.Config{URL: baseURL, APIKey: apiKey}))
	script := `trap 'echo bye; exit 9' USR1; echo hello; while read -r line; do echo "got $line"; done; echo eof; while :; do sleep .05; done 2>/dev/null`
	id := Must(first.Sandbox(sb.ID).Start(t.Context(), hutch.Command{Shell: script, Stdin: []byte("one\n"), StdinOpen: true})).ID
	first.Close()

	listed := Must(sb.Processes(t.Context()))
	Equal(t, "list", fmt.Sprint(len(listed), listed[0].Id == id, listed[0].Command == script, listed[0].Pid > 1, listed[0].Exit == nil), "1 true true true true")
	p := sb.Process(id)
	OK(t, p.Write(t.Context(), []byte("two\n")))
	OK(t, p.CloseStdin(t.Context()))
	Refused(t, p.Write(t.Context(), []byte("three\n")), "stdin_closed")
	out, exit := follow(t, p)
	out.await(t, "hello\ngot one\ngot two\neof\n")
	Refused(t, p.Signal(t.Context(), "SIGNOPE"), "invalid_argument")
	OK(t, p.Signal(t.Context(), "usr1"))
	Equal(t, "exit code", exit().GetCode(), 9)

	var rest bytes.Buffer
	Must(p.Attach(t.Context(), &hutch.Output{Stdout: &rest, StdoutOffset: int64(len("hello\ngot one\ngot two\n"))}))
	Equal(t, "from an offset, after the end", rest.String(), "eof\nbye\n")
	Refused(t, sb.Process("nobody").Kill(t.Context()), "process_not_found")
}

func TestOutputThatIsNoLongerKeptIsReportedMissing(t *testing.T) {
	Long(t)
	Parallel(t)
	sb := create(t)
	p := Must(sb.Start(t.Context(), hutch.Argv("seq", "2000000")))
	Eventually(t, "it has ended with nobody reading", func() bool { return Must(sb.Processes(t.Context()))[0].Exit != nil })
	// Other commands don't push it out.
	for range 260 {
		Exec(t, sb, hutch.Argv("true"))
	}
	var kept bytes.Buffer
	out := &hutch.Output{Stdout: &kept}
	Must(p.Attach(t.Context(), out))
	Equal(t, "kept and missed", []int64{int64(kept.Len()), out.Missed}, []int64{4 << 20, 14888896 - 4<<20})
	Equal(t, "the end", strings.HasSuffix(kept.String(), "\n1999999\n2000000\n"), true)
}

func TestARepeatedWriteIsNotDoubled(t *testing.T) {
	Parallel(t)
	sb := create(t)
	p := Must(sb.Start(t.Context(), hutch.Command{Argv: []string{"cat"}, StdinOpen: true}))
	write := func(data string, offset int) response {
		return rpc(t, apiKey, "ProcessService/WriteStdin", map[string]any{"sandboxId": sb.ID, "processId": p.ID, "data": []byte(data), "offset": offset})
	}
	write("abc", 0)
	write("abc", 0)
	Contains(t, write("bcde", 1).body, `"5"`)
	Equal(t, "a gap", write("z", 9).code(), "invalid_argument")
	OK(t, p.CloseStdin(t.Context()))
	var out bytes.Buffer
	Must(p.Attach(t.Context(), &hutch.Output{Stdout: &out}))
	Equal(t, "input", out.String(), "abcde")
}

func TestACommandThatNeverReadsBlocksOnlyItsWriter(t *testing.T) {
	Parallel(t)
	sb := create(t)
	p := Must(sb.Start(t.Context(), hutch.Command{Argv: []string{"sleep", "1000"}, StdinOpen: true}))
	blocked := make(chan error)
	go func() { blocked <- p.Write(t.Context(), make([]byte, 1<<20)) }()
	Equal(t, "another command", Sh(t, sb, "sleep .2; echo fine"), "fine")
	OK(t, p.Kill(t.Context()))
	Refused(t, <-blocked, "stdin_closed")
}

func TestTerminal(t *testing.T) {
	Parallel(t)
	sb := create(t)
	p := Must(sb.Start(t.Context(), hutch.Command{Argv: []string{"bash", "--norc"}, PTY: &hutch.TerminalSize{Cols: 100, Rows: 30}}))
	out, exit := follow(t, p)
	typeIn := func(keys string) { OK(t, p.Write(t.Context(), []byte(keys))) }
	typeIn("stty size; tty; echo $TERM >/dev/tty\n")
	out.await(t, "30 100\r\n/dev/pts/0\r\nxterm-256color")
	OK(t, p.Resize(t.Context(), 120, 40))
	typeIn("stty size; sleep 999\n")
	out.await(t, "40 120")
	Eventually(t, "sleep runs", func() bool { return count(t, sb, "sleep 999") == "1" })
	typeIn("\x03")
	Eventually(t, "Ctrl-C has ended it", func() bool { return count(t, sb, "sleep 999") == "0" })
	typeIn("exit 7\n")
	Equal(t, "exit code", exit().GetCode(), 7)

	p = Must(sb.Start(t.Context(), hutch.Command{Argv: []string{"cat"}, PTY: &hutch.TerminalSize{Cols: 80, Rows: 24}, Timeout: time.Hour}))
	_, exit = follow(t, p)
	typeIn("half a line")
	OK(t, p.CloseStdin(t.Context()))
	Equal(t, "cat's exit code", exit().Code, 0)

	result := Exec(t, sb, hutch.Command{Shell: "seq 20000; echo err >&2", PTY: &hutch.TerminalSize{Cols: 80, Rows: 24}})
	Equal(t, "all of a terminal's output", strings.HasSuffix(string(result.Stdout), "20000\r\nerr\r\n"), true)
	Refused(t, sb.Process(Exec(t, sb, hutch.Argv("true")).ProcessId).Resize(t.Context(), 1, 1), "invalid_argument")
}

func TestRunningCommandsAreBounded(t *testing.T) {
	Long(t)
	Parallel(t)
	sb := create(t)
	var last *hutch.Process
	for range 256 {
		last = Must(sb.Start(t.Context(), hutch.Argv("sleep", "1000")))
	}
	Contains(t, Refused(t, Err(sb.Exec(t.Context(), hutch.Argv("true"))), "limit_exceeded").Message, "256")
	OK(t, last.Kill(t.Context()))
	Eventually(t, "there is room", func() bool { return Err(sb.Exec(t.Context(), hutch.Argv("true"))) == nil })
}
