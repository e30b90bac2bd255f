package fleet

import (
	"slices"
	"sync/atomic"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/warmth"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// A node's cost is under 1 for how much of it is used. Each of these outweighs that, and all before it.
const (
	strained = 1 << iota
	refusing
	filled
	closed
)

// What a node has at hand counts as so much less use, for as long as it is not overcommitted.
const (
	allLayersWorth = 0.25
	baseLayerWorth = 0.1
	pooledBoxWorth = 0.05
	// startWeight is the opposite for each start that is under way, for each of its CPUs: they slow each other down.
	startWeight = 0.25
)

// recent is what this replica has seen of a node since its last status.
type recent struct {
	starting        atomic.Int32
	vcpu, memoryMiB atomic.Int64
	refused         atomic.Bool
	// asked means that the replica has ever tried to get one.
	asked atomic.Bool
	// warm is a Bloom filter of its keys, which spares a look at the status of most nodes that lack one.
	warm [64]atomic.Uint64
}

func filterBits(key uint64) (word int, bits uint64) {
	key *= 0x9e3779b97f4a7c15
	return int(key >> 58), 1<<(key>>52&63) | 1<<(key>>46&63)
}

func (r *recent) mayHave(key uint64) bool {
	word, bits := filterBits(key)
	return r.warm[word].Load()&bits == bits
}

func (r *recent) reset(status *nodev1.GetStatusResponse) {
	var filter [len(r.warm)]uint64
	for _, key := range status.GetWarm() {
		word, bits := filterBits(key)
		filter[word] |= bits
	}
	for word, bits := range filter {
		r.warm[word].Store(bits)
	}
	r.vcpu.Store(0)
	r.memoryMiB.Store(0)
	r.refused.Store(false)
	r.asked.Store(true)
}

// Asked reports whether this process has ever asked the node for its status.
func (n *Node) Asked() bool { return n.recent.asked.Load() }

// noteStart counts a start against the node at once, and takes it back if it comes to nothing.
func (n *Node) noteStart(req *nodev1.CreateSandboxRequest) (ended func(*nodev1.CreateSandboxResponse, error)) {
	add := func(count int32) {
		n.load.Add(count)
		n.recent.vcpu.Add(int64(count * req.Vcpu))
		n.recent.memoryMiB.Add(int64(count * req.MemoryMib))
	}
	add(1)
	n.recent.starting.Add(1)
	return func(res *nodev1.CreateSandboxResponse, err error) {
		if n.recent.starting.Add(-1); err != nil || req.OnlyFromPool && !res.FromPool {
			add(-1)
		}
		if fault.Is(err, fault.NoCapacity) || fault.Is(err, fault.NodeUnavailable) {
			n.Refused()
		}
	}
}

// Refused has other nodes preferred until this one's next status.
func (n *Node) Refused() { n.recent.refused.Store(true) }

// most is how many sandboxes the node may have. The caller holds the fleet's mutex.
func (n *Node) most(status *nodev1.GetStatusResponse) int32 {
	if n.settings.Cap > 0 {
		return min(n.settings.Cap, status.GetMaxSandboxes())
	}
	return status.GetMaxSandboxes()
}

func (n *Node) full(status *nodev1.GetStatusResponse, need *Need) bool {
	c := status.Cores
	return n.load.Load() >= n.most(status) || c != nil && (c.Free+c.Held[need.OrgID])*c.Threads < need.VCPU
}

// weigh returns the cost of a node that fits.
func (s *search) weigh(n *Node, status *nodev1.GetStatusResponse, full bool) (cost float64) {
	cpus := float64(max(status.Cpus, 1))
	used := max(
		float64(n.load.Load()+1)/float64(max(n.most(status), 1)),
		float64(status.CommittedVcpu+n.recent.vcpu.Load()+int64(s.VCPU))/(cpus*limits.CPUOvercommit),
		float64(status.CommittedMemoryMib+n.recent.memoryMiB.Load()+int64(s.MemoryMiB))/(float64(max(status.MemoryMib, 1))*limits.MemoryOvercommit),
		0,
	)
	for _, c := range [...]struct {
		holds bool
		cost  float64
	}{{status.ShortOfMemory || status.ShortOfRoom, strained}, {n.recent.refused.Load(), refusing}, {full, filled}, {n.settings.Cordoned && s.Passing, closed}} {
		if c.holds {
			cost += c.cost
		}
	}
	easy := cost == 0 && used <= 1
	used += startWeight * float64(n.recent.starting.Load()) / cpus
	if easy {
		s.easy++
		used -= s.worth(status)
	}
	// From 0 to 1 in the same order, however overcommitted it is.
	return cost + (1+used)/(2+used)
}

func (s *search) worth(status *nodev1.GetStatusResponse) (worth float64) {
	digest := s.ImageDigest
	switch {
	case s.top == 0:
		digest = status.Templates[s.Template]
	case has(status, s.top):
		s.easyAndWarm++
		worth = allLayersWorth
	case has(status, s.bottom):
		worth = baseLayerWorth
	}
	if !s.Saves && has(status, warmth.Pool(s.Image.GetScope(), digest, s.VCPU, s.MemoryMiB, s.DiskMiB)) {
		worth += pooledBoxWorth
	}
	return worth
}

func layerKeys(image *nodev1.Template) (top, bottom uint64) {
	layers := image.GetLayers()
	if len(layers) == 0 {
		return 0, 0
	}
	return warmth.Layer(image.Scope, layers[len(layers)-1].Digest), warmth.Layer(image.Scope, layers[0].Digest)
}

func has(status *nodev1.GetStatusResponse, key uint64) bool {
	_, found := slices.BinarySearch(status.GetWarm(), key)
	return found
}
