package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	. "hutch.dev/hutch/nodefleet/boxtest"
)

// Each test shows a layer stopping something that works in a sandbox without it.
// Those things touch only that sandbox.

// attempt returns a script that makes a system call, and prints "done" or the error's name.
func attempt(number uintptr, args string) string {
	return fmt.Sprintf(`python3 -c '
import ctypes, errno, os, struct
libc = ctypes.CDLL(None, use_errno=True)
parent = os.getpid()
result = libc.syscall(%d, *[ctypes.c_long(a) if isinstance(a, int) else a for a in [%s]])
if os.getpid() == parent: print("done" if result >= 0 else errno.errorcode[ctypes.get_errno()])'`, number, args)
}

func TestSeccomp(t *testing.T) {
	// Without the other layers, so that it is the filter that refuses.
	with := boot(t, guestproto.LayerCapabilities, guestproto.LayerLandlock)
	without := boot(t, guestproto.LayerCapabilities, guestproto.LayerLandlock, guestproto.LayerSeccomp)
	for name, c := range map[string]struct{ script, refusal string }{
		"mount":           {attempt(unix.SYS_MOUNT, `b"x", b"/mnt", b"tmpfs", 0, 0`), "EPERM"},
		"fsopen":          {attempt(unix.SYS_FSOPEN, `b"tmpfs", 0`), "EPERM"},
		"unshare":         {attempt(unix.SYS_UNSHARE, "0x10000000"), "EPERM"},
		"clone":           {attempt(unix.SYS_CLONE, "0x04000011, 0, 0, 0, 0"), "EPERM"},
		"clone3":          {attempt(unix.SYS_CLONE3, `struct.pack("8Q", 0x04000000, 0, 0, 0, 17, 0, 0, 0), 64, 0, 0`), "ENOSYS"},
		"ptrace":          {attempt(unix.SYS_PTRACE, "0, 0, 0, 0"), "EPERM"},
		"io_uring":        {attempt(unix.SYS_IO_URING_SETUP, "1, ctypes.create_string_buffer(120)"), "EPERM"},
		"io_setup":        {attempt(unix.SYS_IO_SETUP, "1, ctypes.create_string_buffer(8)"), "ENOSYS"},
		"userfaultfd":     {attempt(unix.SYS_USERFAULTFD, "1"), "EPERM"},
		"keyctl":          {attempt(unix.SYS_KEYCTL, "0, -1, 1"), "EPERM"},
		"sethostname":     {attempt(unix.SYS_SETHOSTNAME, `b"x", 1`), "EPERM"},
		"netfilter":       {attempt(unix.SYS_SOCKET, "16, 3, 12"), "EPROTONOSUPPORT"},
		"the agent's fds": {attempt(unix.SYS_PRLIMIT64, `1, 7, struct.pack("2Q", 900, 900), 0`), "EPERM"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := Must(Try(without, c.script)); got != "done" {
				// Some hosts forbid these to everyone.
				if name != "io_uring" && name != "userfaultfd" && name != "netfilter" {
					t.Errorf("without the filter: %s", got)
				}
				fmt.Printf("NOT SHOWN: this host itself refuses %s (%s), so the filter's refusal proves little\n", name, got)
			}
			Expect(t, with, c.script, c.refusal)
		})
	}

	b := boot(t)
	for _, path := range Must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", agentPID(b)))) {
		if status := string(Must(os.ReadFile(path))); !strings.Contains(status, "Seccomp:\t2") || !strings.Contains(status, fmt.Sprintf("CapEff:\t%016x", 0xa10425fb)) {
			t.Errorf("one of the agent's threads is not confined:\n%s", status)
		}
	}
}

// writable lists what can be opened for writing in /proc/sys and /sys. It writes nothing.
const writable = `find /proc/sys /sys -type f 2>/dev/null | while read -r f; do { true >>"$f"; } 2>/dev/null && echo "$f"; done; true`

func TestLandlock(t *testing.T) {
	with := boot(t, guestproto.LayerCapabilities, guestproto.LayerSeccomp)
	without := boot(t, guestproto.LayerCapabilities, guestproto.LayerSeccomp, guestproto.LayerLandlock)
	for _, c := range []struct{ script, refusal string }{
		{attempt(unix.SYS_MOUNT, `0, b"/proc/sys", 0, 0x1020 | 14, 0`), "EPERM"}, // Remount it writable.
		{attempt(unix.SYS_UMOUNT2, `b"/proc/sys", 0`), "EPERM"},
		{attempt(unix.SYS_MOUNT, `0, b"/sys", 0, 0x1020, 0`), "EPERM"},
	} {
		Expect(t, with, c.script, c.refusal)
		Expect(t, without, c.script, "done")
	}
	Expect(t, with, writable, "")
	if Must(Try(without, writable)) == "" {
		t.Error("nothing became writable without Landlock")
	}
}

func TestMasks(t *testing.T) {
	const look = "head -qc1 /proc/kallsyms /proc/cmdline /proc/interrupts | wc -c"
	with, without := boot(t), boot(t, guestproto.LayerMasks)
	Expect(t, with, look, "0")
	Expect(t, without, look, "3")
	Expect(t, with, writable, "")

	// With the read-only mount missing, the host's settings are still out of reach: what can be opened is the sandbox's own.
	for name := range strings.FieldsSeq(Must(Try(without, writable))) {
		if name != "/proc/sys/kernel/ns_last_pid" && name != "/proc/sys/kernel/pid_max" {
			t.Errorf("%s is writable without the mask", name)
		}
	}
}

func TestTheAgentIsShielded(t *testing.T) {
	// Landlock can stop some of these too.
	with, r := boot(t, guestproto.LayerLandlock), newRuntime(t, guestproto.LayerLandlock, guestproto.LayerCapabilities)
	Must(0, r.guest.Chmod(0o755))
	without := bootOn(t, r)
	for _, action := range []string{
		"true </proc/1/mem", "cat /proc/1/environ", "cat /proc/1/maps", "readlink /proc/1/fd/4", "readlink /proc/1/exe",
		"echo 1000 >/proc/1/oom_score_adj", "echo 15 >/proc/$(ls /proc/1/task | tail -1)/oom_adj",
		"renice -n 19 -p 1", "taskset -p 1 1", "chrt --idle -p 0 1", "ionice -c 3 -p 1",
	} {
		script := "{ " + action + "; } >/dev/null 2>&1 && echo done || echo refused"
		Expect(t, with, script, "refused")
		Expect(t, without, script, "done")
	}
}

func TestTheAgentIsDeafToSignals(t *testing.T) {
	// Then a flood, so that fatal signals arrive while the agent is handling another, and has them blocked.
	const script = `for s in $(seq 64); do /bin/kill -q 1 -s $s 1; done 2>/dev/null
		perl -e 'for (1..200000) { kill URG => 1; kill TERM => 1; kill 34 => 1 }'; sleep .5; echo alive`
	Expect(t, boot(t), script, "alive")
	if _, err := Try(boot(t, guestproto.LayerSignals), script); err == nil {
		t.Error("an agent with Go's handlers survived too")
	}
}

func TestTheNetworkIsNotTheSandboxsToChange(t *testing.T) {
	// Even with every capability and no filter. The request is SIOCSIFMTU on lo.
	const script = `python3 -c '
import fcntl, socket, struct
try: fcntl.ioctl(socket.socket(), 0x8922, struct.pack("16si12x", b"lo", 1400)); print("done")
except PermissionError: print("refused")'`
	b := boot(t, guestproto.LayerCapabilities, guestproto.LayerSeccomp)
	Expect(t, b, script, "refused")
	Expect(t, b, "unshare --net "+script, "done")
}
