package firecracker

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/testhost"
	. "hutch.dev/hutch/nodefleet/boxtest"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/disk"
)

func TestTheVMMIsJailed(t *testing.T) {
	r := newRuntime(t)
	a, spec := startMachine(t, r)
	b, _ := startMachine(t, r)
	ExpectOwnNamespaces(t, []string{"mnt", "net", "pid", "ipc", "uts"}, a.PID(), b.PID())

	ids := slices.Compact(slices.Concat(Status(a.PID(), "Uid"), Status(a.PID(), "Gid")))
	if len(ids) != 1 || Must(strconv.Atoi(ids[0])) < cell.FirstUID || ids[0] == Status(b.PID(), "Uid")[0] {
		t.Errorf("one VMM has the ids %v, and another %v", ids, Status(b.PID(), "Uid"))
	}
	if rights := slices.Concat(Status(a.PID(), "CapPrm"), Status(a.PID(), "Groups")); fmt.Sprint(rights) != "[0000000000000000]" {
		t.Errorf("its capabilities and groups are %v", rights)
	}

	var files []string
	for _, entry := range Must(os.ReadDir(fmt.Sprintf("/proc/%d/root", a.PID()))) {
		files = append(files, entry.Name())
	}
	vmm := filepath.Base(r.programs.VMM)
	want := []string{apiFile, "dev", diskFile, vmm, vmm + ".pid", memoryFile, "run", stateFile, templateFile, vsockFile}
	if slices.Sort(want); !slices.Equal(files, want) {
		t.Errorf("its root has %v, want %v", files, want)
	}

	if !slices.Contains(a.Group.Members(), a.PID()) {
		t.Error("it is outside its cgroup")
	}
	limit, err := os.ReadFile(filepath.Join(a.Group["pids"], "memory.max"))
	if err != nil {
		limit = Must(os.ReadFile(filepath.Join(a.Group["memory"], "memory.limit_in_bytes")))
	}
	if headroom := Must(strconv.Atoi(strings.TrimSpace(string(limit))))>>20 - int(guestMemoryMiB(spec.Size)); headroom < 128 || headroom > 160 {
		t.Errorf("its cgroup leaves it %d MiB beside the machine's", headroom)
	}
}

func TestEveryThreadOfTheVMMIsUnderSeccomp(t *testing.T) {
	r := newRuntime(t)
	m, _ := startMachine(t, r)
	var names []string
	for _, thread := range Must(os.ReadDir(fmt.Sprintf("/proc/%d/task", m.PID()))) {
		tid, name := Must(strconv.Atoi(thread.Name())), strings.TrimSpace(string(Must(os.ReadFile("/proc/"+thread.Name()+"/comm"))))
		if strings.HasPrefix(name, "kvm-") {
			continue
		}
		names = append(names, name)
		if mode, length := Status(tid, "Seccomp")[0], Must(filterLength(tid)); mode != "2" || length < 30 {
			t.Errorf("%s has seccomp mode %s, and a filter of %d instructions", name, mode, length)
		}
	}
	if !slices.Contains(names, "fc_api") || !slices.Contains(names, "fc_vcpu 0") || len(names) < 3 {
		t.Errorf("the threads are %v", names)
	}
	Expect(t, m, "echo alive", "alive")

	before := testhost.Snapshot()
	r.vmmArgs = []string{"--no-seccomp"}
	if _, err := r.Start(t.Context(), NewSpec(t)); err == nil || !strings.Contains(err.Error(), "has no seccomp filter") {
		t.Errorf("a VMM without its filter: %v", err)
	}
	// To this one, a release build's filters look as a debug build's do.
	r = newRuntime(t)
	r.shortestFilter = unix.BPF_MAXINSNS
	if _, err := r.Start(t.Context(), NewSpec(t)); err == nil || !strings.Contains(err.Error(), "as a debug build does") {
		t.Errorf("a VMM with a short filter: %v", err)
	}
	if leaks := before.Leaks(); len(leaks) > 0 {
		t.Error(leaks)
	}
}

func TestNoTwoMachinesWriteOneBlock(t *testing.T) {
	r := newRuntime(t)
	a, spec := startMachine(t, r)
	b, _ := startMachine(t, r)
	const write = "for drive in vda vdb; do blockdev --setrw /dev/$drive; dd if=/etc/hostname of=/dev/$drive conv=fsync status=none 2>/dev/null && echo $drive; done"
	// The start of an ext4 image is unused.
	Expect(t, a, write+"; echo a >/mine; rm /usr/bin/less; sync", "vdb")
	Expect(t, b, "echo 3 >/proc/sys/vm/drop_caches; head -c 64 /dev/vdb | tr -d '\\0'; ls /mine /usr/bin/less 2>/dev/null", "/usr/bin/less")

	// Nor could a subverted VMM: this is its view, with root's rights.
	for name, writable := range map[string]bool{diskFile: true, templateFile: false, memoryFile: false, stateFile: false} {
		f, err := os.OpenFile(fmt.Sprintf("/proc/%d/root/%s", a.PID(), name), os.O_WRONLY, 0)
		if f.Close(); writable != (err == nil) || !writable && !errors.Is(err, unix.EROFS) {
			t.Errorf("opening %s to write: %v", name, err)
		}
	}

	spec.Disk.Close()
	other := Must(os.Open(spec.Disks.Path(disk.ImageName(spec.ID))))
	defer other.Close()
	if unix.Flock(int(other.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		t.Error("a running machine's disk could be given to another")
	}
	Must(0, a.Stop())
	Must(0, unix.Flock(int(other.Fd()), unix.LOCK_EX|unix.LOCK_NB))
}

func TestTheNodeFollowsNoLinkInAJail(t *testing.T) {
	jail, elsewhere := t.TempDir(), filepath.Join(t.TempDir(), "socket")
	listener := Must(net.Listen("unix", elsewhere))
	defer listener.Close()
	Must(0, errors.Join(os.Symlink(elsewhere, jail+"/link"), os.Link(elsewhere, jail+"/real")))
	m := &machine{jail: Must(os.Open(jail))}
	defer m.jail.Close()
	Must(m.connect(t.Context(), "real")).Close()
	Must(net.Dial("unix", jail+"/link")).Close()
	if _, err := m.connect(t.Context(), "link"); err == nil {
		t.Error("the link was followed")
	}
}

func TestTheNICLeadsNowhere(t *testing.T) {
	m, _ := startMachine(t, newRuntime(t))
	if links := slices.Sorted(slices.Values(Links(m.PID()))); fmt.Sprint(links) != "[lo tap0]" {
		t.Fatalf("the VMM's namespace has %v", links)
	}
	// The gateway is the tap's end. The other is an address for documentation, to which that namespace has no route.
	Expect(t, m, `for to in 169.254.0.21 192.0.2.1; do (: </dev/tcp/$to/9) 2>&1 | sed -n 's/.*connect: //p'; done`, "Connection refused\nNetwork is unreachable")
}
