package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/outbound"
)

// serveTCP takes one connection, and leaves the next to another goroutine. The other way round, each would wait for a thread.
func (l *link) serveTCP() {
	// Over the rate, connections wait their turn.
	for l.newConnections.Wait(l.ctx) == nil {
		conn, err := l.trap.TCP.Accept()
		if err == nil {
			l.work.Go(l.serveTCP)
			l.serveConn(conn.(*net.TCPConn))
		}
		if err == nil || errors.Is(err, net.ErrClosed) {
			return
		}
		time.Sleep(50 * time.Millisecond) // Out of descriptors or memory, which passes.
	}
}

// connection is a TCP flow with both its ends.
type connection struct {
	*flow
	guest, upstream *net.TCPConn
	route           outbound.Route
	// returned is closed when the copying from upstream to guest has ended, with returnErr.
	returned  chan struct{}
	returnErr error
}

var self = netip.AddrPortFrom(netip.AddrFrom4(guestproto.SandboxNetwork.Gateway), guestproto.PortSelf)

func (l *link) serveConn(guest *net.TCPConn) {
	defer guest.Close()
	to := guest.LocalAddr().(*net.TCPAddr).AddrPort()
	taken := l.take()
	if taken {
		defer l.release()
		if to.Port() == dnsPort {
			l.answerStream(l.ctx, guest)
			return
		} else if to == self && l.service.Self != nil {
			l.mu.Lock()
			sandboxID := l.sandboxID
			l.mu.Unlock()
			l.service.Self(l.ctx, sandboxID, guest)
			return
		}
	}
	c := &connection{flow: l.newFlow(l.ctx, netrecord.TCP, l.names.target(to, false), ""), guest: guest}
	defer c.end()
	if !taken {
		c.deny(tooMany)
	}
	if !c.dial() {
		reset(guest)
		return
	}
	defer c.upstream.Close()
	abort := func() {
		reset(guest)
		reset(c.upstream)
	}
	defer context.AfterFunc(c.ctx, abort)()
	// At once, as in some protocols the server speaks first.
	c.returned = make(chan struct{})
	go c.carryBack()
	if c.carry() != nil {
		abort()
	}
	// Here too, as a cut must not lose the race to a close, and pass for the stream's end.
	if c.awaitReturn(); c.ctx.Err() != nil {
		abort()
	}
}

// carryBack passes on what the server sends, unless its connection is taken over.
func (c *connection) carryBack() {
	defer close(c.returned)
	c.returnErr = pump(c.guest, c.upstream, func(piece []byte) error {
		if !c.holds(c.withoutHTTPRules) {
			c.deny(onlyHTTP)
		}
		return c.countReceived(len(piece))
	})
	if c.returnErr != nil && !errors.Is(c.returnErr, os.ErrDeadlineExceeded) {
		c.cancel()
	}
}

// lookEvery is how often a connection that only the server still has open is checked on.
const lookEvery = 30 * time.Second

// awaitReturn waits for the server's last bytes. A sandbox that has closed its end looks the same as one that still
// reads, until it answers a keep-alive with a reset.
func (c *connection) awaitReturn() {
	for {
		select {
		case <-c.returned:
			return
		case <-time.After(lookEvery):
			_ = c.guest.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true})
			raw, _ := c.guest.SyscallConn()
			_ = raw.Control(func(fd uintptr) {
				if _, err := unix.Getpeername(int(fd)); err != nil {
					c.cancel()
				}
			})
		}
	}
}

// hungUp reports whether the sandbox has closed its side, without reading what it sent before.
func hungUp(conn *net.TCPConn) bool {
	closed := true
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
			closed = err != nil || info.State != unix.BPF_TCP_ESTABLISHED
		})
	}
	return closed
}

func (c *connection) dial() (ok bool) {
	if c.route, ok = c.findRoute(func() bool { return hungUp(c.guest) }); !ok {
		return false
	}
	upstream, err := c.door.service.Network.Dial(c.ctx, c.route)
	if err != nil {
		c.fail(outbound.Explain(err))
		return false
	}
	c.upstream = upstream.(*net.TCPConn)
	return true
}

// takeUpstream stops the copying from upstream, and reports whether that had yet to pass anything on.
func (c *connection) takeUpstream() bool {
	_ = c.upstream.SetReadDeadline(time.Unix(1, 0))
	<-c.returned
	_ = c.upstream.SetReadDeadline(time.Time{})
	if c.received.Load() > 0 {
		c.deny(outOfTurn)
	}
	return errors.Is(c.returnErr, os.ErrDeadlineExceeded) && c.ctx.Err() == nil
}
