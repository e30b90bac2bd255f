package controlplane

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/netrecord"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func deniedByOwnRules(c *hutchv1.Connection) bool {
	return c.Verdict == netrecord.Denied && strings.HasPrefix(c.Rule, netpolicy.Sandbox+": ")
}

// suggestRules fills in would_allow, by the rules as they are now.
func (p *Plane) suggestRules(ctx context.Context, who Actor, row db.Sandbox, list []*hutchv1.Connection) error {
	if !live(row) || !slices.ContainsFunc(list, deniedByOwnRules) {
		return nil
	}
	egress, err := egressOf(row)
	if err != nil {
		return err
	}
	own, err := netpolicy.Compile(netpolicy.Sandbox, egress.rules)
	if err != nil {
		return err
	}
	org, err := p.orgPolicy(ctx, who.orgID, who.policyEpoch)
	if err != nil {
		return err
	}
	for _, c := range list {
		if deniedByOwnRules(c) {
			c.WouldAllow = missingRule(own, org.ceilings(row.Project), c)
		}
	}
	return nil
}

// missingRule returns the rule that would allow a connection, if the ceilings admit it.
func missingRule(own *netpolicy.Layer, ceilings netpolicy.Policy, c *hutchv1.Connection) string {
	target := netpolicy.Target{Name: c.Host, Port: uint16(c.Port), UDP: c.Protocol == netrecord.UDP}
	if addr, err := netip.ParseAddr(c.Host); err == nil {
		target.Name, target.Addr = "", addr
	}
	judge := func(p netpolicy.Policy) netpolicy.Verdict { return p.Judge(target) }
	var add netpolicy.Rules
	into := &add.Allow
	if c.Protocol == netrecord.HTTP {
		method, path, _ := strings.Cut(c.Request, " ")
		into, judge = &add.HTTP, func(p netpolicy.Policy) netpolicy.Verdict {
			return p.JudgeRequest(target, netpolicy.Request{Methods: []string{method}, Path: path})
		}
	}
	// The sandbox chose the name, and must not get a wildcard suggested.
	rule := judge(netpolicy.Policy{own}).WouldAllow
	if rule == "" || strings.Contains(rule, "*") {
		return ""
	}
	*into = []string{rule}
	added, err := netpolicy.Compile(netpolicy.Sandbox, add)
	if err != nil || ceilings.Admit(added, nil) != nil || !judge(append(slices.Clone(ceilings), added)).Allowed {
		return ""
	}
	return rule
}
