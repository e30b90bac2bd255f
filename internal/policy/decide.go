package policy

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/limits"
)

// Escalate returns the decision with one more ruling.
func (d Decision) Escalate(r Ruling) Decision {
	d.Asking = slices.Clone(d.Asking)
	d.add(r)
	return d
}

func (d *Decision) add(r Ruling) {
	if r.Tier == ApprovalRequired {
		if i, found := slices.BinarySearch(d.Asking, r.Rule); !found {
			d.Asking = slices.Insert(d.Asking, i, r.Rule)
		}
	}
	if r.Tier > d.Tier || r.Tier == d.Tier && d.Rule == "" {
		d.Ruling = r
	} else if r.Tier == ApprovalRequired && d.Tier == ApprovalRequired {
		d.Expires, d.NotOwner = min(d.Expires, r.Expires), d.NotOwner || r.NotOwner
	}
}

// Decide judges one or more faces of the same thing: a command on a terminal is process.exec and terminal.open.
func (s Stack) Decide(c *Circumstances, actions ...Action) (d Decision) {
	subjects := newSubjects(c, actions)
	for i, l := range s {
		// A key's policy is in the stack twice when it made the sandbox and calls too.
		if slices.Contains(s[:i], l) {
			continue
		}
		var last *rule
		for _, m := range l.Policy.match(subjects) {
			// Only these can change the decision, and a ruling takes time to word.
			if m.tier > d.Tier || m.tier == ApprovalRequired || d.Rule == "" {
				d.add(m.ruling(l, m.tier))
			}
			if m.rate != nil && m.rule != last {
				over := m.ruling(l, m.rate.then)
				over.Reason = m.rate.String() + over.Reason
				d.Rates = append(d.Rates, Rate{Counter: over.Rule, Per: m.rate.per, Max: m.rate.max, Window: m.rate.window, Over: over})
			}
			last = m.rule
		}
	}
	return d
}

// Explain returns every ruling that Decide chooses among, in the stack's order.
func (s Stack) Explain(c *Circumstances, actions ...Action) (rulings []Ruling) {
	subjects := newSubjects(c, actions)
	for i, l := range s {
		if !slices.Contains(s[:i], l) {
			for _, m := range l.Policy.match(subjects) {
				rulings = append(rulings, m.ruling(l, m.tier))
			}
		}
	}
	return rulings
}

// match is a rule that holds for an action. With err, it holds because its condition has no answer.
type match struct {
	*rule
	subject *subject
	err     error
}

func (m match) ruling(l Layer, tier Tier) Ruling {
	r := Ruling{Tier: tier, Rule: l.Place() + ": " + m.name, Reason: m.reason, Action: m.subject.Name}
	if r.Reason == "" {
		r.Reason = "The rule " + m.name + " makes " + r.Action + " " + tier.String() + "."
	}
	if m.err != nil {
		r.Reason += " (Its condition could not be evaluated, so the rule holds: " + m.err.Error() + ".)"
	}
	if tier == ApprovalRequired {
		r.Expires, r.NotOwner = m.approval.expires, m.approval.notOwner
	}
	return r
}

var errTooCostly = errors.New("this level's conditions cost too much on an action of this size")

// match returns what holds at one level, in the document's order. The cost is summed before any condition is
// evaluated, so that whether it is too much depends on neither order nor time.
func (p *Policy) match(subjects []subject) []match {
	if p == nil {
		return nil
	}
	var matches []match
	var cost uint64
	longest := 0
	for i := range subjects {
		s := &subjects[i]
		for n := range p.index.candidates(s) {
			if r := p.rules[n]; r.isFor(s) {
				if matches = append(matches, match{rule: r, subject: s}); r.when != nil {
					size := s.measure(r.when.variables)
					cost, longest = cost+r.when.cost(size), max(longest, size.text())
				}
			}
		}
	}
	affordable := cost <= limits.DecisionCost+limits.CostPerByte*uint64(longest)
	for i := range subjects {
		subjects[i].matched = false
	}
	held := matches[:0]
	for _, m := range matches {
		holds := m.when == nil
		if !holds && affordable {
			holds, m.err = m.when.evaluate(m.subject)
		} else if !holds {
			m.err = errTooCostly
		}
		// A condition without an answer lifts no default.
		m.subject.matched = m.subject.matched || holds
		if holds || m.err != nil {
			held = append(held, m)
		}
	}
	for i := range subjects {
		s := &subjects[i]
		if r := p.implied[s.Name]; r != nil {
			held = append(held, match{rule: r, subject: s})
		}
		if !s.matched && p.fallback.tier > Autonomous {
			held = append(held, match{rule: p.fallback, subject: s})
		}
	}
	slices.SortStableFunc(held, func(a, b match) int { return cmp.Compare(a.position, b.position) })
	return held
}

// Opens reports whether a rule needs a host's requests to be read.
func (s Stack) Opens(host string) bool {
	return slices.ContainsFunc(s, func(l Layer) bool { return l.Policy != nil && hasName(l.Policy.opened, host) })
}

// RestrictsEgress reports whether some connection or request could be held back, or must be read.
func (s Stack) RestrictsEgress() bool {
	return slices.ContainsFunc(s, func(l Layer) bool { return l.Policy != nil && l.Policy.restrictsEgress })
}

// ExcusesPushTo reports whether what leads up to a push needs no approval of its own. Each level that would ask must have a
// rule on pushes to the host, so that none can loosen another.
func (s Stack) ExcusesPushTo(host string, d Decision) bool {
	asking := slices.Clone(d.Asking)
	for _, rate := range d.Rates {
		if rate.Over.Tier == ApprovalRequired {
			asking = append(asking, rate.Over.Rule)
		}
	}
	named := false
	for _, l := range s {
		if l.Policy != nil && hasName(l.Policy.pushed, host) {
			named, asking = true, slices.DeleteFunc(asking, func(rule string) bool { return strings.HasPrefix(rule, l.Place()+": ") })
		}
	}
	return named && len(asking) == 0
}

func hasName(names map[string]bool, host string) bool {
	if len(names) == 0 {
		return false
	}
	host = normalHost(host)
	for found, more := names[host], true; more; found = names["*."+host] {
		if found {
			return true
		}
		_, host, more = strings.Cut(host, ".")
	}
	return false
}

// OpenedDomains returns the domains that an issuer must be able to sign for.
func (s Stack) OpenedDomains() []string {
	domains := map[string]bool{}
	for _, l := range s {
		if l.Policy != nil {
			for host := range l.Policy.opened {
				domains[strings.TrimPrefix(host, "*.")] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(domains))
}
