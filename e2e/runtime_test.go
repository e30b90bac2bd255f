package e2e

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/nodefleet/box"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestASandboxCanDoWhatItDeclaresAndNoMore(t *testing.T) {
	sb := create(t)
	info := Must(sb.Info(t.Context()))
	Equal(t, "runtime and tier", info.Runtime+" "+info.Tier, map[string]string{
		box.Kernel: "kernel kernel", box.GVisor: "gvisor gvisor", box.Firecracker: "firecracker hardware-kvm",
	}[testhost.Runtime()])

	var host unix.Utsname
	OK(t, unix.Uname(&host))
	var works []string
	for capability, script := range map[string]string{
		// Two calls that gVisor lacks: setfsuid, and openat2, which Linux refuses for its arguments.
		box.Linux:      `python -c 'import ctypes as c; l = c.CDLL(None, use_errno=True); l.syscall(437, 0, 0, 0, 0); exit(c.get_errno() == 38 or l.setfsuid(0) < 0)'`,
		box.OwnKernel:  `[ "$(uname -r)" != "$RELEASE" ] || [ -e /dev/vsock ]`,
		box.Mount:      "mount -t tmpfs tmpfs /mnt",
		box.Namespaces: "unshare --user --map-root-user --uts hostname inner",
		// The request is SIOCSIFMTU on lo.
		box.NetAdmin: `python -c 'import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8922, struct.pack("16si20x", b"lo", 1400))'`,
	} {
		if Exec(t, sb, hutch.Command{Shell: script, User: "root", Env: map[string]string{"RELEASE": unix.ByteSliceToString(host.Release[:])}}).Exit.Code == 0 {
			works = append(works, capability)
		}
	}
	Equal(t, "what works", slices.Sorted(slices.Values(works)), slices.Sorted(slices.Values(info.Capabilities)))
}

func TestEachSandboxHasItsOwnRandomnessAndTheTime(t *testing.T) {
	seen := map[string]bool{}
	for range 3 {
		sb, began := create(t), time.Now()
		values := strings.Fields(string(Exec(t, sb, hutch.Argv("sh", "-c", "date +%s; od -An -N8 -tx8 /dev/urandom; cat /etc/machine-id /etc/hostname")).Stdout))
		Equal(t, "values", len(values), 4)
		slack := testhost.Slow(time.Second)
		if now := time.Unix(int64(Must(strconv.Atoi(values[0]))), 0); now.Before(began.Add(-slack-time.Second)) || now.After(time.Now().Add(slack)) {
			t.Errorf("the sandbox's clock shows %v, and the host's %v", now, began)
		}
		for _, value := range values[1:] {
			if seen[value] {
				t.Errorf("two sandboxes have %s", value)
			}
			seen[value] = true
		}
	}
}
