package node

import (
	"context"
	"net/http"

	"hutch.dev/hutch/internal/httpserve"
	"hutch.dev/hutch/internal/limits"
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
func (n *Node) Unready(context.Context) []string {
	reasons := n.egress.Unready()
	if n.usage.Full() {
		reasons = append(reasons, "usage: no replica has taken it for so long that no more sandboxes start")
	}
	return reasons
}

// Measure adds the node's figures to a scrape.
func (n *Node) Measure(s metrics.Sheet) {
	n.egress.Measure(s)
	s.Gauge("node_sandboxes", "Sandboxes on the node.", float64(len(n.all())))
	s.Gauge("node_sandboxes_max", "Its --max-sandboxes.", float64(n.MaxSandboxes))
	s.Gauge("node_pooled_boxes", "Boxes that are ready for a create.", float64(n.pools.countReady()))
	s.Gauge("node_tunnels", "Open connections to its sandboxes' ports.", float64(n.tunnels.Load()))
	s.Gauge("node_disk_size_bytes", "The size of its disk pool.", float64(n.disks.Capacity()))
	s.Gauge("node_disk_free_bytes", "What is free in that, or on the filesystem beneath if that is less.", float64(n.disks.Room()))
	s.Gauge("node_usage_windows", "Stretches of usage that no replica has stored.", float64(n.usage.Unreported()))
	s.Gauge("node_usage_windows_max", "At how many of those it starts no more sandboxes.", limits.UsageWindows)
}

func (p *pools) countReady() (boxes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pool := range p.byKind {
		boxes += len(pool.ready)
	}
	return boxes
}
