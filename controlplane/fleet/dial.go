package fleet

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/keyed"
	"hutch.dev/hutch/internal/tunnel"
)

// trunks are a replica's to one node, by sandbox, so that one's flood doesn't queue before another's bytes.
type trunks struct {
	open   sync.Map
	making keyed.Flights[string, *tunnel.Trunk]
}

func (t *trunks) close() {
	for _, trunk := range t.open.Range {
		trunk.(*tunnel.Trunk).Close()
	}
}

// Dial connects to a TCP port in a sandbox, at 127.0.0.1 or else ::1. Ctx bounds only that, and every error is a Refusal.
//
// The connection is a *tunnel.Conn, which has CloseWrite. While open it is the sandbox's activity. It outlasts a snapshot,
// and a pause or the sandbox's end resets it.
func (n *Node) Dial(ctx context.Context, sandboxID string, port uint16) (net.Conn, error) {
	for again := true; ; again = false {
		trunk, err := n.trunks.making.Do(ctx, sandboxID, func() (*tunnel.Trunk, error) { return n.trunkTo(ctx, sandboxID) })
		if err != nil {
			return nil, Refusal{err}
		}
		conn, err := trunk.Open(ctx, port)
		if err == nil {
			return conn, nil
		} else if refusal, ok := errors.AsType[*fault.Error](err); ok {
			return nil, Refusal{refusal}
		} else if !again || ctx.Err() != nil {
			return nil, Refusal{n.explain(err)}
		}
		// It has just ended, for being idle or with the node's process.
		n.trunks.open.CompareAndDelete(sandboxID, trunk)
	}
}

func (n *Node) trunkTo(ctx context.Context, sandboxID string) (*tunnel.Trunk, error) {
	if trunk, ok := n.trunks.open.Load(sandboxID); ok {
		return trunk.(*tunnel.Trunk), nil
	}
	var conn net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { conn = got.Conn }})
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+n.address+"/ports/"+sandboxID, nil)
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {tunnel.Protocol}}
	res, err := n.transport.RoundTrip(req)
	if err != nil {
		return nil, n.explain(err)
	} else if res.StatusCode != http.StatusSwitchingProtocols {
		res.Body.Close()
		return nil, fault.New(fault.AgentUnsupported, "node %s can't connect to a sandbox's port", n.Name).
			Because("It runs an older Hutch.").Remedy("Ask the operator to upgrade the node.")
	}
	trunk := tunnel.Dial(tunnel.Wire(conn.(*tls.Conn), res.Body))
	n.trunks.open.Store(sandboxID, trunk)
	go func() {
		<-trunk.Ended()
		n.trunks.open.CompareAndDelete(sandboxID, trunk)
	}()
	return trunk, nil
}
