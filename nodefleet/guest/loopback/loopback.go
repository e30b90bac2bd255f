// Package loopback connects to a server in a sandbox, without Go's net package.
package loopback

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
)

// Patience is how long a server whose backlog is full is waited for.
const Patience = 10 * time.Second

// Conn is a TCP connection.
type Conn struct{ *os.File }

// Socket returns a TCP socket of the calling thread's network namespace.
func Socket(family int) (int, error) {
	return unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
}

// Closed is the error for a port that takes no connection.
func Closed(port uint16) error {
	return fault.New(fault.PortClosed, "nothing in the sandbox takes connections on port %d", port)
}

// Dial tries 127.0.0.1 and then ::1. It skips a family for which socket returns EAFNOSUPPORT.
func Dial(ctx context.Context, port uint16, socket func(family int) (int, error)) (Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for _, try := range []struct {
		family  int
		address unix.Sockaddr
	}{
		{unix.AF_INET, &unix.SockaddrInet4{Port: int(port), Addr: [4]byte{127, 0, 0, 1}}},
		{unix.AF_INET6, &unix.SockaddrInet6{Port: int(port), Addr: [16]byte{15: 1}}},
	} {
		fd, err := socket(try.family)
		if errors.Is(err, unix.EAFNOSUPPORT) {
			continue
		} else if err != nil {
			return Conn{}, err
		}
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
		if err := unix.Connect(fd, try.address); err != nil && !errors.Is(err, unix.EINPROGRESS) {
			unix.Close(fd)
			continue
		}
		conn := Conn{os.NewFile(uintptr(fd), "port")}
		if conn.await(ctx, int(port)) {
			return conn, nil
		}
		conn.Reset()
	}
	return Conn{}, Closed(port)
}

// await reports whether the connection was made.
func (c Conn) await(ctx context.Context, port int) (made bool) {
	stop := context.AfterFunc(ctx, func() { c.Close() })
	raw, _ := c.SyscallConn()
	_ = raw.Write(func(fd uintptr) bool {
		if errno, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR); errno != 0 || err != nil {
			return true
		} else if _, err := unix.Getpeername(int(fd)); err != nil {
			return false
		}
		// A socket that happens to be given the closed port as its own connects to itself.
		switch own, _ := unix.Getsockname(int(fd)); own := own.(type) {
		case *unix.SockaddrInet4:
			made = own.Port != port
		case *unix.SockaddrInet6:
			made = own.Port != port
		}
		return true
	})
	return stop() && made
}

func (c Conn) control(do func(fd int) error) (err error) {
	raw, _ := c.SyscallConn()
	return errors.Join(raw.Control(func(fd uintptr) { err = do(int(fd)) }), err)
}

// CloseWrite tells the server that nothing more comes.
func (c Conn) CloseWrite() error {
	return c.control(func(fd int) error { return unix.Shutdown(fd, unix.SHUT_WR) })
}

// Reset is a Close that the server sees as an error.
func (c Conn) Reset() {
	_ = c.control(func(fd int) error {
		return unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	})
	c.Close()
}
