// Package vm is the agent as init of a virtual machine. It starts in an initramfs that holds only itself and
// kernel modules, and needs nothing from the sandbox's image. nodefleet/firecracker is the outside half.
package vm

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest"
	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/call"
	"hutch.dev/hutch/nodefleet/guest/changes"
	"hutch.dev/hutch/nodefleet/guest/process"
	"hutch.dev/hutch/nodefleet/guest/self"
	"hutch.dev/hutch/nodefleet/guest/setup"
)

// Run sets the machine up and serves calls. It returns only if either fails.
func Run() error {
	unix.Umask(0o022)
	if err := loadModules(guestproto.ModuleDir); err != nil {
		return err
	}
	listener, err := vsock(func(fd int) error {
		return errors.Join(unix.Bind(fd, &unix.SockaddrVM{CID: unix.VMADDR_CID_ANY, Port: guestproto.PortCalls}), unix.Listen(fd, unix.SOMAXCONN))
	})
	if err != nil {
		return err
	}
	control, err := vsock(func(fd int) error {
		return unix.Connect(fd, &unix.SockaddrVM{CID: unix.VMADDR_CID_HOST, Port: guestproto.PortBoot})
	})
	if err != nil {
		return err
	}
	m, err := enter(control)
	if err != nil {
		return setup.Report(control, err)
	}
	own := self.Serve(m.self)
	renew := func(in *call.Call) error {
		defer own.AskAgain(in.Renewal)
		return setup.Renew(in, renewKernel)
	}
	agent := guest.New(m.config, guest.WithParking(m.standStill), guest.WithRetired(m.closeVolumes),
		guest.WithAccept(acceptFromHost), guest.WithLinger(), guest.WithSync(),
		guest.WithHandler(guestproto.OpRenew, renew),
		guest.WithHandler(guestproto.OpChanges, func(in *call.Call) error { return changes.Write(in, m.upper, in.Skip...) }),
		guest.WithHandler(guestproto.OpSync, func(*call.Call) error { unix.Sync(); return nil }))
	if err := setup.Report(control, nil); err != nil {
		return err
	}
	return agent.Serve(listener)
}

func loadModules(dir string) error {
	modules, _ := filepath.Glob("/" + dir + "/*")
	var s setup.Steps
	for _, module := range modules {
		fd := s.Open(module, unix.O_RDONLY)
		s.Do(module, func() error {
			defer unix.Close(fd)
			// The initramfs is memory.
			return errors.Join(unix.FinitModule(fd, "", 0), os.Remove(module))
		})
	}
	return s.Err
}

func vsock(prepare func(fd int) error) (int, error) {
	for {
		fd, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return -1, fmt.Errorf("vsock: %w", err)
		}
		if err = prepare(fd); err == nil {
			return fd, nil
		}
		unix.Close(fd)
		// Connecting gives up at any signal, and after two seconds of a busy host.
		if !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ETIMEDOUT) {
			return -1, fmt.Errorf("vsock: %w", err)
		}
	}
}

// acceptFromHost turns away the machine's own processes, to which a call would give root.
func acceptFromHost(listener int) (int, error) {
	for {
		fd, peer, err := unix.Accept4(listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		if from, ok := peer.(*unix.SockaddrVM); err != nil || ok && from.CID == unix.VMADDR_CID_HOST {
			return fd, err
		}
		unix.Close(fd)
	}
}

type socketReader int

func (fd socketReader) Read(p []byte) (int, error) {
	for {
		n, err := unix.Read(int(fd), p)
		if n == 0 && err == nil {
			err = unix.ECONNRESET
		}
		if !errors.Is(err, unix.EINTR) {
			return max(n, 0), err
		}
	}
}

// machine is what a start leaves for the agent.
type machine struct {
	config process.Config
	// These are descriptors: of the overlay's upper directory in a build, the commands' cgroup, and package self's socket.
	upper, work, self int
	volumes           []guestproto.Mount
}

func enter(control int) (m machine, err error) {
	var boot guestproto.Boot
	if err := json.NewDecoder(socketReader(control)).Decode(&boot); err != nil {
		return m, fmt.Errorf("receive the boot message: %w", err)
	}
	m.config, m.volumes = setup.Config(&boot), boot.Volumes
	capabilities := setup.MachineCaps
	var s setup.Steps
	if boot.Image.Docker {
		// runc lowers a container's oom_score_adj, and a privileged one asks for every capability.
		capabilities = math.MaxUint64
		s.Do("modules", func() error { return loadModules(guestproto.DockerModuleDir) })
	}
	s.Do("free the initramfs", func() error { return os.RemoveAll("/" + guestproto.DockerModuleDir) })
	s.Do("root filesystem", func() (err error) {
		m.upper, err = enterRoot(&boot)
		return err
	})
	s.Do("mounts", func() error { return mountSystem(boot.MemoryMiB) })
	s.Do("volumes", func() error { return m.mountVolumes(boot.Used) })
	s.Do("own socket", func() (err error) {
		m.self, err = self.Listen()
		return err
	})
	s.Do("cgroups", func() error { return m.limitCommands(&boot) })
	s.Do("settings", tune)
	s.Do("network", func() error { return setNetwork(boot.Network) })
	s.Do("limits", setup.GuardLimits)
	s.Do("capabilities", func() error { return setup.DropCapabilities(capabilities) })
	s.Do("signals", setup.DropSignalHandlers)
	m.config.Users = account.NewBook(boot.Image)
	return m, s.Err
}
