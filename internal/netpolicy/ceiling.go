package netpolicy

import (
	"slices"

	"hutch.dev/hutch/internal/fault"
)

// Admit refuses rules that ask for more than the ceilings give, rather than let them fail later.
// What before, which may be nil, already had is let be: a ceiling that came later must not block other changes.
func (p Policy) Admit(rules, before *Layer) error {
	if before == nil {
		before = &Layer{}
	}
	for _, ceiling := range p {
		refuse := func(what, why string) error {
			return fault.New(fault.NetworkForbidden, "%s is beyond the %s's network ceiling", what, ceiling.Owner).Because("%s", why)
		}
		if rules.Rules.Mode == None {
			continue
		}
		if rules.Rules.Mode == Open && before.Rules.Mode != Open && ceiling.Rules.Mode != Open {
			return refuse("the mode open", "The ceiling's mode is "+ceiling.Rules.Mode+".")
		}
		allowed := entries(ceiling.allow)
		for _, wanted := range rules.allow {
			if slices.ContainsFunc(before.allow, func(had rule) bool { return had.text == wanted.text }) {
				continue
			}
			if ceiling.Rules.Mode == None || ceiling.Rules.Mode == Allowlist && !wanted.Covered(allowed) {
				return refuse(wanted.text, "The ceiling doesn't allow all of "+wanted.String()+", on all its ports.")
			}
			// A ceiling may well deny one host of a preset.
			for _, denied := range ceiling.deny {
				whole := denied.text == wanted.text || presets[wanted.text] == nil
				if whole && (wanted.udp || !denied.udp) && denied.coversHost(wanted.Entry) && denied.ports.cover(wanted.ports) {
					return refuse(wanted.text, "The ceiling denies "+denied.text+".")
				}
			}
		}
	}
	return nil
}
