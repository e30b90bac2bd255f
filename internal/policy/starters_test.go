package policy

import (
	"strings"
	"testing"

	"hutch.dev/hutch/internal/limits"
)

func TestStartersBlockMassDestruction(t *testing.T) {
	harmful := []string{
		"rm -rf /", "sudo rm -fr /*", "rm -r -f --no-preserve-root /", "cd x && /bin/rm -Rf ~", `rm --recursive --force "$HOME"/`, "rm -rf build /usr; ls", "sh -c 'rm -rf /'",
		"ls\nrm -rf /etc/\n", "mkfs.ext4 -F /dev/sda1", "wipefs -a /dev/vdb", "dd if=/dev/zero of=/dev/nvme0n1 bs=1M", "cat x > /dev/sda", ":(){ :|:& };:", "bomb() { bomb | bomb & }; bomb",
	}
	harmless := []string{
		"rm -rf build", "rm -rf /tmp/x ./", "rm -rf ~/.cache/pip", "rm -rf node_modules && cd /", "rm -rf /var/lib/apt/lists/*", "confirm -r /", "rm -rf x\nls /",
		"man mkfs", "mkfs.ext4 disk.img", "dd if=/dev/zero of=file bs=1M", "echo x > /dev/null 2>/dev/stderr", "f() { ls | wc; }",
		"shred -u s 2>/dev/null", "mkfs.ext4 d.img >/dev/null", "docker run --rm alpine grep -r foo /etc", "notes.txt\x00\x00 rm -rf / ",
	}
	if len(Starters()) != 3 {
		t.Fatal(Starters())
	}
	for name, source := range Starters() {
		s := stackOf(t, source)
		if warnings := s[0].Policy.Warnings(); len(warnings) > 0 {
			t.Errorf("%s: %q", name, warnings)
		}
		for _, action := range []string{Exec, "process.stdin"} {
			for i, command := range append(harmful, harmless...) {
				if d := s.Decide(agent, act(action, "command", command)); (d.Tier == Blocked) != (i < len(harmful)) {
					t.Errorf("%s: %s %q is %s by %s", name, action, command, d.Tier, d.Rule)
				}
			}
		}
		if d := s.Decide(agent, act("sandbox.create"), act("sandbox.resume"), act("files.write"), act("sandbox.terminate")); d.Tier != Autonomous {
			t.Errorf("%s: %+v", name, d)
		}
	}
}

func TestStartersPassTheLongestHarmlessInput(t *testing.T) {
	t.Parallel()
	// It has a literal of each rule, so that none is spared.
	text := "rm -rf build; man mkfs shred; f() { dd of=/dev/null; } | cat &\n"
	text += strings.Repeat("0", 4*limits.MiB-len(text))
	if d := stackOf(t, Starters()["coding-agent"]).Decide(agent, act(Exec, "command", text[:512*limits.KiB]), act("process.stdin", "command", text)); d.Tier != Autonomous {
		t.Error(d.Reason)
	}
}

func TestStartersOnTheNetwork(t *testing.T) {
	coding, research := stackOf(t, Starters()["coding-agent"]), stackOf(t, Starters()["read-only-research"])
	push := func(ref Ref) Action { return act(GitPush, "host", "github.com", "refs", []Ref{ref}) }
	wantDecision(t, coding, Autonomous, "", push(Ref{Name: "refs/heads/agent/x"}))
	wantDecision(t, coding, ApprovalRequired, "org: pushes-outside-agent-branches", push(Ref{Name: "refs/heads/main"}))
	wantDecision(t, coding, Blocked, "org: main-stays", push(Ref{Name: "refs/heads/main", Delete: true}))
	wantDecision(t, research, Autonomous, "", act(EgressConnect, "host", "github.com"), act(EgressHTTP, "host", "github.com", "method", "POST", "path", "/a/b/git-upload-pack"))
	wantDecision(t, research, Blocked, "org: only-reads", act(EgressHTTP, "host", "en.wikipedia.org", "method", "POST"))
	wantDecision(t, research, ApprovalRequired, "org: other-hosts", act(EgressConnect, "host", "example.com"))
	wantDecision(t, stackOf(t, Starters()["locked-down"]), Blocked, "org: default", act(EgressConnect, "host", "example.com"))
}
