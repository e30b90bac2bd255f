package gvisor

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/testhost"
	. "hutch.dev/hutch/nodefleet/boxtest"
	"hutch.dev/hutch/nodefleet/cell"
)

func TestMain(m *testing.M) { Main(m) }

func newRuntime(t *testing.T, omit ...guestproto.Layer) *Runtime {
	if _, err := FindRunsc(t.Context()); err != nil {
		t.Fatal("NOT TESTED:", err, "\n`./task test:go` builds one.")
	}
	r := Must(New(t.Context(), Agent()))
	r.omit = omit
	t.Cleanup(func() { r.guest.Close() })
	return r
}

// boot returns a sandbox that lacks the given layers.
func boot(t *testing.T, omit ...guestproto.Layer) *sandbox {
	return Start(t, newRuntime(t, omit...), NewSpec(t)).(*sandbox)
}

func TestGVisorItselfIsConfined(t *testing.T) {
	a, b := boot(t), boot(t)
	Expect(t, a, "dmesg | grep -c 'Starting gVisor'", "1")
	ExpectOwnNamespaces(t, []string{"user", "mnt", "net", "pid", "ipc", "uts"}, a.PID(), b.PID())
	if links := slices.Sorted(slices.Values(Links(a.PID()))); fmt.Sprint(links) != "[eth0 gateway lo]" {
		t.Errorf("its namespace has %v", links)
	}
	uid := Status(a.PID(), "Uid")[0]
	if Must(strconv.Atoi(uid)) < cell.FirstUID || uid == Status(b.PID(), "Uid")[0] {
		t.Errorf("two sandboxes have the uids %s and %v", uid, Status(b.PID(), "Uid"))
	}
	// Only the cell's namespace has this setting: one that runsc had made would not.
	groups := Must(exec.Command("nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", a.PID()), "cat", "/proc/sys/net/ipv4/ping_group_range").Output())
	if !strings.HasPrefix(string(groups), uid) {
		t.Errorf("its network namespace lets the groups %s ping", groups)
	}
	members := slices.DeleteFunc(a.Group.Members(), func(pid int) bool { return pid == os.Getpid() })
	for _, pid := range members {
		if Status(pid, "Uid")[0] != uid || Status(pid, "Seccomp")[0] != "2" {
			t.Errorf("process %d has the uid %v and the seccomp mode %v", pid, Status(pid, "Uid"), Status(pid, "Seccomp"))
		}
	}
	for _, p := range testhost.Descendants(os.Getpid()) {
		if !slices.Contains(members, p.PID) && !slices.Contains(b.Group.Members(), p.PID) {
			t.Errorf("%v is in neither cgroup", p)
		}
	}
}

func TestRootCannotKillOrCrippleTheAgent(t *testing.T) {
	const kill = "kill -STOP 1; kill -KILL 1; /bin/kill -q 1 -s KILL 1; sleep .2; echo alive"
	Expect(t, boot(t), kill, "alive")
	if _, err := Try(boot(t, guestproto.LayerSeccomp), "kill -KILL 1; sleep 1"); err == nil {
		t.Error("an agent without the filter survived too")
	}
	const each = "for sig in $(seq 64); do kill -$sig 1; /bin/kill -q 1 -s $sig 1; done 2>/dev/null; sleep .2; echo alive"
	Expect(t, boot(t), each, "alive")
	const limit = "prlimit --pid 1 --core=0:0 2>/dev/null && echo done || echo refused"
	Expect(t, boot(t), limit, "refused")
	Expect(t, boot(t, guestproto.LayerLimits), limit, "done")
}

func TestTheWardenIsWhatEnforcesMemory(t *testing.T) {
	const allocate = `python3 -c 'import time; x = b"x" * (400 << 20); time.sleep(1)' & wait $! 2>/dev/null; echo $?`
	Expect(t, boot(t), allocate, "137")
	Expect(t, boot(t, guestproto.LayerWarden), allocate, "0")
}

func TestAStartThatFailsSaysWhyAndLeavesNothing(t *testing.T) {
	before, r, spec := testhost.Snapshot(), newRuntime(t), NewSpec(t)
	r.program = filepath.Join(t.TempDir(), "runsc")
	Must(0, os.WriteFile(r.program, []byte("#!/bin/sh\n/bin/sleep 1000 &\necho no such platform >&2; exit 1"), 0o755))
	if _, err := r.Start(t.Context(), spec); err == nil || !strings.Contains(err.Error(), "no such platform") {
		t.Errorf("got %v", err)
	}
	if leaks := before.Leaks(); len(leaks) > 0 {
		t.Error(leaks)
	}
}

func TestARunscWithoutSetuidIsRefused(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for flags, fit := range map[string]bool{"-platform": false, "-allow-suid -platform": true} {
		Must(0, os.WriteFile(dir+"/runsc", []byte("#!/bin/sh\necho "+flags+" >&2"), 0o755))
		if _, err := FindRunsc(t.Context()); fit != (err == nil) {
			t.Errorf("with %s: %v", flags, err)
		}
	}
}
