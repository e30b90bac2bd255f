// Package gvisor is the runtime that puts gVisor's kernel between a sandbox and the host's.
// It is the outside half; nodefleet/guest/sentry is the inside.
//
// The root filesystem is the same overlay as a kernel sandbox's, mounted by the host and served by runsc.
// runsc's own overlay would lose its files with the sandbox's processes.
package gvisor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/tier"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
	"hutch.dev/hutch/nodefleet/kernel/seccomp"
)

// Runtime starts gVisor sandboxes.
type Runtime struct {
	program string
	guest   *os.File
	cgroups cgroup.Driver
	cpus    *cell.CPUs
	filter  []byte
	fit     string
	// These are set only by tests.
	omit   []guestproto.Layer
	tamper func(*guestproto.Renewal)
}

// FindRunsc returns the path of the runsc on PATH, if Hutch can use it. A build from source tells no version,
// so it is asked for the newest flag that Hutch needs.
func FindRunsc(ctx context.Context) (string, error) {
	const fix = "install a release of July 2026 or later, or run `./task dev -- --runtime gvisor`, which builds one (docs/runtimes.md)"
	path, err := exec.LookPath("runsc")
	if err != nil {
		return "", errors.New("runsc is not on PATH: " + fix)
	}
	if flags, _ := exec.CommandContext(ctx, path, "flags").CombinedOutput(); !bytes.Contains(flags, []byte("-allow-suid")) {
		return "", fmt.Errorf("%s has no --allow-suid, without which sudo can't work: %s", path, fix)
	}
	return path, nil
}

// New returns a runtime whose sandboxes run the agent at guestPath.
func New(ctx context.Context, guestPath string) (_ *Runtime, err error) {
	r := &Runtime{}
	if r.cgroups, err = cell.PrepareHost(); err != nil {
		return nil, err
	}
	if r.program, err = FindRunsc(ctx); err != nil {
		return nil, err
	}
	if r.fit, err = memoryFit(ctx, r.program); err != nil {
		return nil, err
	}
	if r.cpus, err = cell.AllowedCPUs(); err != nil {
		return nil, err
	}
	if r.filter, err = seccomp.InitGuard(); err != nil {
		return nil, err
	}
	if r.guest, err = cell.SealedAgent(guestPath); err != nil {
		return nil, err
	}
	return r, nil
}

// Info implements box.Runtime.
func (r *Runtime) Info() box.Info {
	return box.Info{Name: box.GVisor, Tier: tier.GVisor, Capabilities: []string{box.OwnKernel, box.Namespaces}, HostMounts: true, MemoryFit: r.fit}
}

// Adopt implements box.Runtime.
func (r *Runtime) Adopt(dir string) (box.Box, error) {
	c, err := cell.Adopt(dir, box.GVisor, cell.Recorded(dir))
	if c == nil {
		return nil, err
	}
	return &sandbox{c, r.program, filepath.Base(dir)}, nil
}

// sandbox is a started gVisor sandbox. Its leader is gVisor's kernel.
type sandbox struct {
	*cell.Cell
	// program is runsc, which knows it by id.
	program, id string
}

func runscDir(boxDir string) string { return filepath.Join(boxDir, "runsc") }

// dialPatience is how long an agent may be too busy to take a call.
const dialPatience = 30 * time.Second

// Dial sends the agent one end of a new socket pair.
func (b *sandbox) Dial(ctx context.Context) (net.Conn, error) {
	var door net.Conn
	err := b.AtSocket(func(name string) (err error) {
		door, err = new(net.Dialer).DialContext(ctx, "unixgram", name)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer door.Close()
	defer context.AfterFunc(ctx, func() { door.Close() })()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	ours := os.NewFile(uintptr(pair[0]), "call")
	defer ours.Close()
	defer unix.Close(pair[1])

	_ = door.SetWriteDeadline(time.Now().Add(dialPatience))
	raw, _ := door.(*net.UnixConn).SyscallConn()
	waitErr := raw.Write(func(fd uintptr) bool {
		err = unix.Sendmsg(int(fd), []byte{0}, unix.UnixRights(pair[1]), nil, 0)
		return !errors.Is(err, unix.EAGAIN)
	})
	if err := errors.Join(err, waitErr); err != nil {
		return nil, err
	}
	return net.FileConn(ours)
}
