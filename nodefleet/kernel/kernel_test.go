package kernel

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/nodefleet/box"
	. "hutch.dev/hutch/nodefleet/boxtest"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
)

func TestMain(m *testing.M) { Main(m) }

func newRuntime(t *testing.T, omit ...guestproto.Layer) *Runtime {
	r := Must(New(Agent()))
	r.omit = omit
	t.Cleanup(func() { r.guest.Close() })
	return r
}

// boot returns a sandbox that lacks the given layers. Its commands run as root.
func boot(t *testing.T, omit ...guestproto.Layer) *sandbox { return bootOn(t, newRuntime(t, omit...)) }

func bootOn(t *testing.T, r *Runtime) *sandbox { return Start(t, r, NewSpec(t)).(*sandbox) }

func agentPID(b *sandbox) int {
	members := b.Group.Members()
	return members[slices.IndexFunc(members, isInit)]
}

func TestNamespacesAndUIDsAreItsOwn(t *testing.T) {
	a, b := boot(t), boot(t)
	for _, kind := range []string{"user", "pid", "mnt", "net", "uts", "ipc", "cgroup"} {
		link := "/proc/self/ns/" + kind
		if seen := map[string]bool{Must(os.Readlink(link)): true, Must(Try(a, "readlink "+link)): true, Must(Try(b, "readlink "+link)): true}; len(seen) != 3 {
			t.Errorf("the host and two sandboxes have these %s namespaces: %v", kind, seen)
		}
	}
	hostUID := func(b *sandbox) int {
		return Must(strconv.Atoi(strings.Fields(Must(Try(b, "cat /proc/self/uid_map")))[1]))
	}
	if x, y := hostUID(a), hostUID(b); min(x, y) < cell.FirstUID || max(x-y, y-x) < cell.UIDsEach {
		t.Errorf("the host uids start at %d and %d", x, y)
	}
	Expect(t, a, "echo $(ls /dev)", "fd full hutch.sock null ptmx pts random shm stderr stdin stdout tty urandom zero")
	Expect(t, a, "echo $(cut -d' ' -f3 /proc/mounts | sort -u)", "devpts devtmpfs overlay proc tmpfs")
}

func TestInheritedDescriptorsStayOutside(t *testing.T) {
	inherited := Must(unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD, 500))
	defer unix.Close(inherited)
	if out := Must(exec.Command("ls", "/proc/self/fd").Output()); !bytes.Contains(out, []byte("500")) {
		t.Fatalf("an ordinary child has only %s", out)
	}
	b := boot(t)
	Expect(t, b, "exec ls -x /proc/self/fd", "0  1  2  3")
	if _, err := os.Lstat(fmt.Sprintf("/proc/%d/fd/500", agentPID(b))); err == nil {
		t.Error("the agent has it")
	}
}

func TestCgroupsHoldItsSize(t *testing.T) {
	b := boot(t)
	want := map[string]string{"pids pids.max": "1472", "pids work/memory.max": "268435456", "pids cpu.max": "100000 100000", "pids io.max": "wbps=1073741824"}
	if len(b.Group) > 1 {
		want = map[string]string{
			"pids pids.max": "1472", "memory work/memory.limit_in_bytes": "268435456", "memory work/memory.swappiness": "0",
			"memory memory.kmem.tcp.limit_in_bytes": "268435456", "cpu cpu.cfs_quota_us": "100000", "blkio blkio.throttle.write_bps_device": " 1073741824",
		}
	}
	for where, value := range want {
		controller, file, _ := strings.Cut(where, " ")
		if got := string(Must(os.ReadFile(filepath.Join(b.Group[controller], file)))); !strings.Contains(got, value) {
			t.Errorf("%s is %q, want %s", where, got, value)
		}
	}
}

func TestStartingUnderAStormOfSignals(t *testing.T) {
	r := newRuntime(t)
	ctx, stop := context.WithCancel(t.Context())
	var storm sync.WaitGroup
	defer storm.Wait()
	defer stop()
	storm.Go(func() {
		for ctx.Err() == nil {
			for _, task := range Must(os.ReadDir("/proc/self/task")) {
				_ = unix.Tgkill(os.Getpid(), Must(strconv.Atoi(task.Name())), unix.SIGURG)
			}
		}
	})
	for range 30 {
		b := Must(r.Start(t.Context(), NewSpec(t)))
		Must(0, b.Stop())
	}
}

// brokenCgroups fails at one step.
type brokenCgroups struct {
	cgroup.Driver
	step string
}

func (d brokenCgroups) fail(step string, err error) error {
	if step == d.step {
		return errors.New("broken")
	}
	return err
}

func (d brokenCgroups) Create(g cgroup.Group, l cgroup.Limits) error {
	return d.fail("create", d.Driver.Create(g, l))
}

func (d brokenCgroups) Throttle(g cgroup.Group, device uint64) error {
	return d.fail("throttle", d.Driver.Throttle(g, device))
}

func (d brokenCgroups) Split(g cgroup.Group, l cgroup.Limits, pid, uid int) ([]cgroup.Handle, error) {
	handles, err := d.Driver.Split(g, l, pid, uid)
	return handles, d.fail("split", err)
}

func TestALayerThatFailsStopsTheStartAndLeavesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		sabotage func(*Runtime, *box.Spec)
		want     string
	}{
		"the cgroup":           {func(r *Runtime, _ *box.Spec) { r.cgroups = brokenCgroups{r.cgroups, "create"} }, "cgroups"},
		"the commands' cgroup": {func(r *Runtime, _ *box.Spec) { r.cgroups = brokenCgroups{r.cgroups, "split"} }, "cgroups"},
		"the I/O limit":        {func(r *Runtime, _ *box.Spec) { r.cgroups = brokenCgroups{r.cgroups, "throttle"} }, "broken"},
		"the disk":             {func(_ *Runtime, s *box.Spec) { Must(s.Disk.WriteAt(make([]byte, 4096), 0)) }, "disk"},
		"the template":         {func(_ *Runtime, s *box.Spec) { s.RootFS = "/nowhere" }, "root filesystem"},
		"a mount": {func(_ *Runtime, s *box.Spec) {
			s.RootFS = t.TempDir()
			Must(0, os.WriteFile(s.RootFS+"/proc", nil, 0o644))
		}, "mounts: /proc"},
	} {
		t.Run(name, func(t *testing.T) {
			before, r, spec := testhost.Snapshot(), newRuntime(t), NewSpec(t)
			c.sabotage(r, &spec)
			if _, err := r.Start(t.Context(), spec); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error about %s", err, c.want)
			}
			if leaks := before.Leaks(); len(leaks) > 0 {
				t.Error(leaks)
			}
		})
	}
}

// recycle is a program that takes the given pid, and exits with the first signal that it is sent, or 0 at end of input.
const recycle = `
import ctypes, os, signal, struct, sys
pid = ctypes.c_int(int(sys.argv[1]))
args = struct.pack("11Q", 0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, ctypes.addressof(pid), 1, 0)
child = ctypes.PyDLL(None).syscall(435, args, len(args))
if child == 0:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    os.write(1, b"%d\n" % os.getpid())
    os.read(0, 1)
    os._exit(min(signal.sigpending(), default=0))
sys.exit(child < 0 or abs(os.waitstatus_to_exitcode(os.wait()[1])))`

func TestAdoptNeverSignalsARecycledPID(t *testing.T) {
	b, r := boot(t), newRuntime(t)
	pid := agentPID(b)
	adopted := Must(r.Adopt(b.Dir))
	Expect(t, adopted, "echo adopted", "adopted")
	Must(0, unix.Kill(pid, unix.SIGKILL))
	Must(unix.Wait4(pid, nil, 0, nil))
	b.Release()

	// The template's Python, as the host need not have one.
	innocent := exec.Command("/usr/bin/python3", "-B", "-c", recycle, strconv.Itoa(pid))
	innocent.Dir, innocent.SysProcAttr = "/", &syscall.SysProcAttr{Chroot: Base.RootFS}
	stdin, stdout := Must(innocent.StdinPipe()), Must(innocent.StdoutPipe())
	Must(0, innocent.Start())
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != fmt.Sprintln(pid) {
		t.Fatalf("could not take pid %d: %q", pid, line)
	}

	if again := Must(r.Adopt(b.Dir)); again != nil || adopted.Alive() {
		t.Error("the new process was taken for the agent")
	}
	Must(0, adopted.Stop())
	stdin.Close()
	if err := innocent.Wait(); err != nil {
		t.Errorf("the process with the recycled pid was signalled: %v", err)
	}
}
