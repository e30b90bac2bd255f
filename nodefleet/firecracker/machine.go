package firecracker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/cell"
)

// dialPatience is how long a guest may be too busy to accept a call.
const dialPatience = 30 * time.Second

// machine is a started VMM.
type machine struct {
	*cell.Cell
	// jail is the VMM's root directory. All in it is the VMM's to change.
	jail *os.File
	// reset means that it is paused after a snapshot.
	reset bool
}

// openJail takes the jail from the VMM's own mount namespace, the only one in which the shares stay mounted.
func (m *machine) openJail() error {
	root, err := os.Open(fmt.Sprint("/proc/", m.PID(), "/root"))
	if err == nil && !m.Alive() {
		err = errors.Join(errors.New("the VMM has exited"), root.Close()) // Its pid may be another's.
	}
	if err == nil {
		m.jail.Close()
		m.jail = root
	}
	return err
}

// open opens a name in the jail, without following any link that a subverted VMM has put there.
func (m *machine) open(name string, flags uint64) (*os.File, error) {
	raw, err := m.jail.SyscallConn()
	if err != nil {
		return nil, err
	}
	if flags != unix.O_PATH {
		flags |= unix.O_NONBLOCK
	}
	fd := -1
	if raw.Control(func(jail uintptr) {
		fd, err = unix.Openat2(int(jail), name, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
	}) != nil {
		err = syscall.ECONNREFUSED // It has been stopped.
	}
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

// connect dials a socket in the jail.
func (m *machine) connect(ctx context.Context, name string) (net.Conn, error) {
	socket, err := m.open(name, unix.O_PATH)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d", socket.Fd()))
}

// Dial tries again when the VMM hangs up, as it does after two seconds without an answer from the guest,
// and when a guest that has just been restored drops its connections.
func (m *machine) Dial(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialPatience)
	defer cancel()
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		conn, err := m.connect(ctx, vsockFile)
		if err == nil {
			if err = greet(ctx, conn); err == nil {
				return conn, nil
			}
			conn.Close()
		}
		if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.EAGAIN) {
			return nil, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, fmt.Errorf("the guest takes no calls: %w", ctx.Err())
		}
	}
}

// greet asks the VMM for the agent's port. Nothing follows its one line until the agent has been sent a request.
func greet(ctx context.Context, conn net.Conn) error {
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	if _, err := fmt.Fprintf(conn, "CONNECT %d\n", guestproto.PortCalls); err != nil {
		return err
	}
	line := make([]byte, 32)
	for n := 0; n < len(line); {
		more, err := conn.Read(line[n:])
		if err != nil {
			return err
		}
		if n += more; line[n-1] == '\n' && string(line[:3]) == "OK " {
			return nil
		}
	}
	return fmt.Errorf("the VMM answered %q", line)
}

func (m *machine) Stop() error {
	defer m.jail.Close()
	return m.Cell.Stop()
}

func (m *machine) Release() {
	m.jail.Close()
	m.Cell.Release()
}
