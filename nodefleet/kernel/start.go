package kernel

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/osthread"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
	"hutch.dev/hutch/nodefleet/kernel/seccomp"
)

// start is one box on its way up.
type start struct {
	*Runtime
	spec   box.Spec
	limits cgroup.Limits
	box    *sandbox
	uid    int
	pid    int
	// The node's end of guestproto.FDBoot, and the agent's.
	control, peer *os.File
	// handles go to the agent.
	handles []cgroup.Handle
	// temporary files are closed when the start is over.
	temporary []*os.File
}

// Start implements box.Runtime.
func (r *Runtime) Start(ctx context.Context, spec box.Spec) (box.Box, error) {
	s := &start{Runtime: r, spec: spec, limits: cgroup.Limits{VCPU: spec.Size.VCPU, MemoryMiB: spec.Size.MemoryMiB}}
	c, err := cell.New(r.cgroups, box.Kernel, spec, s.limits)
	if s.box = (&sandbox{c}); err == nil {
		err = s.run(ctx)
	}
	for _, f := range s.temporary {
		f.Close()
	}
	for _, handle := range s.handles {
		handle.File.Close()
	}
	if err != nil {
		return nil, errors.Join(err, s.box.Stop())
	}
	return s.box, nil
}

func (s *start) hold(f *os.File) { s.temporary = append(s.temporary, f) }

func (s *start) run(ctx context.Context) error {
	// The disk is the slowest part, and nothing needs it until the overlay.
	var mount *os.File
	awaitDisk := sync.OnceValue(func() error {
		var device uint64
		var err error
		if mount, device, err = cell.MountDisk(s.spec.Disk); err != nil {
			return err
		}
		return s.cgroups.Throttle(s.box.Group, device)
	})
	go awaitDisk() //nolint:errcheck // Called again for its result.
	defer func() {
		_ = awaitDisk()
		s.hold(mount)
	}()

	err := osthread.Disposable(func() error {
		if err := s.fork(); err != nil {
			return err
		}
		var err error
		if s.handles, err = s.cgroups.Split(s.box.Group, s.limits, s.pid, s.uid); err != nil {
			return fmt.Errorf("cgroups: %w", err)
		}
		if err := awaitDisk(); err != nil {
			return fmt.Errorf("disk: %w", err)
		}
		root, err := cell.MountRoot(s.spec, mount, s.pid)
		if err != nil {
			return fmt.Errorf("root filesystem: %w", err)
		}
		s.handles = append(s.handles, cgroup.Handle{Role: guestproto.RoleRoot, File: root})
		return nil
	})
	if err != nil {
		return err
	}
	volumes, err := cell.MountVolumes(s.spec.Volumes, s.pid, func(device uint64) error { return s.cgroups.Throttle(s.box.Group, device) })
	for _, volume := range volumes {
		s.handles = append(s.handles, cgroup.Handle{Role: guestproto.RoleVolume, File: volume})
	}
	if err != nil {
		return err
	}
	return s.boot(ctx)
}

// fork starts the agent in new namespaces and its cgroup. It leaves the calling thread unfit for other work.
func (s *start) fork() error {
	files, err := s.agentFiles()
	if err != nil {
		return err
	}
	if err := cell.EnterNetwork(s.uid); err != nil {
		return fmt.Errorf("network namespace: %w", err)
	}
	// The IPC namespace is the host's too, which puts its sysctls out of the sandbox's reach.
	if err := errors.Join(unix.Unshare(unix.CLONE_NEWIPC), osthread.PrivateMounts()); err != nil {
		return fmt.Errorf("namespaces: %w", err)
	}
	pidfd := -1
	ids := []syscall.SysProcIDMap{{HostID: s.uid, Size: cell.UIDsEach}}
	attr := &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true,
		Credential: &syscall.Credential{}, Setsid: true, PidFD: &pidfd,
	}
	dir, err := s.cgroups.Enter(s.box.Group, attr)
	s.hold(dir)
	if err != nil {
		return fmt.Errorf("cgroups: %w", err)
	}
	if err := cell.ActAs(s.uid); err != nil {
		return fmt.Errorf("take the sandbox's uid: %w", err)
	}
	s.pid, err = syscall.ForkExec(fmt.Sprintf("/proc/self/fd/%d", guestproto.FDProgram), []string{"hutch-guest"},
		&syscall.ProcAttr{Dir: "/", Env: cell.AgentEnv, Files: files, Sys: attr})
	if err != nil {
		return fmt.Errorf("start the agent in new namespaces: %w", err)
	}
	s.box.Lead(s.pid, pidfd)
	return nil
}

// agentFiles returns the descriptors that the agent starts with.
func (s *start) agentFiles() ([]uintptr, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	s.hold(null)
	if s.uid, err = s.box.ReserveUIDs(); err != nil {
		return nil, err
	}
	if s.control, s.peer, err = cell.BootPair(); err != nil {
		return nil, err
	}
	s.hold(s.control)
	s.hold(s.peer)
	listener, err := s.box.Bind(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	s.hold(listener)
	return []uintptr{
		null.Fd(), null.Fd(), null.Fd(),
		guestproto.FDBoot: s.peer.Fd(), guestproto.FDListener: listener.Fd(), guestproto.FDProgram: s.guest.Fd(),
	}, unix.Listen(int(listener.Fd()), unix.SOMAXCONN)
}

// boot hands the agent its part, and waits until it has every layer in place.
func (s *start) boot(ctx context.Context) error {
	s.peer.Close() // Or the agent's death would go unnoticed.
	message := guestproto.Boot{
		Image: s.spec.Image, Identity: cell.Identity(s.spec), Volumes: s.spec.Mounts(), Used: !s.spec.Fresh,
		CPUs: s.cpus.Pick(int(s.spec.Size.VCPU)), Confined: s.spec.Confine != nil, MemoryMiB: s.spec.Size.MemoryMiB, DiskMiB: s.spec.Size.DiskMiB, Omit: s.omit,
	}
	err := binary.Read(rand.Reader, binary.NativeEndian, &message.CloneKey)
	if err != nil {
		return err
	}
	if message.Seccomp, err = seccomp.Filter(runtime.GOARCH, message.CloneKey); err != nil {
		return err
	}
	var fds []int
	for _, handle := range s.handles {
		message.Files, fds = append(message.Files, handle.Role), append(fds, int(handle.File.Fd()))
	}
	data, _ := json.Marshal(message)
	raw, _ := s.control.SyscallConn()
	_ = raw.Control(func(fd uintptr) { err = unix.Sendmsg(int(fd), data, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL) })
	if err != nil {
		return fmt.Errorf("send the boot message: %w", err)
	}
	return cell.AwaitReady(ctx, s.control)
}
