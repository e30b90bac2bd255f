// Package tunnel is a connection between a replica and a node, once it has been upgraded to carry one of a sandbox's.
//
// It has no frames but TLS's. A close_notify is a half-close, the end of TCP a close, and a reset a reset.
package tunnel

import (
	"crypto/tls"
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/duplex"
)

// Protocol is the value of the Upgrade header.
const Protocol = "hutch-tunnel.v1"

// Conn is either end. As with any TLS connection, a write that has timed out is the last.
type Conn struct {
	net.Conn
	reader io.Reader
	tls    *tls.Conn
}

// New returns the tunnel on conn, which is read through reader.
func New(conn *tls.Conn, reader io.Reader) *Conn { return &Conn{Conn: conn, reader: reader, tls: conn} }

func (c *Conn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// CloseWrite first waits for room, since crypto/tls gives its alert only seconds.
func (c *Conn) CloseWrite() error {
	if raw := c.raw(); raw != nil {
		if err := raw.Write(func(fd uintptr) bool { return poll(fd, unix.POLLOUT) }); err != nil {
			return err
		}
	}
	return c.tls.CloseWrite()
}

// Close never waits.
func (c *Conn) Close() error { return c.tls.NetConn().Close() }

// Reset is a Close that the other end sees as an error.
func (c *Conn) Reset() { duplex.Reset(c.tls.NetConn()) }

// AwaitClose returns when an end that has finished writing has closed.
func (c *Conn) AwaitClose() { _, _ = c.tls.NetConn().Read(make([]byte, 1)) }

// Broken reports, without reading, whether TCP has given the other end up.
func (c *Conn) Broken() bool { return c.has(0) }

// Readable reports, without reading, whether TCP has bytes or an end to give.
func (c *Conn) Readable() bool { return c.has(unix.POLLIN) }

func (c *Conn) has(events int16) (has bool) {
	if raw := c.raw(); raw != nil {
		_ = raw.Control(func(fd uintptr) { has = poll(fd, events) })
	}
	return has
}

func (c *Conn) raw() (raw syscall.RawConn) {
	if socket, ok := c.tls.NetConn().(syscall.Conn); ok {
		raw, _ = socket.SyscallConn()
	}
	return raw
}

// poll reports whether a socket has one of the events, or has failed.
func poll(fd uintptr, events int16) bool {
	for {
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 0); err != unix.EINTR { //nolint:errorlint // A bare errno.
			return n > 0
		}
	}
}
