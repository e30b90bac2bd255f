package controlplane

import (
	"context"
	"errors"
	"math"
	"net"
	"sync/atomic"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/duplex"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// Caller is the outer end of a forwarded connection.
type Caller interface {
	duplex.Conn
	// AwaitClose returns, after Read has returned io.EOF, when the caller reads no more either.
	AwaitClose()
}

var errReset = errors.New("a forwarded connection was reset")

// Forward connects to a TCP port in a sandbox, then calls accept, and carries one connection until it ends.
// The caller is left open, so that it can be told of an error.
func (p *Plane) Forward(ctx context.Context, who Actor, sandboxID string, port int, accept func() (Caller, error)) error {
	var row db.Sandbox
	a := action{name: "port.forward", needs: ProcessExec, sandbox: sandboxID, inputs: details{"port": port}, invalid: checkRange("port", port, 1, math.MaxUint16)}
	a.act = func(ctx context.Context, results details) error {
		if err := p.checkEntry(ctx, who, row); err != nil {
			return err
		}
		done, ok := p.forwards.Take(row.ID, limits.Forwards)
		if !ok {
			return fault.New(fault.LimitExceeded, "sandbox %s already has %d forwarded connections", row.ID, limits.Forwards).
				Remedy("Close those that are no longer needed.")
		}
		defer done()
		// Like a visitor, a program that reconnects by itself must not wake one that is to stay paused.
		if row.StaysPaused {
			ctx = WithoutWaking(ctx)
		}
		err := p.whileAwake(ctx, who, a.name, &row, func(node *fleet.Node) (bool, error) {
			var server net.Conn
			if err := p.withTemplate(ctx, node, row, func() (err error) {
				server, err = node.Dial(ctx, row.ID, uint16(port))
				return err
			}); err != nil {
				return true, err
			}
			defer server.Close()
			caller, err := accept()
			if err != nil {
				return false, err
			}
			m := &meteredCaller{Caller: caller}
			if duplex.Join(ctx, m, server.(duplex.Conn)) != nil {
				err = errReset
			}
			results["bytes_in"], results["bytes_out"] = m.in.Load(), m.out.Load()
			return false, err
		})
		if errors.Is(err, errReset) {
			return fault.New(fault.Canceled, "the connection to port %d was reset", port).Because("One of its ends broke it off.").Remedy("Connect again.")
		} else if e := fault.From(err); e.Code == fault.SandboxPaused && row.StaysPaused {
			return fault.New(e.Code, "%s", e.Message).Because("It has no auto-resume, so a connection doesn't wake it.").Remedy("Resume it.")
		}
		return err
	}
	ctx, stop := p.Stay(ctx, Actor{}) // Perform watches the credential.
	defer stop()
	return p.perform(ctx, who, onSandbox(a, &row, getSandbox(who, sandboxID)))
}

type meteredCaller struct {
	Caller
	in, out atomic.Int64
}

func (m *meteredCaller) Read(p []byte) (int, error) {
	n, err := m.Caller.Read(p)
	m.in.Add(int64(n))
	return n, err
}

func (m *meteredCaller) Write(p []byte) (int, error) {
	n, err := m.Caller.Write(p)
	m.out.Add(int64(n))
	return n, err
}

// Reset is left to the door, which first says why.
func (m *meteredCaller) Reset() {}
