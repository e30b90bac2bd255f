package firecracker

import (
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"hutch.dev/hutch/nodefleet/box"
	. "hutch.dev/hutch/nodefleet/boxtest"
)

func fakeSnapshot(spec box.Spec, dir string) (err error) {
	for _, name := range savedFiles {
		err = errors.Join(err, os.WriteFile(spec.Disks.Path(dir+"/"+name), []byte("the "+name), 0o600))
	}
	return err
}

// flip changes one bit of a file.
func flip(path string) {
	f := Must(os.OpenFile(path, os.O_RDWR, 0))
	defer f.Close()
	first := make([]byte, 1)
	Must(f.ReadAt(first, 0))
	Must(f.WriteAt([]byte{first[0] ^ 1}, 0))
}

func TestASnapshotThatIsDamagedOrDoesNotFitIsMadeAgain(t *testing.T) {
	spec, own := NewSpec(t), Must(hostFit(Supported, "machine"))
	if own.CPU == "" || own.Host == "" || !strings.Contains(own.Runtime, Supported) {
		t.Errorf("a manifest has %+v", own)
	}
	remade := func(c *snapshots) (made bool) {
		Must(c.use(spec, func(dir string) error { made = true; return fakeSnapshot(spec, dir) })).release(false)
		return made
	}
	running := &snapshots{fit: own}
	remade(running)
	for _, name := range append(savedFiles, manifestFile) {
		if remade(running) {
			t.Error("a sound snapshot was made again")
		}
		if flip(spec.Disks.Path(dirOf(spec) + "/" + name)); !remade(running) {
			t.Errorf("a flipped bit in its %s went unnoticed", name)
		}
	}
	for what, change := range map[string]func(*fit){
		"format": func(f *fit) { f.Format++ }, "runtime": func(f *fit) { f.Runtime += "1" }, "CPU": func(f *fit) { f.CPU += "1" },
		"host": func(f *fit) { f.Host += "1" }, "machine": func(f *fit) { f.Machine += "1" },
	} {
		other := own
		change(&other)
		if remade(&snapshots{fit: own}); remade(&snapshots{fit: own}) || !remade(&snapshots{fit: other}) {
			t.Errorf("a snapshot's %s doesn't decide whether it is loaded", what)
		}
	}

	spec.Drive = &box.Drive{Scope: "one", Name: "drive"}
	if !remade(running) || Must(0, running.forget(spec.Disks, "other")) != 0 || remade(running) || Must(0, running.forget(spec.Disks, "one")) != 0 || !remade(running) {
		t.Error("a scope's snapshots aren't its own")
	}
}

func TestAMachineIsNotRestoredFromDamagedMemory(t *testing.T) {
	r := newRuntime(t)
	first, spec := startMachine(t, r)
	flip(spec.Disks.Path(dirOf(spec) + "/" + memoryFile))
	second, _ := startMachine(t, r)
	if Expect(t, second, "echo up", "up"); os.SameFile(mapped(first), mapped(second)) {
		t.Error("it maps the damaged file")
	}
}

func TestSnapshotsAreMadeOnceAndBounded(t *testing.T) {
	spec, made := NewSpec(t), 0
	use := func(c *snapshots, memory int32, fails bool) {
		spec.Size = box.Size{MemoryMiB: memory}
		Must(c.use(spec, func(dir string) error { made++; return fakeSnapshot(spec, dir) })).release(fails)
	}
	expect := func(what string, wantMade, wantKept int) {
		t.Helper()
		if kept := len(Must(os.ReadDir(spec.Disks.Path(snapshotDir)))); made != wantMade || kept != wantKept {
			t.Errorf("%s: %d made and %d kept, want %d and %d", what, made, kept, wantMade, wantKept)
		}
		made = 0
	}
	c := &snapshots{fit: fit{Runtime: "one"}}
	use(c, 1, false)
	use(c, 1, false)
	expect("twice", 1, 1)
	use(&snapshots{fit: fit{Runtime: "one"}}, 1, false)
	expect("after a restart", 0, 1)
	use(c, 1, true)
	use(c, 1, false)
	expect("after a failed restore", 1, 1)

	held := Must(c.use(spec, nil))
	for memory := range int32(2 * maxSnapshots) {
		use(c, 2+memory, false)
	}
	expect("many sizes", 2*maxSnapshots, maxSnapshots)
	Must(os.Stat(spec.Disks.Path(held.dir)))
	c = &snapshots{fit: fit{Runtime: "two"}}
	use(c, 1, false)
	expect("after an upgrade", 1, 1)
	for _, s := range c.byDir {
		s.bytes = maxSnapshotBytes + 1
	}
	use(c, 2, false)
	expect("after a huge one", 1, 1)
}

func TestWaitingForASnapshotHoldsUpNoOtherStart(t *testing.T) {
	c, spec, aside := &snapshots{fit: fit{Runtime: "waits"}}, NewSpec(t), make(chan struct{})
	spec.Aside = func(wait func()) {
		close(aside)
		wait()
	}
	var second sync.WaitGroup
	Must(c.use(spec, func(dir string) error {
		second.Go(func() { Must(c.use(spec, nil)) })
		<-aside
		return fakeSnapshot(spec, dir)
	}))
	second.Wait()
}
