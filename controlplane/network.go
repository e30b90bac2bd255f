package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/netpolicy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func rulesOf(m *hutchv1.NetworkRules) netpolicy.Rules {
	return netpolicy.Rules{Mode: m.GetMode(), Allow: m.GetAllow(), Deny: m.GetDeny(), HTTP: m.GetHttp()}
}

func rulesMessage(r netpolicy.Rules) *hutchv1.NetworkRules {
	return &hutchv1.NetworkRules{Mode: r.Mode, Allow: r.Allow, Deny: r.Deny, Http: r.HTTP}
}

// compileRules returns nil for rules that are absent.
func compileRules(owner string, m *hutchv1.NetworkRules) (*netpolicy.Layer, error) {
	if m == nil {
		return nil, nil
	}
	return netpolicy.Compile(owner, rulesOf(m))
}

func rulesDetails(l *netpolicy.Layer) *netpolicy.Rules {
	if l == nil {
		return nil
	}
	return &l.Rules
}

// sandboxEgress is what a sandbox's row says about its egress.
type sandboxEgress struct {
	rules netpolicy.Rules
	loans []loan
	// createdBy is not encoded.
	createdBy string
}

func egressOf(row db.Sandbox) (e sandboxEgress, err error) {
	e.createdBy, err = row.CreatedBy, errors.Join(json.Unmarshal(row.Network, &e.rules), json.Unmarshal(row.Loans, &e.loans))
	return e, err
}

func (e sandboxEgress) encode() (network, loans []byte) {
	network, _ = json.Marshal(e.rules)
	loans, _ = json.Marshal(append([]loan{}, e.loans...))
	return network, loans
}

// changeEgress completes an action that changes a running sandbox's rules or loans, and has its node apply them.
func (p *Plane) changeEgress(ctx context.Context, who Actor, a action, change func(*sandboxEgress) error) error {
	return p.changeEgressAnd(ctx, who, a, change, nil)
}

// changeEgressAnd also makes another change to the row, in the same transaction.
func (p *Plane) changeEgressAnd(ctx context.Context, who Actor, a action, change func(*sandboxEgress) error, also func(context.Context, *db.Queries, *db.Sandbox) error) error {
	var row db.Sandbox
	a = onSandbox(a, &row, func(ctx context.Context, q *db.Queries) (db.Sandbox, error) {
		row, err := q.LockSandbox(ctx, db.LockSandboxParams{OrgID: who.orgID, Project: who.project, ID: a.sandbox})
		if err != nil {
			return row, err
		} else if !live(row) {
			return row, notRunning(row)
		}
		egress, err := egressOf(row)
		if err == nil {
			err = cmp.Or(checkBuilder(who, row), checkBorrower(ctx, q, who, row))
		}
		if err == nil {
			err = change(&egress)
		}
		if err == nil && also != nil {
			err = also(ctx, q, &row)
		}
		if err != nil {
			return row, err
		}
		network, loans := egress.encode()
		return q.SetSandboxEgress(ctx, db.SetSandboxEgressParams{OrgID: row.OrgID, ID: row.ID, Network: network, Loans: loans})
	})
	a.transact, a.intend = a.intend, nil
	a.act = func(ctx context.Context, _ details) error { return p.announce(ctx, row.OrgID, row.ID) }
	return p.perform(ctx, who, a)
}

// UpdateNetwork changes a running sandbox's rules.
func (p *Plane) UpdateNetwork(ctx context.Context, who Actor, req *hutchv1.UpdateNetworkRequest) (res *hutchv1.NetworkRules, err error) {
	replacement, invalidReplace := compileRules(netpolicy.Sandbox, req.Replace)
	_, invalidAdd := compileRules(netpolicy.Sandbox, req.Add)
	_, invalidRemove := compileRules(netpolicy.Sandbox, req.Remove)
	mode, allow := opening(req.Replace, req.Add)
	var policy *orgPolicy
	err = p.changeEgress(ctx, who, action{
		name: "network.update", needs: SandboxManage, sandbox: req.SandboxId,
		inputs:  details{"replace": req.Replace, "add": req.Add, "remove": req.Remove, "mode": mode, "allow": allow},
		invalid: cmp.Or(invalidReplace, invalidAdd, invalidRemove),
		prepare: func(ctx context.Context) (err error) {
			policy, err = p.orgPolicy(ctx, who.orgID, latest)
			return err
		},
	}, func(e *sandboxEgress) error {
		before, err := netpolicy.Compile(netpolicy.Sandbox, e.rules)
		if err != nil {
			return err
		}
		after, err := cmp.Or(replacement, before).Change(rulesOf(req.Add), rulesOf(req.Remove))
		if err != nil {
			return err
		}
		e.rules, res = after.Rules, rulesMessage(after.Rules)
		both := append(policy.capsOn(who.project, who.id), policy.boundsOn(who.project, e.createdBy)...)
		return cmp.Or(policy.ceilings(who.project).Admit(after, before), both.checkEgress(after, before))
	})
	return answer(res, err)
}
