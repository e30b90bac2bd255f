package egress

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/limits"
)

const bufferSize = 128 * limits.KiB

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// readWhenReady passes on one read, which is empty at a stream's end. It borrows its buffer, so that a silent
// connection holds none.
func readWhenReady(conn syscall.Conn, use func([]byte) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var buf *[bufferSize]byte
	var n int
	waitErr := raw.Read(func(fd uintptr) bool {
		buf = buffers.Get().(*[bufferSize]byte)
		for n, err = unix.Read(int(fd), buf[:]); errors.Is(err, unix.EINTR); {
			n, err = unix.Read(int(fd), buf[:])
		}
		if err != nil {
			buffers.Put(buf)
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if waitErr != nil {
		return waitErr
	} else if err != nil {
		return err
	}
	defer buffers.Put(buf)
	return use(buf[:n])
}

// pump copies until the end of from, which it passes on. Each piece must first pass admit.
func pump(to, from *net.TCPConn, admit func([]byte) error) error {
	for {
		err := readWhenReady(from, func(piece []byte) error {
			if len(piece) == 0 {
				return io.EOF
			} else if err := admit(piece); err != nil {
				return err
			}
			_, err := to.Write(piece)
			return err
		})
		if errors.Is(err, io.EOF) {
			_ = to.CloseWrite() // It may have gone already.
			return nil
		} else if err != nil {
			return err
		}
	}
}

// reset closes a connection so that its peer sees an error, and nothing more is sent.
func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	conn.Close()
}

// countSent counts bytes, and waits for the bandwidth that they take. It fails once the flow is cut.
func (f *flow) countSent(n int) error {
	f.sent.Add(int64(n))
	f.door.sent.Add(int64(n))
	f.door.stirred.Store(true)
	return f.door.sending.WaitN(f.ctx, n)
}

func (f *flow) countReceived(n int) error {
	f.received.Add(int64(n))
	f.door.received.Add(int64(n))
	f.door.stirred.Store(true)
	return f.door.receiving.WaitN(f.ctx, n)
}

// guestConn is the sandbox's connection, for those who parse it. It starts with what has been read already.
type guestConn struct {
	net.Conn
	flow   *flow
	unread []byte
	// These are called by Write, first, and by Close.
	writing, closed func()
}

func (c *guestConn) Read(p []byte) (n int, err error) {
	if p = p[:min(len(p), bufferSize)]; len(c.unread) > 0 {
		n = copy(p, c.unread)
		c.unread = c.unread[n:]
	} else if n, err = c.Conn.Read(p); n == 0 {
		return 0, err
	}
	if err := c.flow.countSent(n); err != nil {
		return 0, err
	}
	return n, err
}

func (c *guestConn) Write(p []byte) (written int, err error) {
	c.writing()
	for piece := range slices.Chunk(p, bufferSize) {
		if err := c.flow.countReceived(len(piece)); err != nil {
			return written, err
		}
		n, err := c.Conn.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// CloseWrite lets a response arrive before a reset for the request's unread rest.
func (c *guestConn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

func (c *guestConn) Close() error {
	defer c.closed()
	if c.flow.ctx.Err() != nil {
		reset(c.Conn.(*net.TCPConn))
	}
	return c.Conn.Close()
}
