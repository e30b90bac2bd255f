package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/outbound"
)

var (
	onlyHTTP  = netpolicy.Denied("a host with HTTP rules takes only HTTP", "Use HTTP, or remove the host's HTTP rules.")
	nowOpened = netpolicy.Denied("the host now has a secret or HTTP rules", "Connect again.")
	badHello  = netpolicy.Denied("its TLS hello can't be read", "Use a TLS client that sends a usual hello.")
	outOfTurn = netpolicy.Denied("its first HTTP line or TLS hello came in pieces, or after the server had spoken", "Send it at once, and in one piece.")
	malformed = netpolicy.Denied("its first line looks like HTTP, and is no request", "Have the protocol start with another line, or use TLS.")
	noTunnels = netpolicy.Denied("a proxy can be used only in the mode open, without deny entries or HTTP rules", "Unset the proxy: a sandbox needs none.")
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
	// returned has how the copying from upstream to guest ended.
	returned chan error
}

func (l *link) serveConn(guest *net.TCPConn) {
	defer guest.Close()
	to := guest.LocalAddr().(*net.TCPAddr).AddrPort()
	taken := l.take()
	if taken {
		defer l.release()
		if to.Port() == dnsPort {
			l.answerStream(l.ctx, guest)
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
	c.returned = make(chan error, 1)
	go func() {
		defer close(c.returned)
		err := pump(guest, c.upstream, func(piece []byte) error { return c.countReceived(len(piece)) })
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			c.cancel()
		}
		c.returned <- err
	}()
	if c.carry() != nil {
		abort()
	}
	// Here too, as a cut must not lose the race to a close, and pass for the stream's end.
	if c.awaitReturn(); c.ctx.Err() != nil {
		abort()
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

func (c *connection) dial() (ok bool) {
	if c.route, ok = c.findRoute(); !ok {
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

// carry takes what the sandbox sends. Nothing goes upstream until it is known for what it is.
func (c *connection) carry() error {
	start, kind, err := sniff(c.guest)
	switch {
	case err != nil:
		return err
	case kind == speaksTLS:
		return c.carryTLS(start)
	case kind == speaksToProxy && c.holds(unrestricted):
		return c.relay(start, kind, unrestricted)
	case kind == speaksHTTP || kind == speaksToProxy:
		return c.serveHTTP(start, false)
	}
	return c.relay(start, kind, c.withoutHTTPRules)
}

// holds reports whether a condition is true now.
func (c *connection) holds(condition condition) bool {
	return condition.under(c.door.await(c.ctx, 0)).Allowed
}

func unless(refused bool, verdict netpolicy.Verdict) netpolicy.Verdict {
	if refused {
		return verdict
	}
	return allowed
}

func unrestricted(b *bundle) netpolicy.Verdict { return unless(!b.policy.Unrestricted(), noTunnels) }

func tooLate(b *bundle) netpolicy.Verdict { return unless(!b.policy.Unrestricted(), outOfTurn) }

func (c *connection) withoutHTTPRules(b *bundle) netpolicy.Verdict {
	return unless(b.policy.HasHTTPRules(c.target.Name), onlyHTTP)
}

func (c *connection) carryTLS(start []byte) error {
	h, start := readHello(start, c.guest)
	if h == nil {
		c.deny(badHello)
		return errRefused
	}
	if !c.require(boundTo(c.target, "TLS server name", h.name)) {
		return errRefused
	}
	closed := func(b *bundle) netpolicy.Verdict {
		return unless(b.policy.HasHTTPRules(c.target.Name) || h.mayBeHTTP() && b.lendsTo(c.target), nowOpened)
	}
	if c.holds(closed) {
		return c.relay(start, speaksTLS, closed)
	}
	return c.serveHTTP(start, true)
}

// boundTo holds the name that a client asks a server for to the connection's. A connection to an address has none,
// and may ask for any that it couldn't gain by.
func boundTo(t netpolicy.Target, what, asked string) condition {
	name, notName := netpolicy.Name(asked)
	return func(b *bundle) netpolicy.Verdict {
		switch {
		case t.Name != "" && name != t.Name:
			return netpolicy.Denied(fmt.Sprintf("its %s %.300q is not the name that it connected to", what, asked), "Connect to the name that is asked for.")
		case t.Name != "" || asked == "" || asked == t.Addr.String():
			return allowed
		case notName != nil:
			return unless(!b.policy.Unrestricted(), netpolicy.Denied(fmt.Sprintf("its %s %.300q is no name", what, asked), "Connect by name."))
		case b.policy.HasHTTPRules(name):
			return netpolicy.Denied(name+" has HTTP rules, and is reached only by name", "Connect by name.")
		}
		return b.policy.JudgeDenials(netpolicy.Target{Name: name, Port: t.Port})
	}
}

// relay passes bytes on unread, for as long as a condition holds.
func (c *connection) relay(start []byte, kind speech, while condition) error {
	if !c.require(while) {
		return errRefused
	}
	for piece := range slices.Chunk(start, bufferSize) {
		if err := c.countSent(len(piece)); err != nil {
			return err
		} else if _, err := c.upstream.Write(piece); err != nil {
			return err
		}
	}
	return pump(c.upstream, c.guest, func(piece []byte) error {
		// What began slowly must not turn out to be something that would have been read.
		if kind == undecided {
			// Each look is at all of it, so a sandbox that sends a byte at a time pays with its rate.
			_ = c.door.newConnections.Wait(c.ctx)
			start = append(start, piece...)
			if kind = recognise(start); kind != undecided && kind != speaksOther && !c.require(tooLate) {
				return errRefused
			}
		}
		return c.countSent(len(piece))
	})
}

// takeUpstream stops the copying from upstream, and reports whether that had yet to pass anything on.
func (c *connection) takeUpstream() bool {
	_ = c.upstream.SetReadDeadline(time.Unix(1, 0))
	err := <-c.returned
	_ = c.upstream.SetReadDeadline(time.Time{})
	if c.received.Load() > 0 {
		c.deny(outOfTurn)
	}
	return errors.Is(err, os.ErrDeadlineExceeded) && c.ctx.Err() == nil
}
