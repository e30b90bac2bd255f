package kernel

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/osthread"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
	"hutch.dev/hutch/nodefleet/kernel/seccomp"
)

const bootPatience = time.Minute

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
	s := &start{
		Runtime: r, spec: spec, limits: cgroup.Limits{VCPU: spec.Size.VCPU, MemoryMiB: spec.Size.MemoryMiB},
		box: &sandbox{dir: spec.Dir, group: r.cgroups.Plan("hutch-" + spec.ID)},
	}
	err := s.run(ctx)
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

func (s *start) hold(f *os.File) *os.File {
	s.temporary = append(s.temporary, f)
	return f
}

func (s *start) run(ctx context.Context) error {
	journal, _ := json.Marshal(state{stateVersion, s.box.group})
	if err := os.WriteFile(filepath.Join(s.spec.Dir, stateFile), journal, 0o600); err != nil {
		return err
	}
	if err := s.cgroups.Create(s.box.group, s.limits); err != nil {
		return fmt.Errorf("cgroups: %w", err)
	}

	// The disk is the slowest part, and nothing needs it until the overlay.
	var mount *os.File
	awaitDisk := sync.OnceValue(func() error {
		var device uint64
		var err error
		if mount, device, err = mountDisk(s.spec.Disk); err != nil {
			return err
		}
		return s.cgroups.Throttle(s.box.group, device)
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
		if s.handles, err = s.cgroups.Split(s.box.group, s.limits, s.pid, s.uid); err != nil {
			return fmt.Errorf("cgroups: %w", err)
		}
		if err := awaitDisk(); err != nil {
			return fmt.Errorf("disk: %w", err)
		}
		root, err := mountRoot(s.spec.RootFS, mount, s.pid)
		if err != nil {
			return fmt.Errorf("root filesystem: %w", err)
		}
		s.handles = append(s.handles, cgroup.Handle{Role: guestproto.RoleRoot, File: root})
		return nil
	})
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
	if err := enterNetwork(s.uid); err != nil {
		return fmt.Errorf("network namespace: %w", err)
	}
	// The IPC namespace is the host's too, which puts its sysctls out of the sandbox's reach.
	if err := errors.Join(unix.Unshare(unix.CLONE_NEWIPC), osthread.PrivateMounts()); err != nil {
		return fmt.Errorf("namespaces: %w", err)
	}
	pidfd := -1
	ids := []syscall.SysProcIDMap{{HostID: s.uid, Size: uidsEach}}
	attr := &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true,
		Credential: &syscall.Credential{}, Setsid: true, PidFD: &pidfd,
	}
	dir, err := s.cgroups.Enter(s.box.group, attr)
	s.hold(dir)
	if err != nil {
		return fmt.Errorf("cgroups: %w", err)
	}
	if err := actAs(s.uid); err != nil {
		return fmt.Errorf("take the sandbox's uid: %w", err)
	}
	env := []string{"GOMAXPROCS=1", fmt.Sprintf("GOMEMLIMIT=%dMiB", cgroup.AgentMemoryMiB/2)}
	s.pid, err = syscall.ForkExec(fmt.Sprintf("/proc/self/fd/%d", guestproto.FDProgram), []string{"hutch-guest"},
		&syscall.ProcAttr{Dir: "/", Env: env, Files: files, Sys: attr})
	if err != nil {
		return fmt.Errorf("start the agent in new namespaces: %w", err)
	}
	s.box.agent = pollable(pidfd)
	return nil
}

// agentFiles returns the descriptors that the agent starts with.
func (s *start) agentFiles() ([]uintptr, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	s.hold(null)
	var lock *os.File
	if s.uid, lock, err = reserveUIDs(); err != nil {
		return nil, err
	}
	s.hold(lock)

	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	s.control, s.peer = s.hold(pollable(pair[0])), s.hold(os.NewFile(uintptr(pair[1]), "boot"))

	listener, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	s.hold(os.NewFile(uintptr(listener), "listener"))
	err = atSocket(s.spec.Dir, func(name string) error {
		_ = unix.Unlink(name)
		return errors.Join(unix.Bind(listener, &unix.SockaddrUnix{Name: name}), unix.Listen(listener, unix.SOMAXCONN))
	})
	return []uintptr{
		null.Fd(), null.Fd(), null.Fd(),
		guestproto.FDBoot: uintptr(pair[1]), guestproto.FDListener: uintptr(listener),
		guestproto.FDUIDLock: lock.Fd(), guestproto.FDProgram: s.guest.Fd(),
	}, err
}

// boot hands the agent its part, and waits until it has every layer in place.
func (s *start) boot(ctx context.Context) error {
	s.peer.Close() // Or the agent's death would go unnoticed.
	machineID := sha256.Sum256([]byte(s.spec.ID))
	message := guestproto.Boot{
		Image: s.spec.Image, Hostname: "hutch-" + s.spec.ID[:10], MachineID: fmt.Sprintf("%x", machineID[:16]), Fresh: s.spec.Fresh,
		CPUs: s.pickCPUs(int(s.spec.Size.VCPU)), MemoryMiB: s.spec.Size.MemoryMiB, DiskMiB: s.spec.Size.DiskMiB, Omit: s.omit,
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

	_ = s.control.SetReadDeadline(time.Now().Add(bootPatience))
	defer context.AfterFunc(ctx, func() { _ = s.control.SetReadDeadline(time.Now()) })()
	answer := make([]byte, 1024)
	n, err := s.control.Read(answer)
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("the agent died while starting")
	case err != nil:
		return fmt.Errorf("wait for the agent: %w", err)
	case string(answer[:n]) != guestproto.BootReady:
		return fmt.Errorf("in the sandbox: %s", answer[:n])
	}
	return nil
}
