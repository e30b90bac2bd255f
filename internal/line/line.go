// Package line carries a call between a node and an agent across a snapshot, which no connection to gVisor or
// Firecracker survives. Both ends hold their line, read what is still on its way, and later join it to a new connection.
package line

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"
)

// Conn is a socket.
type Conn interface {
	io.ReadWriteCloser
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// Line is a Conn whose reads and writes wait while it is held.
type Line struct {
	mu             sync.Mutex
	changed        sync.Cond
	conn           Conn
	held, closed   bool
	busy           int
	sent, received int64
	unread         []byte
}

// New returns a line on conn, of which unread has been read already.
func New(conn Conn, unread []byte) *Line {
	l := &Line{conn: conn, unread: unread, received: int64(len(unread))}
	l.changed.L = &l.mu
	return l
}

// use runs one read or write, without mu. It swallows the error by which Hold interrupts that.
func (l *Line) use(op func(Conn) (int, error), count *int64) (int, error) {
	conn := l.conn
	l.busy++
	l.mu.Unlock()
	n, err := op(conn)
	l.mu.Lock()
	l.busy--
	if *count += int64(n); l.held {
		l.changed.Broadcast()
		return n, nil
	}
	return n, err
}

func (l *Line) Read(p []byte) (n int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for n == 0 && err == nil && len(p) > 0 {
		switch {
		case l.closed:
			err = os.ErrClosed
		case len(l.unread) > 0:
			if n = copy(p, l.unread); n < len(l.unread) {
				l.unread = l.unread[n:]
			} else {
				l.unread = nil
			}
		case l.held:
			l.changed.Wait()
		default:
			n, err = l.use(func(c Conn) (int, error) { return c.Read(p) }, &l.received)
		}
	}
	return n, err
}

func (l *Line) Write(p []byte) (n int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for n < len(p) && err == nil {
		switch {
		case l.closed:
			err = os.ErrClosed
		case l.held:
			l.changed.Wait()
		default:
			var more int
			more, err = l.use(func(c Conn) (int, error) { return c.Write(p[n:]) }, &l.sent)
			n += more
		}
	}
	return n, err
}

// SetReadDeadline lasts until the line is held.
func (l *Line) SetReadDeadline(t time.Time) error { return l.set(Conn.SetReadDeadline, t) }

// SetWriteDeadline lasts until the line is held.
func (l *Line) SetWriteDeadline(t time.Time) error { return l.set(Conn.SetWriteDeadline, t) }

func (l *Line) set(deadline func(Conn, time.Time) error, t time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held {
		return nil
	}
	return deadline(l.conn, t)
}

// Close ends the line, held or not.
func (l *Line) Close() error {
	l.mu.Lock()
	conn := l.conn
	l.closed = true
	l.changed.Broadcast()
	l.mu.Unlock()
	return conn.Close()
}

// Hold stops reads and writes, and returns how many bytes have been sent.
func (l *Line) Hold() (sent int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = true
	past := time.Unix(1, 0)
	_, _ = l.conn.SetReadDeadline(past), l.conn.SetWriteDeadline(past)
	for l.busy > 0 {
		l.changed.Wait()
	}
	return l.sent
}

// ToEnd has Drain read until the other end closes.
const ToEnd = -1

// maxUnread is far more than sockets hold. The other end may be hostile.
const maxUnread = 8 << 20

// Drain reads a held line until it has received total bytes, and closes its connection. If that fails, the line is closed.
func (l *Line) Drain(total int64, deadline time.Time) { l.DrainUpTo(total, maxUnread, deadline) }

// DrainUpTo is Drain for a line that may keep fewer bytes.
func (l *Line) DrainUpTo(total int64, most int, deadline time.Time) {
	l.mu.Lock()
	conn, missing, room := l.conn, total-l.received, int64(min(most, maxUnread)-len(l.unread))
	l.mu.Unlock()
	_ = conn.SetReadDeadline(deadline)
	if total != ToEnd {
		room = min(room, missing)
	}
	rest, err := io.ReadAll(io.LimitReader(conn, room))
	conn.Close()

	l.mu.Lock()
	defer l.mu.Unlock()
	l.unread, l.received = append(l.unread, rest...), l.received+int64(len(rest))
	// A reset is an end too: the other side had finished without reading all.
	whole := total == ToEnd && !errors.Is(err, os.ErrDeadlineExceeded) && int64(len(rest)) < room || l.received == total
	l.closed = l.closed || !whole
	l.changed.Broadcast()
}

// Join lets a drained line go on, on conn.
func (l *Line) Join(conn Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || !l.held {
		conn.Close()
		return
	}
	l.conn, l.held = conn, false
	l.changed.Broadcast()
}

// Held reports whether the line waits to be joined.
func (l *Line) Held() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held
}
