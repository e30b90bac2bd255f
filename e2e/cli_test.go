package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
)

func hutchCommand(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(testhost.Bin(), "hutch"), args...)
	cmd.Env = append(os.Environ(), "HUTCH_URL="+baseURL, "HUTCH_API_KEY="+apiKey, "FROM_HERE=passed on")
	return cmd
}

type outcome struct {
	stdout, stderr string
	code           int
}

func cli(stdin string, args ...string) outcome {
	var stdout, stderr strings.Builder
	cmd := hutchCommand(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	_ = cmd.Run()
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func TestCLI(t *testing.T) {
	made := cli("", "sandbox", "create", "--timeout", "5m", "-e", "A=1,b=2", "-e", "FROM_HERE", "-m", "note=\x1b[2Jwipe")
	if !regexp.MustCompile(`^[a-z0-9]+\n$`).MatchString(made.stdout) {
		t.Fatalf("create: %+v", made)
	}
	id, data := strings.TrimSpace(made.stdout), string(randomBytes(3, 5<<20))
	run := func(stdin string, args ...string) outcome {
		return cli(stdin, append([]string{"sandbox", "exec", id}, args...)...)
	}
	Equal(t, "streams", run(data, "--", "sh", "-c", `cat; echo "$A $FROM_HERE" >&2; exit 42`), outcome{data, "1,b=2 passed on\n", 42})
	Equal(t, "flags", run("", "-u", "root", "-w", "/tmp", "--", "sh", "-c", "id -un; pwd"), outcome{"root\n/tmp\n", "", 0})
	Equal(t, "a terminal", run("", "-t", "--", "stty", "size"), outcome{"24 80\r\n", "", 0})
	Equal(t, "input that isn't read", run(data, "--", "true"), outcome{})
	Equal(t, "exit codes", []int{
		run("", "--timeout", "0.2", "--", "sleep", "1000").code, run("", "--", "/etc/passwd").code, run("", "--", "nothing").code, run("", "ls", "-l").code,
	}, []int{124, 126, 127, 125})

	table := cli("", "sandbox", "ls").stdout
	Contains(t, table, id, "running", `\x1b[2Jwipe`)
	Equal(t, "has an escape", strings.Contains(table, "\x1b"), false)
	Contains(t, cli("", "sandbox", "ls", "--json").stdout, `"`+id+`"`)

	removed := cli("", "sandbox", "rm", "unknown", id)
	Equal(t, "rm goes on after an error", fmt.Sprint(removed.code, strings.Contains(cli("", "sandbox", "ls", "-q").stdout, id)), "1 false")
	Contains(t, cli("", "sandbox", "ls", "--all").stdout, "terminated (requested)")
	Equal(t, "rm again", cli("", "sandbox", "rm", id), outcome{})
	ended := run("", "--", "true")
	Equal(t, "exit code", ended.code, 125)
	Contains(t, ended.stderr, "sandbox_not_running", "Create a new sandbox")
	Equal(t, "a mistyped command", cli("", "sandbox", "craete").code, 1)
}

func TestExecEndsWithItsCommandAndForwardsSignals(t *testing.T) {
	sb := create(t)
	start := func(script string) (*exec.Cmd, io.ReadCloser) {
		cmd := hutchCommand("sandbox", "exec", sb.ID, "--", "sh", "-c", script)
		Must(cmd.StdinPipe()) // It stays open.
		stdout := Must(cmd.StdoutPipe())
		OK(t, cmd.Start())
		Must(stdout.Read(make([]byte, 1)))
		return cmd, stdout
	}
	cmd, _ := start("trap 'exit 11' INT; echo; while :; do sleep .05; done")
	OK(t, cmd.Process.Signal(os.Interrupt))
	_ = cmd.Wait()
	Equal(t, "after Ctrl-C", cmd.ProcessState.ExitCode(), 11)

	cmd, stdout := start("exec yes")
	stdout.Close()
	_ = cmd.Wait()
	Equal(t, "after its reader has gone", fmt.Sprint(cmd.ProcessState.ExitCode(), " ", count(t, sb, "yes")), "141 0")
}
