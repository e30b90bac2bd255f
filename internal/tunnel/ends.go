package tunnel

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"math"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/duplex"
	"hutch.dev/hutch/internal/fault"
)

// silence is how long the other end's host may leave what is sent unacknowledged.
const silence = 30 * time.Second

// Wire returns an upgraded connection, which is read through reader, for a trunk.
func Wire(conn *tls.Conn, reader io.Reader) io.ReadWriteCloser {
	if socket, ok := conn.NetConn().(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silence.Milliseconds()))
			})
		}
	}
	// Closing TLS itself could wait.
	return struct {
		io.Reader
		io.Writer
		io.Closer
	}{reader, conn, conn.NetConn()}
}

// Dial returns the replica's end, which closes by itself when it has been idle.
func Dial(wire io.ReadWriteCloser) *Trunk {
	t := newTrunk(wire)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.idle = time.AfterFunc(keepIdle, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if len(t.conns) == 0 {
			t.end()
		}
	})
	go t.receive(nil)
	return t
}

// Open connects to a port. Ctx bounds only that. The error is ctx's, ErrBroken, or the node's refusal.
func (t *Trunk) Open(ctx context.Context, port uint16) (*Conn, error) {
	t.mu.Lock()
	if t.conns == nil {
		t.mu.Unlock()
		return nil, ErrBroken
	}
	for t.last++; t.conns[t.last] != nil; t.last++ {
	}
	c := t.add(t.last)
	t.queue(open, c.id, uint32(port), nil)
	stop := context.AfterFunc(ctx, c.Reset)
	for !c.ready && !c.broken && !c.closed {
		c.changed.Wait()
	}
	made, why := c.ready, c.refusal
	if t.mu.Unlock(); stop() && made {
		return c, nil
	}
	c.Reset()
	if e := new(fault.Error); json.Unmarshal(why, e) == nil {
		return nil, e
	} else if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, ErrBroken
}

// Serve is the node's end. Each connection gets a call of handle, which answers with Accept or Refuse, and whose ctx ends when the
// caller has gone. It returns when the trunk or ctx has ended, and every call has returned.
func Serve(ctx context.Context, wire io.ReadWriteCloser, handle func(ctx context.Context, c *Conn, port uint16)) {
	t := newTrunk(wire)
	defer context.AfterFunc(ctx, t.Close)()
	var calls sync.WaitGroup
	defer calls.Wait()
	t.receive(func(c *Conn, port uint16) {
		ctx, cancel := context.WithCancel(ctx)
		abandoned := time.AfterFunc(math.MaxInt64, cancel)
		c.abandon = func(after time.Duration) { abandoned.Reset(after) }
		calls.Go(func() {
			handle(ctx, c, port)
			c.Close()
			abandoned.Stop()
			cancel()
		})
	})
}

// Accept lets the caller's Open return.
func (c *Conn) Accept() { c.say(ready) }

// Refuse has the caller's Open return e.
func (c *Conn) Refuse(e *fault.Error) {
	why, _ := json.Marshal(e)
	c.end(refusal, why[:min(len(why), duplex.Piece)])
}
