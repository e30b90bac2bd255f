package fleet

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/tier"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// word is a name that a node gives, which may end up in a row, a metric's label or another org's error.
var word = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

const (
	mostWords = 64
	longestID = 200
)

func unfit(id string) bool { return len(id) > longestID || strings.ContainsFunc(id, unicode.IsControl) }

func dropUnfit[V any](byID map[string]V) {
	maps.DeleteFunc(byID, func(id string, _ V) bool { return unfit(id) })
}

// believe cuts a status down to what the node may say.
func (n *Node) believe(s *nodev1.GetStatusResponse) {
	declared := s.Tier
	if n.declared.Store(&declared); tier.Check(declared) != nil || !word.MatchString(s.Runtime) {
		s.Tier = "" // It meets no floor.
	} else if n.trust.MaxTier != "" && tier.Compare(declared, n.trust.MaxTier) > 0 {
		s.Tier = n.trust.MaxTier
	}
	if !word.MatchString(s.Runtime) {
		s.Runtime = "unknown"
	}
	s.Cpus, s.MemoryMib, s.MaxSandboxes = max(0, s.Cpus), max(0, s.MemoryMib), min(max(0, s.MaxSandboxes), limits.NodeSandboxes)
	if s.CommittedVcpu, s.CommittedMemoryMib = max(0, s.CommittedVcpu), max(0, s.CommittedMemoryMib); unfit(s.Version) {
		s.Version = "unknown"
	}
	s.Capabilities = slices.DeleteFunc(s.Capabilities[:min(len(s.Capabilities), mostWords)], func(c string) bool { return !word.MatchString(c) })
	maps.DeleteFunc(s.Templates, func(name, digest string) bool {
		return len(s.Templates) > mostWords || !word.MatchString(name) || unfit(digest)
	})
	s.Scopes, s.TemplateDigests = slices.DeleteFunc(s.Scopes, unfit), slices.DeleteFunc(s.TemplateDigests, unfit)
	dropUnfit(s.Sandboxes)
	dropUnfit(s.Snapshots)
	dropUnfit(s.Pooled)
	for scope, boxes := range s.Pooled {
		s.Pooled[scope] = min(max(0, boxes), s.MaxSandboxes)
	}
}

// asDeclared returns a request that names the tier as the node does, which checks it.
func (n *Node) asDeclared(req *nodev1.CreateSandboxRequest) *nodev1.CreateSandboxRequest {
	if declared := n.declared.Load(); declared != nil && req.Tier != "" && req.Tier == n.trust.MaxTier && tier.Compare(*declared, req.Tier) > 0 {
		req = proto.CloneOf(req)
		req.Tier = *declared
	}
	return req
}

// SetHosts notes whether the node has had a sandbox of a scope's org.
func (n *Node) SetHosts(scope string, has bool) { n.hosts.Store(scope, has) }

// Hosts reports whether it is known to have.
func (n *Node) Hosts(scope string) bool {
	has, _ := n.hosts.Load(scope)
	return has == true
}

func (n *Node) disowned(scope string) bool {
	has, _ := n.hosts.Load(scope)
	return has == false
}
