package e2e

import (
	"context"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/ids"
)

// cliOK returns the outcome of a command line that must succeed.
func cliOK(t *testing.T, args ...string) outcome {
	t.Helper()
	out := cli("", args...)
	if out.code != 0 {
		t.Fatalf("hutch %q: %+v", args, out)
	}
	return out
}

func cliLine(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(cliOK(t, args...).stdout)
}

func cliRefused(t *testing.T, why string, args ...string) {
	t.Helper()
	out := cli("", args...)
	Equal(t, "exit code", out.code, 1)
	Contains(t, out.stderr, why)
}

func cliSh(t *testing.T, id, script string) string {
	t.Helper()
	return cliLine(t, "sandbox", "exec", id, "--", "sh", "-ec", script)
}

// cliSandboxes runs a command line that prints new sandboxes, which are terminated when the test ends.
func cliSandboxes(t *testing.T, args ...string) (made []string, stderr string) {
	t.Helper()
	out, c := cliOK(t, append([]string{"sandbox"}, args...)...), clientWith(t, apiKey)
	for id := range strings.FieldsSeq(out.stdout) {
		t.Cleanup(func() { OK(t, c.Sandbox(id).Terminate(context.Background())) })
		made = append(made, id)
	}
	return made, out.stderr
}

func cliCreate(t *testing.T, flags ...string) string {
	t.Helper()
	made, _ := cliSandboxes(t, append([]string{"create"}, flags...)...)
	return made[0]
}

func TestCLIPausesForksAndRollsBack(t *testing.T) {
	OnOneRuntime(t)
	name := "cli-" + ids.New()
	id := cliCreate(t, "--idle", "never", "--retention", "48h", "-m", "test="+name)
	sb := clientWith(t, apiKey).Sandbox(id)
	info := Must(sb.Info(t.Context()))
	Equal(t, "idle and retention", []int32{info.IdleSeconds, info.RetentionSeconds}, []int32{0, 48 * 3600})

	open := hutchCommand("sandbox", "exec", id, "--", "sh", "-c", "echo one >note; echo; sleep 1000")
	stdout := Must(open.StdoutPipe())
	Must(open.StdinPipe()) // It stays open.
	OK(t, open.Start())
	Must(stdout.Read(make([]byte, 1)))
	paused := cliOK(t, "sandbox", "pause", id)
	Equal(t, "stdout", paused.stdout, "")
	Contains(t, paused.stderr, "kept memory", "deleted at")
	_ = open.Wait()
	Equal(t, "an exec that was open", open.ProcessState.ExitCode(), 125)
	Contains(t, cliLine(t, "sandbox", "ls", "-m", "test="+name), id, "paused (requested, memory, ", "deleted 20")
	Contains(t, cliOK(t, "sandbox", "resume", id).stderr, "restored memory")

	cliRefused(t, "memory_unavailable", "sandbox", "fork", id, "--memory")
	children, notes := cliSandboxes(t, "fork", id, "-n", "2")
	Equal(t, "children", len(children), 2)
	for _, child := range children {
		Contains(t, notes, child+": restored files")
		Equal(t, "a child's file", cliSh(t, child, "cat note"), "one")
	}

	snapshot := cliLine(t, "snapshot", "create", id, name)
	Contains(t, cliLine(t, "snapshot", "ls", id), name, snapshot, "files")
	Contains(t, cliLine(t, "snapshot", "ls", "--json"), `"`+snapshot+`"`)
	cliSh(t, id, "echo two >note")
	Contains(t, cliOK(t, "sandbox", "rollback", id, name).stderr, "restored files")
	Equal(t, "after a rollback", cliSh(t, id, "cat note"), "one")
	Equal(t, "from a snapshot", cliSh(t, cliCreate(t, "--snapshot", name), "cat note"), "one")
	cliRefused(t, "snapshot_not_found", "snapshot", "rm", "unknown", name)
	Equal(t, "rm goes on after an error", strings.Contains(cliLine(t, "snapshot", "ls", id), name), false)
}

func TestCLIKeepsWorkspaces(t *testing.T) {
	OnOneRuntime(t)
	name := "cli-" + ids.New()
	cliOK(t, "workspace", "create", name)
	id := cliCreate(t, "--workspace", name)
	cliSh(t, id, `cd /workspace; echo one >a; touch "$(printf '\033[2Jwipe')"; mkfifo pipe`)
	committed := cliOK(t, "sandbox", "commit", id, "-m", "the first")
	Contains(t, committed.stderr, "left out", "pipe")
	first := strings.TrimSpace(committed.stdout)
	cliSh(t, id, "cd /workspace; echo two >a; touch b")
	cliOK(t, "sandbox", "rm", id)

	Contains(t, cliLine(t, "workspace", "log", name), first, "the first")
	files := cliLine(t, "workspace", "files", name, "-r", first)
	Contains(t, files, `\x1b[2Jwipe`)
	Equal(t, "has an escape", strings.Contains(files, "\x1b"), false)
	Equal(t, "diff", strings.Fields(cliLine(t, "workspace", "diff", name)), []string{"CHANGE", "PATH", "modified", "a", "added", "b"})
	Equal(t, "the head's file", cliOK(t, "workspace", "cat", name, "a").stdout, "two\n")

	cliOK(t, "workspace", "branch", name, name+"-b", "-r", first)
	Equal(t, "the branch's file", cliLine(t, "workspace", "cat", name+"-b", "a"), "one")
	restored := cliLine(t, "workspace", "restore", name, first)
	Contains(t, cliLine(t, "workspace", "ls"), restored, name+"-b")

	discarded := cliCreate(t, "--workspace", name)
	cliSh(t, discarded, "echo three >/workspace/a")
	cliOK(t, "sandbox", "rm", "--discard", discarded)
	Equal(t, "after a restore and a discard", cliLine(t, "workspace", "cat", name, "a"), "one")

	cliRefused(t, "invalid_argument", "workspace", "push", name, "not a URL")
	cliOK(t, "workspace", "rm", name, name+"-b")
	cliRefused(t, "workspace_not_found", "workspace", "log", name)
}

func TestCLIKeepsVolumes(t *testing.T) {
	OnOneRuntime(t)
	name := "cli-" + ids.New()
	cliOK(t, "volume", "create", name, "--size-mib", "512")
	cliRefused(t, "NAME:/PATH:ro", "sandbox", "create", "--volume", name+":/data:r0")
	writer := cliCreate(t, "--volume", name)
	cliSh(t, writer, "echo kept >/mnt/"+name+"/a")
	Contains(t, cliLine(t, "volume", "ls"), name, "512 MiB", writer)
	cliRefused(t, "in_use", "volume", "rm", name)
	cliOK(t, "sandbox", "rm", writer)

	reader := cliCreate(t, "--volume", name+":/data:ro")
	Equal(t, "read-only", cliSh(t, reader, "cat /data/a; touch /data/b || echo refused"), "kept\nrefused")
	cliOK(t, "sandbox", "rm", reader)
	cliOK(t, "volume", "rm", name)
	Equal(t, "still listed", strings.Contains(cliLine(t, "volume", "ls", "--json"), name), false)
}
