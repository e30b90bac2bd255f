// Package nodestate words how a node stands, alike for the CLI and the console.
package nodestate

import hutchv1 "hutch.dev/hutch/proto/hutch/v1"

// Of returns whether it answers, and then what the operator has had done to it, if anything.
func Of(n *hutchv1.Node) (states []string) {
	switch {
	case n.RevokedAt != nil:
		states = append(states, "revoked")
	case n.Status != nil:
		states = append(states, "up")
	case n.LostAt != nil && n.HeardAt != nil:
		states = append(states, "lost")
	default:
		states = append(states, "down")
	}
	switch {
	case n.Drain.GetDone():
		states = append(states, "drained")
	case n.Drain != nil:
		states = append(states, "draining")
	case n.CordonedAt != nil:
		states = append(states, "cordoned")
	}
	return states
}

// Shortages returns what it is short of.
func Shortages(s *hutchv1.NodeStatus) (of []string) {
	if s.GetShortOfMemory() {
		of = append(of, "memory")
	}
	if s.GetShortOfDisk() {
		of = append(of, "disk")
	}
	return of
}
