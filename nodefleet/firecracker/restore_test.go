package firecracker

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/testhost"
	. "hutch.dev/hutch/nodefleet/boxtest"
	"hutch.dev/hutch/nodefleet/cell"
)

// mapped returns the snapshot's memory that a machine was restored from.
func mapped(m *machine) os.FileInfo {
	return Must(os.Stat(fmt.Sprintf("/proc/%d/root/%s", m.PID(), memoryFile)))
}

func TestMachinesOfOneSnapshotAreEachTheirOwn(t *testing.T) {
	r := newRuntime(t)
	a, _ := startMachine(t, r)
	// Another runtime is a restarted node.
	b, _ := startMachine(t, newRuntime(t))
	if !os.SameFile(mapped(a), mapped(b)) {
		t.Error("the template was snapshotted twice")
	}
	const names = "cat /proc/sys/kernel/hostname /etc/machine-id"
	const others = names + " /proc/sys/kernel/random/boot_id /proc/sys/kernel/random/uuid; od -An -N8 -tx8 /dev/urandom"
	values := strings.Fields(Must(Try(a, others)) + " " + Must(Try(b, others)))
	if len(slices.Compact(slices.Sorted(slices.Values(values)))) != 10 {
		t.Errorf("two machines have %v", values)
	}
	// How far the clock is behind, at least.
	lag := func(m *machine) time.Duration {
		began := time.Now()
		return began.Sub(time.Unix(0, Must(strconv.ParseInt(Must(Try(m, "date +%s%N")), 10, 64))))
	}
	age := testhost.Slow(3 * time.Second)
	time.Sleep(time.Until(mapped(a).ModTime().Add(age)))
	if c, _ := startMachine(t, r); lag(c) > age/3 {
		t.Errorf("a restored machine's clock is %v behind", lag(c))
	}

	r.noRenew = true
	c, _ := startMachine(t, r)
	d, _ := startMachine(t, r)
	Expect(t, c, names, Must(Try(d, names)))
	if lag(c) <= age/3 {
		t.Errorf("without a renewal, the clock is only %v behind", lag(c))
	}
}

func TestAMachineThatCannotConfirmItsRenewalIsDestroyed(t *testing.T) {
	r := newRuntime(t)
	first, _ := startMachine(t, r)
	for want, tamper := range map[string]func(*guestproto.Renewal){
		"entropy":    func(r *guestproto.Renewal) { r.Entropy = r.Entropy[:8] },
		"clock":      func(r *guestproto.Renewal) { r.Now -= int64(time.Hour) },
		"hostname":   func(r *guestproto.Renewal) { r.Hostname = "template" },
		"machine id": func(r *guestproto.Renewal) { r.Fresh = false },
	} {
		before := testhost.Snapshot()
		r.tamper = tamper
		if _, err := r.Start(t.Context(), NewSpec(t)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about the %s", err, want)
		}
		if leaks := before.Leaks(); len(leaks) > 0 {
			t.Error(leaks)
		}
	}

	// The kernel must really be asked: here it refuses, as this is no longer its device.
	again := func() error { return cell.Renew(t.Context(), first, guestproto.Identity{Hostname: "again"}, true, nil) }
	Must(0, again())
	Expect(t, first, "mount --bind /dev/zero /dev/urandom", "")
	if err := again(); err == nil || !strings.Contains(fault.From(err).Cause, "kernel: credit") {
		t.Errorf("when the credit fails: %v", err)
	}
}

func TestEnvIsInNoSnapshot(t *testing.T) {
	m, spec := startMachine(t, newRuntime(t))
	secret := ids.New()
	Must(Call(m, &guestproto.Request{Op: guestproto.OpConfigure, Env: map[string]string{"SECRET": secret}}))
	Expect(t, m, "echo $SECRET | tee /note; sync", secret)
	has := func(path, text string) bool { return bytes.Contains(Must(os.ReadFile(path)), []byte(text)) }
	files := Must(filepath.Glob(spec.Disks.Path(snapshotDir + "/*/*")))
	for _, file := range files {
		if has(file, secret) {
			t.Errorf("%s has it", file)
		}
	}
	// The same search finds what is there.
	if !has(spec.Disk.Name(), secret) || !slices.ContainsFunc(files, func(file string) bool { return has(file, "GOMAXPROCS=1") }) {
		t.Error("the search finds nothing")
	}
}

func TestAMachineBootsFromItsFilesAndCanBeAdopted(t *testing.T) {
	r := newRuntime(t)
	m, spec := startMachine(t, r)
	names := Must(Try(m, "echo kept >/note; echo mine >/etc/machine-id; hostname"))
	Must(Call(m, &guestproto.Request{Op: guestproto.OpSync}))
	Must(0, m.Stop())
	if dead := Must(r.Adopt(spec.Dir)); dead != nil {
		t.Error("a stopped machine was adopted")
	}

	spec.Fresh = false
	Expect(t, Start(t, r, spec), "sleep 1000 & cat /note /etc/machine-id; hostname", "kept\nmine\n"+names)
	adopted := Must(newRuntime(t).Adopt(spec.Dir))
	defer adopted.Release()
	Expect(t, adopted, "pgrep -c sleep", "1")
}

func TestAMachineKilledBeforeItsRenewalReachedTheDiskGetsItsNamesAgain(t *testing.T) {
	r := newRuntime(t)
	r.noRenew = true
	m, spec := startMachine(t, r)
	Must(0, m.Stop())
	r.noRenew, spec.Fresh = false, false
	identity := cell.Identity(spec)
	Expect(t, Start(t, r, spec), "cat /etc/hostname /etc/machine-id", identity.Hostname+"\n"+identity.MachineID)
}

func TestTheGuestHasItsDevicesAndGivesMemoryBack(t *testing.T) {
	m, _ := startMachine(t, newRuntime(t))
	Expect(t, m, "cat /proc/1/comm /sys/class/misc/hw_random/rng_current; head -c 16 /dev/hwrng | wc -c; hostname -I",
		"hutch-guest\nvirtio_rng.0\n16\n169.254.0.22")
	residentMiB := func() int { return Must(strconv.Atoi(Status(m.PID(), "RssAnon")[0])) >> 10 }
	Expect(t, m, "head -c 100M /dev/zero >/dev/shm/fill", "")
	full := residentMiB()
	Expect(t, m, "rm /dev/shm/fill", "")
	for deadline := time.Now().Add(testhost.Slow(time.Minute)); residentMiB() > full-64; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the VMM went from %d MiB to %d", full, residentMiB())
		}
	}
}

func TestAnImageNeedsNothingInIt(t *testing.T) {
	r, spec := newRuntime(t), NewSpec(t)
	spec.RootFS = filepath.Join(t.TempDir(), "rootfs")
	Must(0, os.Mkdir(spec.RootFS, 0o755))
	Must(0, os.WriteFile(spec.RootFS+"/only", Must(os.ReadFile(Agent())), 0o755))
	out := Must(Call(Start(t, r, spec), &guestproto.Request{Op: guestproto.OpExec, ProcessID: "p", Argv: []string{"/only"}, MaxOutput: 1000}))
	if !strings.Contains(out, "runs only as PID 1") {
		t.Errorf("the image's one program printed %q", out)
	}
}
