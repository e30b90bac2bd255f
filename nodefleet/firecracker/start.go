package firecracker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/tier"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/disk"
	"hutch.dev/hutch/nodefleet/vmkernel"
)

// start is one box on its way up. A template's first has two machines in turn: one to snapshot, and one restored.
type start struct {
	*Runtime
	spec box.Spec
	// drive is the template's.
	drive string

	machine  *machine
	uid      int
	restored bool
	log      cell.Log
	// began is when the start did, and answered when its VMM first took a call.
	began, answered time.Time
}

// awaitVMM waits for the VMM's socket, which appears once the jailer has done its part.
func (s *start) awaitVMM(ctx context.Context) error {
	m := s.machine
	for began := time.Now(); ; time.Sleep(max(250*time.Microsecond, time.Since(began)/16)) {
		conn, err := m.connect(ctx, apiFile)
		if err == nil {
			s.answered = time.Now()
			return errors.Join(conn.Close(), m.openJail())
		}
		if !errors.Is(err, syscall.ENOENT) && !errors.Is(err, syscall.ECONNREFUSED) || ctx.Err() != nil {
			return fmt.Errorf("reach the VMM: %w", errors.Join(ctx.Err(), err))
		}
		if !m.Alive() {
			return errors.New("the VMM has exited")
		}
	}
}

// inJail names a file of the jail. That is safe only while the VMM has run no guest.
func (s *start) inJail(name string) string { return filepath.Join(disk.Path(s.machine.jail), name) }

// boot starts a machine from its disk.
func (s *start) boot(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, cell.BootPatience)
	defer cancel()
	if err := s.spawn(share{kernelFile, filepath.Join(s.kernel.Dir, vmkernel.ImageFile), false}); err != nil {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: s.inJail(bootFile)})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false) // Its name lasts only until the jail is opened again.
	defer listener.Close()
	err = errors.Join(os.WriteFile(s.inJail(initramfsFile), s.initramfs, 0o600),
		os.Chown(s.inJail(initramfsFile), s.uid, s.uid), os.Chown(s.inJail(bootFile), s.uid, s.uid))
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(s.inJail(initramfsFile)) }() // It is memory, and unlinking follows no link.
	if err := s.awaitVMM(ctx); err != nil {
		return err
	}
	if err := s.machine.api().boot(ctx, s.spec); err != nil {
		return err
	}
	control, err := s.awaitGuest(ctx, listener)
	if err != nil {
		return err
	}
	defer control.Close()
	message := guestproto.Boot{
		Image: s.spec.Image, MemoryMiB: s.spec.Size.MemoryMiB, DiskMiB: s.spec.Size.DiskMiB, Network: guestNetwork, Build: s.spec.Build,
		Volumes: s.spec.Mounts(), Used: !s.spec.Fresh,
	}
	for cpu := range int(s.spec.Size.VCPU) {
		message.CPUs = append(message.CPUs, cpu)
	}
	encoded, _ := json.Marshal(message)
	_ = control.SetWriteDeadline(time.Now().Add(cell.BootPatience))
	if _, err := control.Write(encoded); err != nil {
		return fmt.Errorf("send the boot message: %w", err)
	}
	return cell.AwaitReady(ctx, control)
}

func (s *start) awaitGuest(ctx context.Context, listener *net.UnixListener) (net.Conn, error) {
	for {
		_ = listener.SetDeadline(time.Now().Add(100 * time.Millisecond))
		conn, err := listener.Accept()
		switch {
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return conn, err
		case !s.machine.Alive():
			return nil, errors.New("the machine stopped while booting")
		case errors.Is(ctx.Err(), context.DeadlineExceeded) && s.tier == tier.PVM:
			return nil, fmt.Errorf("the machine did not boot in %v: this host's KVM is PVM, on which Debian's kernel crawls", cell.BootPatience)
		case ctx.Err() != nil:
			return nil, fmt.Errorf("the machine did not boot: %w", ctx.Err())
		}
	}
}

// snapshot boots the template on the box's empty disk, saves the machine and the disk in dir, and stops.
// The machine has no identity or env yet, and has run only a warm-up.
func (s *start) snapshot(ctx context.Context, dir string) (err error) {
	defer func() { err = s.abandon(err) }()
	if err := s.boot(ctx); err != nil {
		return err
	}
	// The renewal is a rehearsal, which leaves less for each restored machine to read. Its own replaces all of it.
	if err := cell.Renew(ctx, s.machine, guestproto.Placeholder, true, s.tamper); err != nil {
		return err
	}
	ops := []guestproto.Op{guestproto.OpWarmUp, guestproto.OpSync}
	if s.spec.Drive != nil { // Whose `true` could be anything.
		ops = ops[1:]
	}
	for _, op := range ops {
		if err := box.Ask(ctx, s.machine, &guestproto.Request{Op: op}, cell.BootPatience, nil); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, cell.BootPatience)
	defer cancel()
	dir = s.spec.Disks.Path(dir)
	if err := errors.Join(s.machine.write(ctx, dir), s.machine.Stop()); err != nil {
		return err
	}
	err = disk.CloneTo(filepath.Join(dir, diskFile), s.spec.Disk)
	for _, name := range savedFiles {
		err = errors.Join(err, os.Chmod(filepath.Join(dir, name), 0o444))
	}
	return err
}

// restore starts a machine from the snapshot in dir, on a clone of its disk.
func (s *start) restore(ctx context.Context, dir string) error {
	saved, err := os.Open(s.spec.Disks.Path(dir + "/" + diskFile))
	if err != nil {
		return err
	}
	defer saved.Close()
	if err := unix.IoctlFileClone(int(s.spec.Disk.Fd()), int(saved.Fd())); err != nil {
		return fmt.Errorf("clone the snapshot's disk: %w", err)
	}
	return s.load(ctx, dir)
}

// load starts a machine from the state and the memory in dir. All that do share the pages that they only read.
func (s *start) load(ctx context.Context, dir string) error {
	if err := s.spawn(share{stateFile, inPool(dir + "/" + stateFile), false}, share{memoryFile, inPool(dir + "/" + memoryFile), false}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cell.BootPatience)
	defer cancel()
	if err := s.awaitVMM(ctx); err != nil {
		return err
	}
	s.restored = true
	return s.machine.api().restore(ctx)
}

// finish hands over a machine that has started without err, once it has shown that it is its own.
func (s *start) finish(ctx context.Context, err error) (box.Box, error) {
	if err == nil && !s.noRenew {
		err = cell.Renew(ctx, s.machine, cell.Identity(s.spec), true, s.tamper)
	}
	if err == nil {
		err = s.checkFiltered(s.machine.PID())
	}
	if err == nil {
		err = s.machine.Started()
	}
	if err != nil {
		return nil, s.abandon(err)
	}
	s.log.Close()
	s.Log.Debug("started a machine", "restored", s.restored, "jail", s.answered.Sub(s.began), "machine", time.Since(s.answered))
	return s.machine, nil
}

// abandon stops the machine, if there is one, and explains err.
func (s *start) abandon(err error) error {
	if err != nil && s.log.File != nil {
		err = s.log.Explain(err)
	}
	s.log.Close()
	if s.machine != nil {
		err = errors.Join(err, s.machine.Stop())
	}
	s.machine, s.log, s.began, s.answered = nil, cell.Log{}, time.Now(), time.Time{}
	return err
}
