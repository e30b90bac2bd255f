package tunnel

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"hutch.dev/hutch/internal/duplex"
)

// Conn is either end of one connection. It has no deadlines: close it instead.
type Conn struct {
	trunk   *Trunk
	id      uint32
	changed sync.Cond

	in bytes.Buffer
	// room is how much may be written, and taken how much has been read that the other end doesn't know of.
	room, taken int
	// These are what the other end has said.
	ready, finished, left bool
	refusal               []byte
	// broken is set by either end's reset, and closed by this end.
	broken, closed bool
	// abandon tells the node's side that nobody is there any more.
	abandon func(after time.Duration)
}

// linger is how long a server has to read what a caller who has closed had sent.
const linger = time.Minute

func (c *Conn) deliver(kind byte, value uint32, payload []byte) bool {
	defer c.changed.Broadcast()
	switch kind {
	case data:
		c.in.Write(payload)
	case credit:
		c.room += int(value)
	case ready:
		c.ready = true
	case refusal:
		c.refusal = bytes.Clone(payload)
		c.breakOff()
	case finish:
		c.finished = true
	case closed:
		if c.finished, c.left = true, true; c.abandon != nil {
			c.abandon(linger)
		}
	case reset:
		c.breakOff()
	}
	return c.in.Len() <= Window
}

func (c *Conn) breakOff() {
	// One that has been closed lingers, even past its trunk.
	if c.broken = true; c.abandon != nil && !c.left {
		c.abandon(0)
	}
	c.changed.Broadcast()
}

// Read gives what has come before it gives an error.
func (c *Conn) Read(p []byte) (int, error) {
	t := c.trunk
	t.mu.Lock()
	defer t.mu.Unlock()
	for !c.readable() {
		c.changed.Wait()
	}
	switch {
	case c.closed:
		return 0, net.ErrClosed
	case c.in.Len() > 0:
	case c.finished:
		return 0, io.EOF
	default:
		return 0, ErrBroken
	}
	n, _ := c.in.Read(p)
	if c.taken += n; c.taken >= Window/4 {
		t.queue(credit, c.id, uint32(c.taken), nil)
		c.taken = 0
	}
	// So that one which has gone quiet costs little.
	if c.in.Len() == 0 && c.in.Cap() > duplex.Piece && n < 4<<10 {
		c.in = bytes.Buffer{}
	}
	return n, nil
}

func (c *Conn) readable() bool { return c.in.Len() > 0 || c.finished || c.broken || c.closed }

// Readable reports whether Read would return at once.
func (c *Conn) Readable() bool {
	c.trunk.mu.Lock()
	defer c.trunk.mu.Unlock()
	return c.readable()
}

func (c *Conn) Write(p []byte) (written int, err error) {
	t := c.trunk
	t.mu.Lock()
	defer t.mu.Unlock()
	for written < len(p) {
		switch size := min(len(p)-written, c.room, duplex.Piece); {
		case c.closed:
			return written, net.ErrClosed
		case c.broken || c.left:
			return written, ErrBroken
		case size == 0:
			c.changed.Wait()
		case len(t.out) > backlog:
			t.drained.Wait()
		default:
			t.queue(data, c.id, uint32(size), p[written:written+size])
			c.room, written = c.room-size, written+size
		}
	}
	return written, nil
}

func (c *Conn) say(kind byte) {
	c.trunk.mu.Lock()
	defer c.trunk.mu.Unlock()
	c.trunk.queue(kind, c.id, 0, nil)
}

// CloseWrite tells the other end that nothing more comes.
func (c *Conn) CloseWrite() error {
	c.say(finish)
	return nil
}

func (c *Conn) end(kind byte, payload []byte) {
	t := c.trunk
	t.mu.Lock()
	defer t.mu.Unlock()
	if !c.closed {
		c.closed, c.in = true, bytes.Buffer{}
		t.queue(kind, c.id, uint32(len(payload)), payload)
		t.remove(c)
		c.changed.Broadcast()
		t.drained.Broadcast()
	}
}

// Close never waits. What has been written still arrives.
func (c *Conn) Close() error {
	c.end(closed, nil)
	return nil
}

// Reset is a Close that the other end sees as an error.
func (c *Conn) Reset() { c.end(reset, nil) }

// AwaitClose returns when either end has closed.
func (c *Conn) AwaitClose() {
	c.trunk.mu.Lock()
	defer c.trunk.mu.Unlock()
	for !c.left && !c.broken && !c.closed {
		c.changed.Wait()
	}
}

// LocalAddr is for net.Conn, as are the rest.
func (c *Conn) LocalAddr() net.Addr { return &net.TCPAddr{} }

// RemoteAddr has no address to give.
func (c *Conn) RemoteAddr() net.Addr { return &net.TCPAddr{} }

// SetDeadline fails.
func (c *Conn) SetDeadline(time.Time) error { return errors.ErrUnsupported }

// SetReadDeadline fails.
func (c *Conn) SetReadDeadline(time.Time) error { return errors.ErrUnsupported }

// SetWriteDeadline fails.
func (c *Conn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
