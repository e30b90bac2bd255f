package controlplane

import (
	"maps"
	"slices"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/policy"
)

// E2B's programs expect a file call to have root's rights, and its user only to own what it makes.
// That is a default, so it holds only where a policy would treat root's own call no more strictly.

// preferRoot gives a call about an entry root's rights, as far as that.
func (c *guestCall) preferRoot() {
	entry, inputs, keptBy := c.request.Entry, c.inputs, ""
	entry.AsRoot, inputs["as_root"] = true, true
	c.withoutRoot = func(rule string) { entry.AsRoot, inputs["as_root"], keptBy = false, false, rule }
	c.conclude = func(err error, _ details) error {
		if entry.AsRoot || !fault.Is(err, fault.FileDenied) {
			return err
		}
		return fault.From(err).Because("The call has only its user's rights, as the rule %q is stricter with root.", keptBy)
	}
}

// withRootsFaces returns faces, and each again as root's.
func withRootsFaces(faces []policy.Action) []policy.Action {
	all := slices.Clone(faces)
	for _, face := range faces {
		face.Attributes = maps.Clone(face.Attributes)
		face.Attributes["user"] = "root"
		all = append(all, face)
	}
	return all
}

// stricter returns a rule by which the decision about more faces holds back, asks or counts where that about fewer doesn't.
func stricter(more, fewer policy.Decision) (rule string, ok bool) {
	if more.Tier > fewer.Tier {
		return more.Rule, true
	}
	for _, rule := range more.Asking {
		if !slices.Contains(fewer.Asking, rule) {
			return rule, true
		}
	}
	for _, r := range more.Rates {
		if !slices.ContainsFunc(fewer.Rates, func(other policy.Rate) bool { return other.Counter == r.Counter }) {
			return r.Over.Rule, true
		}
	}
	return "", false
}
