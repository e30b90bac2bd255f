package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/policy"
)

// overlay is a request's entries on top of a default.
type overlay struct {
	rules netpolicy.Rules
	// judged is the part that a policy is to see. At a create, that is not a default that the project has set.
	judged *netpolicy.Layer
}

// overDefault adds entries to the rules that were kept, else to the project's default, else to the mode open.
// What a policy would hold back of those is left out. Ceilings and plans narrow them in each bundle.
func (p *Plane) overDefault(ctx context.Context, who Actor, org *orgPolicy, sandbox *sandboxFacts, kept *netpolicy.Layer, entries netpolicy.Rules) (*overlay, error) {
	base, set := netpolicy.Rules{Mode: netpolicy.Open}, org.defaultLayer(who.project, sandbox.template)
	if kept != nil {
		base, set = kept.Rules, nil
	} else if set != nil {
		base = set.Rules
		base.Note = "the project's default rules"
	}
	if base.Mode == netpolicy.None && len(entries.Allow) > 0 {
		base.Mode, base.Allow, base.HTTP = netpolicy.Allowlist, nil, nil
	}
	base.Allow, base.Deny = slices.Concat(base.Allow, entries.Allow), slices.Concat(base.Deny, entries.Deny)
	judged := netpolicy.Rules{Mode: netpolicy.Allowlist, Allow: entries.Allow}
	if set == nil || sandbox.id != "" {
		narrow := netpolicy.Rules{Mode: netpolicy.Allowlist, Allow: entries.Allow, Deny: base.Deny}
		rule, err := p.holdsBack(ctx, who, org, sandbox, widening(rulesMessage(base)))
		if err != nil {
			return nil, err
		} else if rule != "" {
			base = narrow
			base.Note = fmt.Sprintf("the rule %q holds back a wider default", rule)
		} else if by, beyond := beyondCallersCap(org, who, sandbox, base); beyond {
			base = narrow
			base.Note = by.whose() + " holds back a wider default"
		}
		judged = base
	}
	whole, err := netpolicy.Compile(netpolicy.Sandbox, base)
	if err != nil {
		return nil, err
	}
	part, err := netpolicy.Compile(netpolicy.Sandbox, judged)
	return &overlay{whole.Rules, part}, err
}

// beyondCallersCap is for a sandbox that another credential made, as its bundles have only that one's cap.
func beyondCallersCap(org *orgPolicy, who Actor, sandbox *sandboxFacts, rules netpolicy.Rules) (by bound, beyond bool) {
	by = slices.DeleteFunc(org.capsOn(who.project, who.id), func(b bound) bool { return b.key == "" }).widest()
	layer, err := netpolicy.Compile(netpolicy.Sandbox, rules)
	return by, sandbox.id != "" && sandbox.createdBy != who.id && err == nil && layer.Beyond(by.Egress, nil) != ""
}

// checkEntries refuses an address that the request allows and the default denies, as that would win.
func (o *overlay) checkEntries(entries netpolicy.Rules) error {
	layer, err := netpolicy.Compile(netpolicy.Sandbox, netpolicy.Rules{Allow: entries.Allow, Deny: o.rules.Deny})
	if err != nil {
		return err
	}
	reachable := layer.Reachable()
	for _, entry := range entries.Allow {
		if !slices.Contains(reachable, entry) {
			return fault.New(fault.NetworkForbidden, "%s is denied by the project's default rules", entry).
				Because("The request only adds to those.").Remedy("Deny all traffic, and allow what the sandbox needs.")
		}
	}
	return nil
}

// holdsBack names the rule that would refuse an action or have it wait, now or once its rate is reached, or returns "".
func (p *Plane) holdsBack(ctx context.Context, who Actor, org *orgPolicy, sandbox *sandboxFacts, actions []policy.Action) (string, error) {
	if len(actions) == 0 || len(org.inForce) == 0 || !governed(who.kind, actions[0].Name) {
		return "", nil
	}
	stack, err := p.stack(ctx, org, placesOver(who.project, slices.Concat(sandbox.lineage, who.delegation())))
	if len(stack) == 0 {
		return "", err
	}
	kind, id := who.principal()
	c := circumstances(kind, id, who.project, sandbox)
	d := stack.Decide(c, actions...)
	if d.Tier > policy.Notify {
		return d.Rule, nil
	}
	// A rate that counts the call anyway is no reason to narrow it.
	anyway := stack.Decide(c, policy.Action{Name: "sandbox.create"})
	if sandbox.id != "" {
		anyway = stack.Decide(c, policy.Action{Name: "network.update", Attributes: details{"mode": netpolicy.Allowlist, "allow": []string{}}})
	}
	for _, rate := range d.Rates {
		if rate.Over.Tier > policy.Notify && !slices.ContainsFunc(anyway.Rates, func(other policy.Rate) bool { return other.Counter == rate.Counter }) {
			return rate.Over.Rule, nil
		}
	}
	return "", nil
}

// layOver takes the rules that the create would have had: the request's, else its snapshot's, else nil.
func (c *creation) layOver(ctx context.Context, who Actor, org *orgPolicy, rules *netpolicy.Layer) (*overlay, error) {
	var entries netpolicy.Rules
	if rules != nil && rules != c.inherited {
		entries = rules.Rules
		if err := org.ceilings(who.project).Admit(rules, nil); err != nil {
			return nil, err
		}
	}
	sandbox := &sandboxFacts{template: c.params.Template}
	unreadable, kept := json.Unmarshal(c.params.Metadata, &sandbox.metadata), c.inherited
	if c.origin.egress().ClearsRules {
		kept = nil
	}
	o, err := c.overDefault(ctx, who, org, sandbox, kept, entries)
	if err = cmp.Or(unreadable, err); err != nil {
		return nil, err
	}
	return o, o.checkEntries(entries)
}
