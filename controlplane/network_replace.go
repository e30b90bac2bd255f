package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/netpolicy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Egress is what another protocol's clients ask of a sandbox's way out, besides its rules.
type Egress struct {
	// OverDefault means that the rules have no mode, and only add entries to a default: all that the org allows unasked.
	OverDefault bool
	Headers     []HeaderRule
	// These mean that a new sandbox doesn't have its snapshot's rules as its default, or its snapshot's header rules.
	ClearsRules, ClearsHeaders bool
}

func (o *origin) egress() Egress {
	if o.extras == nil {
		return Egress{}
	}
	return o.extras.Egress
}

// ReplaceEgress replaces a sandbox's rules and its header rules. It has resay change what the sandbox's extras say of it.
func (p *Plane) ReplaceEgress(ctx context.Context, who Actor, req *hutchv1.UpdateNetworkRequest, e Egress, resay func(json.RawMessage) json.RawMessage) error {
	asked, invalidRules := netpolicy.Compile(netpolicy.Sandbox, rulesOf(req.Replace))
	var org *orgPolicy
	var after *overlay
	var loans []loan
	return p.changeEgressAnd(ctx, who, action{
		name: "network.update", needs: SandboxManage, sandbox: req.SandboxId, inputs: details{"replace": req.Replace},
		invalid: cmp.Or(invalidRules, checkHeaderRules(e.Headers)),
		prepare: func(ctx context.Context) error {
			sandbox, err := p.facts(ctx, who.orgID, who.project, req.SandboxId)
			if err == nil {
				org, err = p.orgPolicy(ctx, who.orgID, latest)
			}
			if err == nil {
				loans, err = p.borrowForHeaders(ctx, who, req.SandboxId, e.Headers)
			}
			if after = (&overlay{asked.Rules, asked}); err == nil && e.OverDefault {
				if after, err = p.overDefault(ctx, who, org, sandbox, nil, asked.Rules); err == nil {
					err = after.checkEntries(asked.Rules)
				}
			}
			return err
		},
		resolve: func(a *action) {
			a.inputs["replace"] = after.rules
			a.inputs["mode"], a.inputs["allow"] = opening(rulesMessage(after.judged.Rules))
			p.describeHeaders(a, who, loans, e.Headers)
			for _, l := range loans {
				if l.Injected {
					a.also = append(a.also, lending(l.Name))
				}
			}
		},
	}, func(state *sandboxEgress) error {
		// Without its mode, which may be a default that nothing has admitted.
		before, err := netpolicy.Compile(netpolicy.Sandbox, netpolicy.Rules{Allow: state.rules.Allow})
		if err != nil {
			return err
		}
		state.rules, state.loans = after.rules, append(slices.DeleteFunc(state.loans, loan.ofHeaderRules), loans...)
		both := append(org.capsOn(who.project, who.id), org.boundsOn(who.project, state.createdBy)...)
		return cmp.Or(org.ceilings(who.project).Admit(asked, before), both.checkEgress(asked, before))
	}, func(ctx context.Context, q *db.Queries, row *db.Sandbox) error {
		return changeExtras(ctx, q, row, func(extras *Extras) { extras.Said = resay(extras.Said) })
	})
}
