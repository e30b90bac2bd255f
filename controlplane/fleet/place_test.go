package fleet

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"hutch.dev/hutch/internal/fault"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// The rules are written out again here, as a check of each random placement.
func TestPlacementNeverDowngradesOrCrossesADedication(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	ranks := map[string]int{"kernel": 1, "gvisor": 2, "pvm": 3, "hardware-kvm": 4}
	outcomes := map[fault.Code]int{}
	for range 5000 {
		f := &Fleet{nodes: map[string]*Node{}}
		need := Need{OrgID: pick("a", "b"), MinTier: pick(Tiers...), Template: "base"}
		if zone := pick("", "", "x"); zone != "" {
			need.Labels = map[string]string{"zone": zone}
		}
		held := false
		for i := range random.IntN(5) {
			n := &Node{Name: strconv.Itoa(i), settings: Settings{OrgID: pick("", "", "", "a", "b"), Labels: map[string]string{"zone": pick("x", "y")}}}
			n.status.Store(&nodev1.GetStatusResponse{Tier: pick(append(slices.Clone(Tiers), "", "better")...), Templates: map[string]string{"base": "d"}})
			n.up.Store(random.IntN(4) > 0)
			if !n.Up() && random.IntN(2) == 0 {
				n.status.Store(nil) // It has never answered, and may have any tier.
			}
			f.nodes[n.Name], held = n, held || n.settings.OrgID == need.OrgID
		}
		var fit, usable []*Node
		for _, n := range f.nodes {
			if (held && n.settings.OrgID == need.OrgID || !held && n.settings.OrgID == "") &&
				(n.status.Load() == nil || ranks[n.status.Load().Tier] >= ranks[need.MinTier]) &&
				(need.Labels == nil || n.settings.Labels["zone"] == "x") {
				if fit = append(fit, n); n.Up() {
					usable = append(usable, n)
				}
			}
		}

		place, err := f.Place(need)
		if err == nil {
			outcomes[""]++
		} else {
			outcomes[fault.From(err).Code]++
		}
		if err == nil && !slices.Contains(usable, place.Node) || err != nil && len(usable) > 0 || err != nil && len(fit) > 0 && !fault.Is(err, fault.NodeUnavailable) {
			t.Fatalf("%+v, with %d nodes that fit and %d up: got %+v, %v", need, len(fit), len(usable), place, err)
		}
	}
	if len(outcomes) != 4 {
		t.Errorf("the outcomes were %v", outcomes)
	}
}

func TestMemoryIsWaitedForUntilItsNodesLeaseLapses(t *testing.T) {
	f := &Fleet{nodes: map[string]*Node{}}
	for name, fit := range map[string]string{"same": "a", "other": "b"} {
		n := &Node{Name: name}
		n.status.Store(&nodev1.GetStatusResponse{Tier: "gvisor", Runtime: "gvisor", MemoryFit: fit})
		n.heard.Store(time.Now().UnixNano())
		n.up.Store(true)
		f.nodes[name] = n
	}
	same := f.nodes["same"]
	for _, need := range []Need{{MemoryFit: "a"}, {MemoryOn: "same"}} {
		need.MinTier, need.Prefer = "gvisor", "other"
		outcome := func(up bool, silent time.Duration) string {
			same.up.Store(up)
			f.SetLost(map[string]bool{"same": silent > Lease})
			place, err := f.Place(need)
			if err != nil {
				return string(fault.From(err).Code)
			}
			return place.Node.Name
		}
		got := []string{outcome(true, 0), outcome(false, Lease/2), outcome(false, 2*Lease)}
		if !slices.Equal(got, []string{"same", "node_unavailable", "memory_unavailable"}) {
			t.Errorf("%+v: %v", need, got)
		}
	}
	if _, err := f.Place(Need{MinTier: "gvisor", Saves: true}); !fault.Is(err, fault.CapabilityUnavailable) {
		t.Errorf("on nodes of an older Hutch: %v", err)
	}
}
