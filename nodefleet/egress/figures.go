package egress

import (
	"hutch.dev/hutch/internal/metrics"
	"hutch.dev/hutch/internal/netrecord"
)

var decisions = metrics.Counter("node_egress_decisions_total",
	"Connections, queries and requests that were allowed or denied, and those that then failed or were cut.", "protocol", "verdict")

func countDecision(r *netrecord.Record) { decisions.WithLabelValues(r.Protocol, r.Verdict).Inc() }

// Unready says why sandboxes have no network.
func (s *Service) Unready() (reasons []string) {
	if s.leaseLeft() <= 0 {
		reasons = append(reasons, "lease: no replica has renewed it, so sandboxes have no network")
	}
	if s.spoolFailing.Load() {
		reasons = append(reasons, "spool: connections can't be recorded, so sandboxes have no network")
	}
	return reasons
}

// Measure adds its figures to a scrape.
func (s *Service) Measure(sheet metrics.Sheet) {
	sheet.Gauge("node_lease_seconds", "The node's --lease.", s.Lease.Seconds())
	sheet.Gauge("node_lease_left_seconds", "How long its sandboxes keep their network unless a replica renews that.", max(0, s.leaseLeft().Seconds()))
	sheet.Gauge("node_spool_bytes", "Network records that no replica has taken.", float64(s.Spool.Size()))
	sheet.Gauge("node_spool_max_bytes", "How much of them the node keeps.", spoolSize)
	sheet.Gauge("node_egress_connections", "Its sandboxes' open connections.", float64(s.connections.Load()))
	sheet.Gauge("node_egress_connections_max", "How many they may have in all.", float64(s.mostConnections))
}
