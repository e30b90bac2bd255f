package node

import (
	"context"
	"net/http"

	"hutch.dev/hutch/internal/httpserve"
	"hutch.dev/hutch/internal/metrics"
	"hutch.dev/hutch/internal/reqctx"
	"hutch.dev/hutch/proto/hutch/node/v1/nodev1connect"
)

// Observed is Handler, with each call counted, traced and logged by watch. At a shutdown it doesn't wait for streams, nor for the calls that
// replicas make for no request, which are polls and repairs: all of those are repeated.
func (n *Node) Observed(watch func(calls http.Handler, rpc string) http.Handler) http.Handler {
	calls := watch(n.Handler(), "/"+nodev1connect.NodeServiceName+"/")
	streams := httpserve.Stream(calls)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" && (r.Header.Get(reqctx.IDHeader) == "" || r.Header.Get(httpserve.StreamHeader) != "") {
			streams.ServeHTTP(w, r)
		} else {
			calls.ServeHTTP(w, r)
		}
	})
}

// Unready says why sandboxes here don't work as they should.
func (n *Node) Unready(context.Context) []string { return nil }

// Measure adds the node's figures to a scrape.
func (n *Node) Measure(s metrics.Sheet) {}
