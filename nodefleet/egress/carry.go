package egress

import (
	"fmt"
	"slices"

	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/policy"
)

var (
	onlyHTTP  = netpolicy.Denied("a host with HTTP rules takes only HTTP", "Use HTTP, or remove the host's HTTP rules, and any policy's rules on its requests or pushes.")
	nowOpened = netpolicy.Denied("the host now has a secret or HTTP rules", "Connect again.")
	badHello  = netpolicy.Denied("its TLS hello can't be read", "Use a TLS client that sends a usual hello.")
	outOfTurn = netpolicy.Denied("its first HTTP line or TLS hello came in pieces, or after the server had spoken", "Send it at once, and in one piece.")
	malformed = netpolicy.Denied("its first line looks like HTTP, and is no request", "Have the protocol start with another line, or use TLS.")
	noTunnels = netpolicy.Denied("a proxy can be used only in the mode open, without deny entries or HTTP rules", "Unset the proxy: a sandbox needs none. A policy's rules on egress count as those do.")
)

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

func unrestricted(b *bundle) netpolicy.Verdict { return unless(!b.unrestricted(), noTunnels) }

func tooLate(b *bundle) netpolicy.Verdict { return unless(!b.unrestricted(), outOfTurn) }

func (c *connection) withoutHTTPRules(b *bundle) netpolicy.Verdict {
	return unless(b.reads(c.target.Name), onlyHTTP)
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
		return unless(b.reads(c.target.Name) || h.mayBeHTTP() && b.lendsTo(c.target), nowOpened)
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
			return unless(!b.unrestricted(), netpolicy.Denied(fmt.Sprintf("its %s %.300q is no name", what, asked), "Connect by name."))
		case b.reads(name):
			return netpolicy.Denied(name+" has HTTP rules, and is reached only by name", "Connect by name.")
		}
		named := netpolicy.Target{Name: name, Port: t.Port}
		if b.restricts {
			if d := b.decide(connecting(named)); d.Tier > policy.Notify || len(d.Rates) > 0 {
				return netpolicy.Denied("a policy holds back connections to "+name+", so it is reached only by name", "Connect by name.")
			}
		}
		return b.policy.JudgeDenials(named)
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
