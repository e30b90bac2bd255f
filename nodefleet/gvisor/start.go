package gvisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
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
	s := &start{Runtime: r, spec: spec, box: &sandbox{c}, log: log, dir: filepath.Join(spec.Dir, "runsc")}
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
	config, _ := json.Marshal(bundle(s.uid))
	if err := errors.Join(os.RemoveAll(s.dir), os.Mkdir(s.dir, 0o700), os.WriteFile(filepath.Join(s.dir, "config.json"), config, 0o600)); err != nil {
		return err
	}
	root, err := s.mountRoot()
	if err != nil {
		return fmt.Errorf("root filesystem: %w", err)
	}
	defer root.Close()
	door, err := s.box.Bind(unix.SOCK_DGRAM)
	if err != nil {
		return err
	}
	defer door.Close()
	control, peer, err := cell.BootPair()
	if err != nil {
		return err
	}
	defer control.Close()

	// gVisor numbers its CPUs from zero, and has one more than commands are shown, for its own work.
	host := s.cpus.Pick(int(s.spec.Size.VCPU) + 1)
	message := guestproto.Boot{
		Image: s.spec.Image, Identity: cell.Identity(s.spec), MemoryMiB: s.spec.Size.MemoryMiB, DiskMiB: s.spec.Size.DiskMiB,
		Seccomp: s.filter, Omit: s.omit,
	}
	for cpu := range min(int(s.spec.Size.VCPU), len(host)) {
		message.CPUs = append(message.CPUs, cpu)
	}
	encoded, _ := json.Marshal(message)
	if _, err = control.Write(encoded); err == nil {
		err = s.runsc(ctx, root, host, peer, door)
	}
	peer.Close() // Or the agent's death would go unnoticed.
	if err != nil {
		return err
	}
	pid, _ := os.ReadFile(filepath.Join(s.dir, "pid"))
	s.box.Find(func(member int) bool { return strconv.Itoa(member) == string(pid) })
	if err := cell.AwaitReady(ctx, control); err != nil {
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

// mountRoot returns the root filesystem, idmapped to the cell's uids.
func (s *start) mountRoot() (root *os.File, err error) {
	mount, device, err := cell.MountDisk(s.spec.Disk)
	if err != nil {
		return nil, err
	}
	defer mount.Close()
	if err := s.cgroups.Throttle(s.box.Group, device); err != nil {
		return nil, err
	}
	err = osthread.Disposable(func() error {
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
		root, err = cell.MountRoot(s.spec, mount, pid)
		return err
	})
	return root, err
}

// runsc returns once gVisor has started the agent, and leaves that running.
func (s *start) runsc(ctx context.Context, root *os.File, cpus []int, boot, door *os.File) error {
	// Its state is by a short name, as it has a socket there and would fall back on /tmp.
	args := append(append([]string{"--root=/proc/self/cwd"}, flags...), "run", "--detach", "--bundle="+s.dir, "--pid-file="+filepath.Join(s.dir, "pid"),
		fmt.Sprintf("--pass-fd=%d:%[1]d", guestproto.FDBoot), fmt.Sprintf("--pass-fd=%d:%[1]d", guestproto.FDListener),
		fmt.Sprintf("--exec-fd=%d", guestproto.FDProgram), s.spec.ID)
	cmd := exec.CommandContext(ctx, s.program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.dir, []string{}, s.log.File, s.log.File
	// runsc reads the agent from where the last reader stopped, so each has its own copy of the descriptor.
	program, err := os.Open(fmt.Sprintf("/proc/self/fd/%d", s.guest.Fd()))
	if err != nil {
		return err
	}
	defer program.Close()
	cmd.ExtraFiles = []*os.File{guestproto.FDBoot - 3: boot, guestproto.FDListener - 3: door, guestproto.FDProgram - 3: program}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = osthread.Disposable(func() error {
		if err := errors.Join(cell.EnterNetwork(s.uid), osthread.PrivateMounts()); err != nil {
			return fmt.Errorf("namespaces: %w", err)
		}
		if err := addLink(); err != nil {
			return fmt.Errorf("network: %w", err)
		}
		// gVisor sizes itself by the CPUs that it may run on.
		var set unix.CPUSet
		for _, cpu := range cpus {
			set.Set(cpu)
		}
		if err := errors.Join(unix.SchedSetaffinity(0, &set), unix.MoveMount(int(root.Fd()), "", unix.AT_FDCWD, cell.RootDir, unix.MOVE_MOUNT_F_EMPTY_PATH)); err != nil {
			return err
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
	return nil
}
