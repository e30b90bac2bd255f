package gvisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/osthread"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cell"
)

// start is one box on its way up.
type start struct {
	*Runtime
	spec box.Spec
	box  *sandbox
	uid  int
	log  cell.Log
	// dir is runsc's: the bundle, and its state.
	dir string
	// mounts are the root filesystem and the volumes, by where runsc finds them.
	mounts map[string]*os.File
}

// Start implements box.Runtime.
func (r *Runtime) Start(ctx context.Context, spec box.Spec) (box.Box, error) {
	log, err := cell.NewLog()
	if err != nil {
		return nil, err
	}
	defer log.Close()
	ctx, cancel := context.WithTimeout(ctx, cell.BootPatience)
	defer cancel()
	c, err := cell.New(r.cgroups, box.GVisor, spec, hostLimits(spec.Size))
	s := &start{Runtime: r, spec: spec, box: &sandbox{c, r.program, spec.ID}, log: log, dir: runscDir(spec.Dir)}
	if err == nil {
		err = s.run(ctx)
	}
	if err != nil {
		return nil, errors.Join(log.Explain(err), c.Stop())
	}
	return s.box, nil
}

func (s *start) run(ctx context.Context) (err error) {
	if s.uid, err = s.box.ReserveUIDs(); err != nil {
		return err
	}
	config, _ := json.Marshal(bundle(s.spec, s.uid))
	if err := errors.Join(os.RemoveAll(s.dir), os.Mkdir(s.dir, 0o700), os.WriteFile(filepath.Join(s.dir, "config.json"), config, 0o600)); err != nil {
		return err
	}
	s.mounts = map[string]*os.File{}
	defer func() {
		for _, mount := range s.mounts {
			mount.Close()
		}
	}()
	if err := s.mount(); err != nil {
		return fmt.Errorf("filesystems: %w", err)
	}
	// gVisor numbers its CPUs from zero, and has one more than commands are shown, for its own work.
	cpus := s.cpus.Pick(int(s.spec.Size.VCPU) + 1)
	if s.spec.Memory == "" {
		err = s.boot(ctx, cpus)
	} else if err = s.runsc(ctx, cpus, nil, "restore", "--background", "--image-path="+s.spec.Disks.Path(s.spec.Memory)); err == nil {
		err = cell.Renew(ctx, s.box, cell.Identity(s.spec), false, s.tamper)
	}
	if err != nil {
		return err
	}
	if !s.box.Alive() {
		return errors.New("gVisor is not running in the sandbox's cgroup")
	}
	if err := s.box.raiseGateway(); err != nil {
		return fmt.Errorf("network: %w", err)
	}
	return s.box.Started()
}

// boot starts the agent, and waits for it.
func (s *start) boot(ctx context.Context, cpus []int) error {
	control, peer, err := cell.BootPair()
	if err != nil {
		return err
	}
	defer control.Close()
	defer peer.Close()
	// runsc reads the agent from where the last reader stopped, so each has its own copy of the descriptor.
	program, err := os.Open(fmt.Sprintf("/proc/self/fd/%d", s.guest.Fd()))
	if err != nil {
		return err
	}
	defer program.Close()
	message := guestproto.Boot{
		Image: s.spec.Image, Identity: cell.Identity(s.spec), MemoryMiB: s.spec.Size.MemoryMiB, DiskMiB: s.spec.Size.DiskMiB,
		Volumes: s.spec.Mounts(), Used: !s.spec.Fresh, Seccomp: s.filter, Omit: s.omit,
	}
	for cpu := range min(int(s.spec.Size.VCPU), len(cpus)) {
		message.CPUs = append(message.CPUs, cpu)
	}
	encoded, _ := json.Marshal(message)
	if _, err := control.Write(encoded); err != nil {
		return err
	}
	err = s.runsc(ctx, cpus, []*os.File{guestproto.FDBoot - 3: peer, guestproto.FDProgram - 3: program},
		"run", fmt.Sprintf("--pass-fd=%d:%[1]d", guestproto.FDBoot), fmt.Sprintf("--exec-fd=%d", guestproto.FDProgram))
	if err != nil {
		return err
	}
	peer.Close() // Or the agent's death would go unnoticed.
	return cell.AwaitReady(ctx, control)
}

// mount makes the mounts, idmapped to the cell's uids.
func (s *start) mount() error {
	throttle := func(device uint64) error { return s.cgroups.Throttle(s.box.Group, device) }
	var mount *os.File
	awaitDisk := sync.OnceValue(func() (err error) {
		var device uint64
		if mount, device, err = cell.MountDisk(s.spec.Disk); err != nil {
			return err
		}
		return throttle(device)
	})
	go awaitDisk() //nolint:errcheck // Called again for its result.
	defer func() {
		_ = awaitDisk()
		mount.Close()
	}()
	return osthread.Disposable(func() error {
		if err := errors.Join(osthread.PrivateMounts(), cell.ActAs(s.uid)); err != nil {
			return err
		}
		// An idmap is taken from a user namespace, and runsc has yet to make its own. The agent, not being PID 1,
		// exits at once, and leaves one like it for as long as it is not reaped.
		ids := []syscall.SysProcIDMap{{HostID: s.uid, Size: cell.UIDsEach}}
		pid, err := syscall.ForkExec("/proc/self/fd/0", []string{"hutch-guest"}, &syscall.ProcAttr{
			Files: []uintptr{s.guest.Fd()},
			Sys:   &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids},
		})
		if err != nil {
			return fmt.Errorf("make a user namespace: %w", err)
		}
		defer func() {
			for _, err := unix.Wait4(pid, nil, 0, nil); errors.Is(err, unix.EINTR); {
				_, err = unix.Wait4(pid, nil, 0, nil)
			}
		}()
		_ = unix.Kill(pid, unix.SIGKILL) // Sooner than it would start.
		if err := awaitDisk(); err != nil {
			return err
		}
		volumes, err := cell.MountVolumes(s.spec.Volumes, pid, throttle)
		for i, volume := range volumes {
			s.mounts[cell.VolumeDir(i)] = volume
		}
		if err == nil {
			s.mounts[cell.RootDir], err = cell.MountRoot(s.spec, mount, pid)
		}
		return err
	})
}

// runsc returns once gVisor runs the agent, and leaves that running.
func (s *start) runsc(ctx context.Context, cpus []int, files []*os.File, args ...string) error {
	door, err := s.box.Bind(unix.SOCK_DGRAM)
	if err != nil {
		return err
	}
	defer door.Close()
	cmd := command(ctx, s.program, s.dir, append(args, "--detach", "--bundle="+s.dir, "--pid-file="+filepath.Join(s.dir, "pid"), s.spec.ID)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = door, s.log.File, s.log.File, files
	err = osthread.Disposable(func() error {
		if err := errors.Join(cell.EnterNetwork(s.uid), osthread.PrivateMounts()); err != nil {
			return fmt.Errorf("namespaces: %w", err)
		}
		if err := addLink(); err != nil {
			return fmt.Errorf("network: %w", err)
		}
		// gVisor sizes itself by the CPUs that it may run on. In a cpuset, those change, and an affinity would leave it fewer.
		var set unix.CPUSet
		if s.spec.Confine != nil {
			cpus = s.cpus.All()
		}
		for _, cpu := range cpus {
			set.Set(cpu)
		}
		if err := unix.SchedSetaffinity(0, &set); err != nil {
			return err
		}
		for at, mount := range s.mounts {
			if err := unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
				return err
			}
		}
		dir, err := s.cgroups.Enter(s.box.Group, cmd.SysProcAttr)
		if err != nil {
			return fmt.Errorf("cgroups: %w", err)
		}
		defer dir.Close()
		return cmd.Start()
	})
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return fmt.Errorf("runsc: %w", err)
	}
	pid, _ := os.ReadFile(filepath.Join(s.dir, "pid"))
	s.box.Find(func(member int) bool { return strconv.Itoa(member) == string(pid) })
	return nil
}
