package cell

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
)

// BootPatience is how long an agent may take to report.
const BootPatience = time.Minute

// AgentEnv is the environment that every agent starts with.
var AgentEnv = []string{"GOMAXPROCS=1", fmt.Sprintf("GOMEMLIMIT=%dMiB", cgroup.AgentMemoryMiB/2)}

// ReadAgent returns the agent's program.
func ReadAgent(path string) ([]byte, error) {
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("load the guest agent: %w (`./task build` puts it beside hutch)", err)
	}
	return program, nil
}

// SealedAgent returns the agent as a file that nobody can change and any uid can run, wherever the original is.
func SealedAgent(path string) (*os.File, error) {
	program, err := ReadAgent(path)
	if err != nil {
		return nil, err
	}
	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	fd, err := unix.MemfdCreate("hutch-guest", flags|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) { // Before Linux 6.3.
		fd, err = unix.MemfdCreate("hutch-guest", flags)
	}
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), "hutch-guest")
	defer f.Close()
	if _, err := f.Write(program); err != nil {
		return nil, err
	}
	if _, err := unix.FcntlInt(f.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SEAL|unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK); err != nil {
		return nil, err
	}
	// A program that its user can't read runs with its /proc files owned by the host's root. So root in the sandbox
	// can't write those either, oom_score_adj above all.
	if err := f.Chmod(0o111); err != nil {
		return nil, err
	}
	return os.Open(fmt.Sprintf("/proc/self/fd/%d", fd))
}

// Identity returns the names that a box has for life.
func Identity(spec box.Spec) guestproto.Identity {
	hostname := func(name string) string { return "hutch-" + name[:10] }
	name := cmp.Or(spec.Name, spec.ID)
	machineID := sha256.Sum256([]byte(name))
	id := guestproto.Identity{Hostname: hostname(name), MachineID: fmt.Sprintf("%x", machineID[:16]), Fresh: spec.Fresh}
	if spec.Former != "" {
		id.Fresh, id.Former = true, hostname(spec.Former)
	}
	return id
}

// AtSocket calls fn with a name for the agent's socket that is short enough however long the cell's directory is.
func (c *Cell) AtSocket(fn func(name string) error) error {
	fd, err := unix.Open(c.Dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return fn(fmt.Sprintf("/proc/self/fd/%d/agent.sock", fd))
}

// Bind returns a new socket of the given type, at AtSocket's name.
func (c *Cell) Bind(kind int) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = c.AtSocket(func(name string) error {
		_ = unix.Unlink(name)
		return unix.Bind(fd, &unix.SockaddrUnix{Name: name})
	})
	if err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("make the agent's socket: %w", err)
	}
	return os.NewFile(uintptr(fd), "agent"), nil
}

// BootPair returns the node's end of guestproto.FDBoot, and the agent's.
func BootPair() (control, peer *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return Pollable(pair[0]), os.NewFile(uintptr(pair[1]), "boot"), nil
}

// Control is the node's end of the connection on which an agent reports.
type Control interface {
	io.Reader
	SetReadDeadline(time.Time) error
}

// AwaitReady waits until an agent that has been sent its Boot has every layer in place.
func AwaitReady(ctx context.Context, control Control) error {
	_ = control.SetReadDeadline(time.Now().Add(BootPatience))
	defer context.AfterFunc(ctx, func() { _ = control.SetReadDeadline(time.Now()) })()
	answer := make([]byte, 1024)
	n, err := control.Read(answer)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, unix.ECONNRESET):
		return errors.New("the agent died while starting")
	case err != nil:
		return fmt.Errorf("wait for the agent: %w", err)
	case strings.Contains(string(answer[:n]), guestproto.BootBadMount):
		_, rest, _ := strings.Cut(string(answer[:n]), guestproto.BootBadMount)
		return fault.New(fault.InvalidArgument, "%s%s", guestproto.BootBadMount, strings.ToValidUTF8(rest, "")).
			Because("The template has something other than a directory there, or on the way.").Remedy("Use another path.")
	case string(answer[:n]) != guestproto.BootReady:
		return fmt.Errorf("in the sandbox: %s", answer[:n])
	}
	return nil
}
