package fleet

import (
	"maps"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/tier"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// Need is what a sandbox asks of its node.
type Need struct {
	OrgID   string
	MinTier string
	// Template is a built-in one, and Capability one that the template needs. Either may be empty.
	Template, Capability string
	Labels               map[string]string
	VCPU, MemoryMiB      int32
	// Prefer names the node to take if it fits and has room.
	Prefer string
	// Steady takes the first by name, cordoned or not. It is for asking a node, and not for starting anything.
	Steady bool
	// These are for a snapshot or a volume, and may be empty. Digest is its built-in template's. Only and Not name a node.
	Runtime, Digest, Only, Not string
	// Saves leaves out the nodes of an older Hutch, which would start the sandbox without its snapshot or its volumes.
	Saves bool
	// MemoryFit, or MemoryOn for a sandbox that is frozen there, says which nodes can restore its memory.
	MemoryFit, MemoryOn string
	// Passing is one that only has its work to save, and takes a cordoned node if there is no other.
	Passing bool
	// Roomy leaves out the nodes that seem full. Otherwise that is for the node to say, as its count here may be stale.
	Roomy bool
	// Skips, if set, is asked about nodes that fit, by name, and says whether that has no place for it.
	// It is asked about all, unless enough have plenty of room.
	Skips func(string) bool
	// Whichever has that hold even if there is a node to prefer.
	Whichever bool

	// These only make a node the better choice: DiskMiB for its pools, and a tenant's template for those and its cache.
	DiskMiB     int32
	Image       *nodev1.Template
	ImageDigest string
}

// Placement is a node, as it was when it was chosen.
type Placement struct {
	Node *Node
	// Status is its last answer, however old.
	Status *nodev1.GetStatusResponse
	Labels map[string]string
	// Full means that it will probably refuse.
	Full bool
}

// ownerFor returns the dedication of the nodes that an org may use. One that has a node of its own gets no other,
// even while that is down. The caller holds mu.
func (f *Fleet) ownerFor(orgID string) string {
	if orgID != "" {
		for _, n := range f.nodes {
			if n.settings.OrgID == orgID {
				return orgID
			}
		}
	}
	return ""
}

// Open returns the nodes that an org may use and that have ever answered, and whether they are dedicated to it.
func (f *Fleet) Open(orgID string) (nodes []Placement, dedicated bool) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	owner := f.ownerFor(orgID)
	nodes = make([]Placement, 0, len(f.nodes))
	for _, n := range f.nodes {
		if status := n.status.Load(); status != nil && n.settings.OrgID == owner {
			nodes = append(nodes, Placement{Node: n, Status: status, Labels: n.settings.Labels})
		}
	}
	return nodes, owner != ""
}

// HasTemplate reports whether a node that an org may use has a built-in one.
func (f *Fleet) HasTemplate(orgID, name string) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	owner := f.ownerFor(orgID)
	for _, n := range f.nodes {
		if n.settings.OrgID == owner && n.status.Load().GetTemplates()[name] != "" {
			return true
		}
	}
	return false
}

// Templates returns the names of those that any of nodes has.
func Templates(nodes []Placement) (names []string) {
	for _, p := range nodes {
		for name := range p.Status.Templates {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}

// sample is how many nodes with plenty of room are compared. A map's order differs each time, so in a larger fleet
// replicas that all have the same stale view still choose different nodes.
const sample = 8

// Place returns the best of the nodes that meet need, or the first need that none meets.
func (f *Fleet) Place(need Need) (Placement, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	s := newSearch(&need, f.ownerFor(need.OrgID))
	first := need.Prefer
	if need.Only != "" {
		first = need.Only
	}
	if n := f.nodes[first]; n != nil && !need.Steady {
		if s.consider(n); s.best.Node != nil && (need.Only != "" || s.cost < strained && !need.Whichever) {
			return s.best, nil
		}
	}
	for _, n := range f.nodes {
		switch {
		case first != "" && n.Name == first && !need.Steady:
		case s.easy < sample:
			s.consider(n)
		case s.top == 0 || s.easyAndWarm >= sample:
			return s.best, nil
		case n.recent.mayHave(s.top) && has(n.status.Load(), s.top): // Few may have the template, and they are worth finding.
			s.consider(n)
		}
	}
	if s.best.Node == nil {
		return Placement{}, f.refusal(&s)
	}
	return s.best, nil
}

// A hurdle is a need that a node may fail to meet. Those that only take waiting come last, so that such a request is told so.
type hurdle int

const (
	notOpen hurdle = iota
	ofTier
	ofLabels
	ofSaves
	ofOnly
	ofRuntime
	ofDigest
	ofMemory
	ofCapability
	ofTemplate
	ofSize
	ofAnswer
	ofCordon
	ofRoom
	cleared
)

// search is one call of Place. The fleet's mutex is held throughout.
type search struct {
	*Need
	owner string
	// labels are the need's, as pairs, and tiers those that meet its floor.
	labels [][2]string
	tiers  []string
	// top and bottom are the keys of the image's layers, if there is one.
	top, bottom uint64

	// furthest is the last hurdle that any node has come to.
	furthest hurdle
	best     Placement
	cost     float64
	// easy counts the nodes that fit and have plenty of room.
	easy, easyAndWarm int
}

func newSearch(need *Need, owner string) search {
	s := search{Need: need, owner: owner}
	if floor := slices.Index(tier.All, need.MinTier); floor >= 0 {
		s.tiers = tier.All[floor:]
	}
	for key, value := range need.Labels {
		s.labels = append(s.labels, [2]string{key, value})
	}
	s.top, s.bottom = layerKeys(need.Image)
	return s
}

// fails returns the first hurdle that a node doesn't clear, but for that of room.
func (s *search) fails(n *Node, status *nodev1.GetStatusResponse) hurdle {
	switch {
	case status == nil || !s.opens(n):
		return notOpen
	case !slices.Contains(s.tiers, status.Tier):
		return ofTier
	case !s.labelled(n):
		return ofLabels
	case s.Saves && len(status.TemplateDigests) == 0:
		return ofSaves
	case s.Only != "" && n.Name != s.Only:
		return ofOnly
	case s.Runtime != "" && status.Runtime != s.Runtime:
		return ofRuntime
	case s.Digest != "" && !slices.Contains(status.TemplateDigests, s.Digest):
		return ofDigest
	case (s.MemoryFit != "" || s.MemoryOn != "") && (n.Name != s.MemoryOn && (s.MemoryFit == "" || status.MemoryFit != s.MemoryFit) || n.Lapsed()):
		return ofMemory
	case s.Capability != "" && !slices.Contains(status.Capabilities, s.Capability):
		return ofCapability
	case s.Template != "" && status.Templates[s.Template] == "":
		return ofTemplate
	case status.Cpus < s.VCPU || status.MemoryMib < s.MemoryMiB:
		return ofSize
	case !n.Up():
		return ofAnswer
	case n.settings.Cordoned && !s.Steady && !s.Passing && n.Name != s.MemoryOn:
		return ofCordon
	}
	return cleared
}

func (s *search) opens(n *Node) bool {
	return n.settings.OrgID == s.owner && (s.Not == "" || n.Name != s.Not)
}

func (s *search) labelled(n *Node) bool {
	for _, label := range s.labels {
		if have, ok := n.settings.Labels[label[0]]; !ok || have != label[1] {
			return false
		}
	}
	return true
}

func (s *search) consider(n *Node) {
	status := n.status.Load()
	if at := s.fails(n, status); at != cleared {
		s.furthest = max(s.furthest, at)
		return
	}
	s.furthest = ofRoom
	// One that is frozen on the node has its place there.
	hasPlace := n.Name == s.MemoryOn
	full := !hasPlace && n.full(status, s.Need)
	if full && s.Roomy || !hasPlace && s.Skips != nil && s.Skips(n.Name) {
		return
	}
	var cost float64
	if !s.Steady {
		cost = s.weigh(n, status, full)
	}
	if s.best.Node == nil || cost < s.cost || s.Steady && n.Name < s.best.Node.Name {
		s.best, s.cost = Placement{n, status, n.settings.Labels, full}, cost
	}
}

// FormatLabels returns labels as sorted KEY=value pairs.
func FormatLabels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, " ")
}
