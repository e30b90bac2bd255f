package fleet

import (
	"slices"
	"strings"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/tier"
)

// refusal explains a search that has found no node, by those that came furthest. The caller holds mu.
func (f *Fleet) refusal(s *search) error {
	switch at := s.furthest; {
	case at == ofRoom && s.Roomy:
		return fault.New(fault.NoCapacity, "no node has room").Because("Those that fit are full.")
	case at == ofRoom:
		return fault.New(fault.NoCapacity, "no node has room").
			Because("Those that fit are full, and creates that wait get their next places.").Remedy("Create with wait, or try again later.")
	case at == ofCordon:
		return Cordoned()
	case (at == notOpen || at == ofAnswer) && s.owner != "":
		return fault.New(fault.NodeUnavailable, "no node is available").Because("The org is held to its dedicated nodes, and none that fits answers.")
	case at == notOpen || at == ofAnswer:
		return fault.New(fault.NodeUnavailable, "no node is available").Because("None that fits is registered, or none answers.")
	case at <= ofLabels && f.unheardOf(s, func(*Node) bool { return false }):
		return fault.New(fault.NodeUnavailable, "no node is available").
			Because("None that answers has the tier %s or better and the labels asked for. Another has not answered since this replica started.", s.MinTier)
	case at > ofLabels && at <= ofMemory && f.unheardOf(s, (*Node).Lapsed):
		return fault.New(fault.NodeUnavailable, "no node is available").Because("None that answers fits. Another has not answered since this replica started.")
	}
	var nearest []Placement
	for _, n := range f.nodes {
		if status := n.status.Load(); s.fails(n, status) == s.furthest {
			nearest = append(nearest, Placement{Node: n, Status: status})
		}
	}
	if len(nearest) == 0 { // A status has come in meanwhile.
		return fault.New(fault.NodeUnavailable, "no node is available").Because("The nodes are changing.")
	}
	return s.unmet(nearest)
}

// Cordoned is the refusal of nodes that would do, if they were open.
func Cordoned() error {
	return fault.New(fault.NoCapacity, "no node takes new sandboxes").
		Because("The operator has cordoned those that fit.").Remedy("Create with wait, or try again later.")
}

// unmet is for a need that no waiting meets.
func (s *search) unmet(nearest []Placement) error {
	switch s.furthest {
	case ofTier:
		best := slices.MaxFunc(nearest, func(a, b Placement) int { return tier.Compare(a.Status.Tier, b.Status.Tier) })
		return fault.New(fault.TierUnavailable, "no node has the tier %s or better", s.MinTier).Because("The best that this org can use is %q.", best.Status.Tier)
	case ofLabels:
		return fault.New(fault.LabelsUnavailable, "no node of the tier %s or better has the labels %s", s.MinTier, FormatLabels(s.Labels))
	case ofSaves:
		return fault.New(fault.CapabilityUnavailable, "no node that fits has snapshots and volumes").Because("They run an older Hutch.").Remedy("Have the operator upgrade them.")
	case ofOnly:
		return fault.New(fault.TierUnavailable, "the sandbox's node is no longer one that its org may start sandboxes on").
			Because("A floor has been raised, or the org has been given dedicated nodes.").Remedy("Take a snapshot, and create sandboxes from that.")
	case ofRuntime:
		return fault.New(fault.CapabilityUnavailable, "no node that fits has the %s runtime", s.Runtime).
			Because("A snapshot keeps its runtime, and so does a volume that a virtual machine has written.").Remedy("Have the operator add such a node.")
	case ofDigest:
		return fault.New(fault.TemplateNotFound, "no node that fits has the built-in template %s", s.Digest).
			Because("A snapshot needs the very build that its sandbox had.").Remedy("The operator can import it on a node.")
	case ofMemory:
		return fault.New(fault.MemoryUnavailable, "no node can restore the memory").Because("None that answers has the same version of the runtime, and the same CPU.")
	case ofCapability:
		return fault.New(fault.CapabilityUnavailable, "the template needs the capability %s, which the %s runtime doesn't have", s.Capability, nearest[0].Status.Runtime).
			Because("Only a sandbox that is a virtual machine can run dockerd.").Remedy("Use another template, or have the operator add a node of the firecracker runtime.")
	case ofTemplate:
		return fault.New(fault.TemplateNotFound, "there is no template %q", s.Template).
			Because("The nodes have only: %s.", strings.Join(Templates(nearest), ", ")).
			Remedy("The operator can run `sudo hutch admin build-base %s` on a node, or import it there.", s.Template)
	default:
		var cpus, memory int32
		for _, p := range nearest {
			cpus, memory = max(cpus, p.Status.Cpus), max(memory, p.Status.MemoryMib)
		}
		return fault.New(fault.LimitExceeded, "no node can give vcpu %d and memory_mib %d", s.VCPU, s.MemoryMiB).
			Because("The largest have %d CPUs and %d MiB.", cpus, memory).Remedy("Ask for a smaller sandbox.")
	}
}

// unheardOf reports whether a node whose tier is not known yet could meet the need.
func (f *Fleet) unheardOf(s *search, givenUp func(*Node) bool) bool {
	for _, n := range f.nodes {
		if n.status.Load() == nil && s.opens(n) && !n.settings.Cordoned && !n.settings.Revoked && !givenUp(n) && s.labelled(n) {
			return true
		}
	}
	return false
}
