package node

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"sync"
	"syscall"
	"time"

	"hutch.dev/hutch/internal/duplex"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/tunnel"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/guest/loopback"
)

// mostTunnels leaves them a third of the node's descriptors, at up to two each.
var mostTunnels = sync.OnceValue(func() int64 {
	var files syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)
	return int64(min(files.Cur, 1<<20) / 6)
})

// takeTunnel reserves one. The last quarter of the node's are for sandboxes that have few.
func (s *sandbox) takeTunnel() (release func(), err error) {
	own, all := s.tunnels.Add(1), s.node.tunnels.Add(1)
	release = func() { s.tunnels.Add(-1); s.node.tunnels.Add(-1) }
	switch {
	case own > limits.Tunnels:
		err = tooManyTunnels()
	case all > mostTunnels(), own > 16 && all > mostTunnels()/4*3:
		err = fault.New(fault.LimitExceeded, "the node has too many connections to its sandboxes' ports").
			Remedy("Close those that are no longer needed, or have the operator raise the node's limit of open files.")
	default:
		return release, nil
	}
	release()
	return nil, err
}

func tooManyTunnels() error {
	return fault.New(fault.LimitExceeded, "the sandbox already has %d connections to its ports", limits.Tunnels).
		Remedy("Close those that are no longer needed.")
}

// serveTrunk upgrades a request's connection to one that carries a replica's connections to a sandbox's ports.
func (n *Node) serveTrunk(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("sandbox")
	if r.TLS == nil || r.Header.Get("Upgrade") != tunnel.Protocol {
		n.refuse(w, r, fault.New(fault.InvalidArgument, "this takes an upgrade to %s", tunnel.Protocol), id)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	// The handler returns, so that a trunk doesn't hold up the server's shutdown.
	n.background.Go(func() {
		_ = conn.SetDeadline(time.Time{})
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+tunnel.Protocol+"\r\n\r\n")
		tunnel.Serve(n.running, tunnel.Wire(conn.(*tls.Conn), conn), func(ctx context.Context, caller *tunnel.Conn, port uint16) {
			if err := n.carry(ctx, caller, id, port); err != nil {
				caller.Refuse(n.public(r.Context(), err, id))
			}
		})
	})
}

// carry returns an error only if no connection was made.
func (n *Node) carry(ctx context.Context, caller *tunnel.Conn, id string, port uint16) error {
	s := n.find(id)
	if s == nil {
		return notHere(id)
	}
	release, err := s.takeTunnel()
	if err != nil {
		return err
	}
	defer release()
	c, server, err := s.dialPort(ctx, port)
	if err != nil {
		return err
	}
	defer s.calls.end(c)
	defer server.Close()
	// A server that reads nothing would not notice its caller go.
	defer context.AfterFunc(ctx, func() { c.Close() })()
	caller.Accept()
	_ = duplex.JoinCounting(c.ctx, caller, server, &s.tally.served)
	return nil
}

// dialPort returns a connection to a port, and the call that stands for it. The caller must close and end them.
func (s *sandbox) dialPort(ctx context.Context, port uint16) (c *call, server duplex.Conn, err error) {
	var direct box.Reachable
	c, err = s.open(ctx, func(b box.Box) (*call, error) {
		if direct, _ = b.(box.Reachable); direct != nil {
			return s.calls.add(&call{tunnel: true}), nil
		}
		return s.calls.connect(ctx, b, &call{tunnel: true})
	})
	if err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { c.Close() })
	defer stop()
	if direct != nil {
		server, err = loopback.Dial(c.ctx, port, func(family int) (int, error) {
			if family == syscall.AF_INET && s.door.Load().Holds(port) {
				return 0, syscall.EAFNOSUPPORT
			}
			return direct.Socket(family)
		})
	} else {
		server, err = c.askForPort(port)
	}
	if err == nil {
		return c, server, nil
	}
	// In the node's words, as a page may show them.
	switch {
	case c.ctx.Err() != nil && s.shown.Load().Held != "":
		err = paused(s.shown.Load().SandboxID)
	case c.ctx.Err() != nil:
		err = fault.New(fault.SandboxUnreachable, "the sandbox stopped answering")
	case fault.Is(err, fault.PortClosed):
		err = loopback.Closed(port)
	case fault.Is(err, fault.LimitExceeded):
		err = tooManyTunnels()
	case fault.Is(err, fault.AgentUnsupported):
		err = fault.New(fault.AgentUnsupported, "the sandbox's agent can't connect to a port")
	default:
		err = guestproto.Broken(err)
	}
	s.calls.end(c)
	return nil, nil, err
}

func (c *call) askForPort(port uint16) (duplex.Conn, error) {
	// Not a deadline, which a snapshot would lift.
	defer time.AfterFunc(silence, func() { c.Close() }).Stop()
	if _, err := io.Copy(c, guestproto.Encode(&guestproto.Request{Op: guestproto.OpConnect, Port: port}, nil)); err != nil {
		return nil, err
	}
	connected := errors.New("connected")
	err := guestproto.Receive(c, guestproto.Handlers{Reply: func(*guestproto.Reply) error { return connected }})
	if errors.Is(err, connected) {
		return guestproto.NewStream(c.Line), nil
	} else if err == nil {
		err = errors.New("the call ended without a connection")
	}
	return nil, err
}
