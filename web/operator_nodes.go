package web

import (
	"fmt"
	"maps"
	"net/url"
	"slices"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// NodesURL is the operator's list.
const NodesURL = "/operator/nodes"

// NodeURL is one node's page.
func NodeURL(name string) string { return NodesURL + "/" + url.PathEscape(name) }

// Nodes is a page of the list.
type Nodes struct {
	List                     []*hutchv1.Node
	Search, NextURL, LiveURL string
}

var nodeTones = map[string]string{"up": "good", "down": "bad", "lost": "bad", "revoked": "bad", "cordoned": "warn", "draining": "busy", "drained": "warn"}

func labelPairs(labels map[string]string) (pairs []string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return pairs
}

// nodeLoad sets its sandboxes against the lower of its limits.
func nodeLoad(n *hutchv1.Node) string {
	most := n.Status.GetMaxSandboxes()
	if n.Cap > 0 && (most == 0 || n.Cap < most) {
		most = n.Cap
	} else if most == 0 {
		return fmt.Sprint(n.Sandboxes)
	}
	return fmt.Sprintf("%d of %d", n.Sandboxes, most)
}

func committedCPUs(s *hutchv1.NodeStatus) string {
	return fmt.Sprintf("%d vCPU on %d", s.CommittedVcpu, s.Cpus)
}

func committedMemory(s *hutchv1.NodeStatus) string {
	return fmt.Sprintf("%.1f GiB on %.1f", float64(s.CommittedMemoryMib)/1024, float64(s.MemoryMib)/1024)
}

func capValue(n *hutchv1.Node) string {
	if n.Cap == 0 {
		return ""
	}
	return fmt.Sprint(n.Cap)
}
