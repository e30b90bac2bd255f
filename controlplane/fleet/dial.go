package fleet

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/tunnel"
)

// Dial connects to a TCP port in a sandbox, at 127.0.0.1 or else ::1. Ctx bounds only that, and every error is a Refusal.
//
// The connection is a *tunnel.Conn, which has CloseWrite. While open it is the sandbox's activity. It outlasts a snapshot,
// and a pause or the sandbox's end resets it.
func (n *Node) Dial(ctx context.Context, sandboxID string, port uint16) (net.Conn, error) {
	var conn net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { conn = got.Conn }})
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("https://%s/ports/%s/%d", n.address, sandboxID, port), nil)
	if err != nil {
		return nil, Refusal{err}
	}
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {tunnel.Protocol}}
	res, err := n.transport.RoundTrip(req)
	if err != nil {
		return nil, Refusal{n.explain(err)}
	} else if res.StatusCode == http.StatusSwitchingProtocols {
		return tunnel.New(conn.(*tls.Conn), res.Body), nil
	}
	defer res.Body.Close()
	if res.StatusCode == http.StatusNotFound {
		return nil, Refusal{fault.New(fault.AgentUnsupported, "node %s can't connect to a sandbox's port", n.Name).
			Because("It runs an older Hutch.").Remedy("Ask the operator to upgrade the node.")}
	}
	refusal := new(fault.Error)
	if err := json.NewDecoder(io.LimitReader(res.Body, limits.MiB)).Decode(refusal); err != nil {
		return nil, Refusal{n.explain(err)}
	}
	return nil, Refusal{refusal}
}
