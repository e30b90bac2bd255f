package policy

import "slices"

// Tier is how far an action is held back. A higher one is more restrictive.
type Tier int

// The tiers.
const (
	Autonomous Tier = iota
	Notify
	ApprovalRequired
	Blocked
)

// Tiers are their names, in order.
var Tiers = []string{"autonomous", "notify", "approval_required", "blocked"}

func (t Tier) String() string { return Tiers[t] }

// ParseTier undoes String.
func ParseTier(name string) (Tier, bool) {
	i := slices.Index(Tiers, name)
	return Tier(i), i >= 0
}
