package policy

import (
	"fmt"
	"slices"
)

// finish works out what follows from the rules.
func (p *Policy) finish(source string) {
	p.index, p.opened, p.pushed, p.implied = newIndex(p.rules), map[string]bool{}, map[string]bool{}, map[string]*rule{}
	p.restrictsEgress = p.fallback.tier > Notify
	for _, r := range p.rules {
		p.restrictsEgress = p.restrictsEgress || r.opens() || r.strictest() > Notify && slices.Contains(r.actions, EgressConnect)
		for _, h := range r.hosts {
			if r.opens() {
				p.opened[h.String()] = true
			}
			if r.names(GitPush) {
				p.pushed[h.String()] = true
			}
		}
	}
	for _, action := range patterns["*"] {
		if Catalogue[action].RunsCommands {
			p.imply(action)
		}
	}
	p.warn()
	// Aliases and quotes can make a part longer than the whole.
	if p.forNode = p.nodePart(); len(p.forNode) > len(source) {
		p.forNode = source
	}
}

// imply keeps another way to run commands from being a way round the rules on process.exec.
func (p *Policy) imply(action string) {
	var implied *rule
	for _, r := range p.rules {
		switch tier := r.strictest(); {
		case slices.Contains(r.patterns, action):
			return
		case !r.names(Exec) || tier == Autonomous || slices.Contains(r.actions, action):
		case implied == nil || tier > implied.tier:
			implied = &rule{name: r.name, line: r.line, position: r.position, tier: tier, approval: r.approval}
		case tier == implied.tier:
			implied.approval = approval{min(implied.approval.expires, r.approval.expires), implied.approval.notOwner || r.approval.notOwner}
		}
	}
	if implied != nil {
		implied.reason = fmt.Sprintf("%s would be a way round the rule %s on commands, so it is %s. To lift that, name %[1]s in a rule of the same level.",
			action, implied.name, implied.tier)
		p.implied[action] = implied
		p.warnings = append(p.warnings, fmt.Sprintf("line %d: %s", implied.line, implied.reason))
	}
}

const maxWarnings = 50

func (p *Policy) warn() {
	add := func(r *rule, format string, args ...any) {
		if len(p.warnings) < maxWarnings {
			p.warnings = append(p.warnings, fmt.Sprintf("line %d: ", r.line)+fmt.Sprintf(format, args...))
		}
	}
	if len(p.rules) == 0 && p.fallback.tier == Autonomous {
		p.warnings = append(p.warnings, "The policy has no rules and no default, so it holds nothing back.")
	}
	// always has the strictest rule on each action that has neither hosts nor a condition.
	always := map[string]*rule{}
	for _, r := range p.rules {
		for _, action := range r.actions {
			if r.when == nil && r.hosts == nil && (always[action] == nil || r.tier > always[action].tier) {
				always[action] = r
			}
		}
	}
	for _, r := range p.rules {
		if !slices.ContainsFunc(r.actions, func(action string) bool { return always[action] == nil || always[action].tier <= r.strictest() }) {
			add(r, "%s never decides, as %s is stricter and the strictest rule wins. Write the exception in that rule's when.", r.name, always[r.actions[0]].name)
		}
		for _, needed := range []string{EgressConnect, EgressHTTP} {
			if r.opens() && r.tier < p.fallback.tier && p.index.actions[needed] == nil {
				add(r, "what %s allows is also %s, which no rule matches, so the default makes it %s.", r.name, needed, p.fallback.tier)
			}
		}
	}
}

func onNode(pattern string) bool {
	return slices.ContainsFunc(patterns[pattern], func(action string) bool { return Catalogue[action].OnNode })
}

func (p *Policy) nodePart() string {
	matters := p.fallback.tier > Autonomous
	var w writer
	w.start(p.fallback)
	for _, r := range p.rules {
		part := *r
		if part.patterns = slices.DeleteFunc(slices.Clone(r.patterns), func(pattern string) bool { return !onNode(pattern) }); len(part.patterns) > 0 {
			matters = matters || r.strictest() > Autonomous || r.opens()
			w.rule(&part)
		}
	}
	if !matters {
		return ""
	}
	return w.String()
}
