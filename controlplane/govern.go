package controlplane

import (
	"context"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/policy"
)

// governed leaves out Hutch's own actions, and a browser's reads of all but files' contents: a policy must not blind those who would mend it.
func governed(actorKind, name string) bool {
	spec, ok := policy.Catalogue[name]
	return ok && actorKind != kindSystem && (actorKind != KindSession || !spec.Reads || slices.Contains(readsContent, name))
}

var readsContent = []string{"files.read", "files.read_tree", "workspace.read"}

// faces returns all that a policy sees in an action.
func (a action) faces() []policy.Action {
	all := append([]policy.Action{{Name: a.name, Attributes: a.inputs}}, a.also...)
	for i, face := range all {
		all[i] = judged(face)
	}
	return all
}

// govern refuses an action that its policies hold back, and notes the decision in its record.
func (p *Plane) govern(ctx context.Context, who Actor, a action, r *record) error {
	if who.tidying || !governed(who.kind, a.name) {
		return nil
	}
	c, epoch := callOf(ctx), who.policyEpoch
	for {
		if c.begun { // The actor may have been looked up long ago.
			epoch = latest
		}
		err := p.judge(ctx, who, a, epoch, r)
		if !fault.Is(err, fault.ApprovalPending) || !c.begun {
			c.begun = c.begun || err == nil && r.ApprovalID != ""
			return err
		} else if c.onPending != nil {
			c.onPending(fault.From(err))
		}
		waiting, stop := p.whileValid(ctx, who, a, a.needs)
		err = p.awaitDecision(waiting, who.orgID, r.ApprovalID)
		if cause := context.Cause(waiting); fault.Is(cause, fault.Suspended) {
			err = cause
		}
		if stop(); err != nil {
			return err
		}
	}
}

func (p *Plane) judge(ctx context.Context, who Actor, a action, epoch int64, r *record) error {
	reading, cancel := detached(ctx)
	defer cancel()
	org, err := p.orgPolicy(reading, who.orgID, epoch)
	if err != nil || len(org.inForce) == 0 {
		return err
	}
	sandbox := a.subject
	if sandbox == nil {
		if sandbox, err = p.facts(reading, who.orgID, who.project, a.sandbox); err != nil {
			return err
		}
	}
	kind, id := who.principal()
	m := &matter{
		id: ids.New(), orgID: who.orgID, circumstances: circumstances(kind, id, who.project, sandbox), actions: a.faces(),
		delegation: r.Delegation, links: slices.Concat(sandbox.lineage, r.Delegation), starts: a.starts,
	}
	stack, err := p.stack(reading, org, placesOver(who.project, m.links))
	if len(stack) == 0 {
		return err
	}
	decided := stack.Decide(m.circumstances, m.actions...)
	if a.withoutRoot != nil {
		if rule, ok := stricter(stack.Decide(m.circumstances, withRootsFaces(m.actions)...), decided); ok {
			a.withoutRoot(rule)
		}
	}
	if ruling, ok := outOfReach(stack, sandbox, a.name); ok {
		decided = decided.Escalate(ruling)
	}
	v, err := p.admit(ctx, m, decided)
	if v.unshown && sandbox.id != "" && !slices.Contains(onEnded, a.name) {
		row := db.Sandbox{OrgID: who.orgID, Project: who.project, ID: sandbox.id}
		if err = p.reread(reading, &row); err == nil && !live(row) {
			err = notRunning(row)
		}
	}
	if v.unshown && err == nil {
		var done func()
		if m.exhibit, done, err = p.exhibitOf(ctx, org, a); err == nil {
			v, err = p.admit(ctx, m, decided)
			done()
		}
	}
	r.Tier, r.Rule, r.Policies, r.ApprovalID = v.Tier.String(), v.Rule, versions(stack), v.approvalID
	return err
}

// onEnded are the actions that work on a sandbox that has ended. Nobody is asked about another.
var onEnded = []string{"sandbox.get", "sandbox.receipt", "sandbox.metrics", "sandbox.timeline", "sandbox.terminate", "network.list_connections"}

// outOfReach keeps a key that has rules for a node from working in a sandbox whose node doesn't have them.
func outOfReach(stack policy.Stack, sandbox *sandboxFacts, name string) (policy.Ruling, bool) {
	category, _, _ := strings.Cut(name, ".")
	if sandbox.id == "" || policy.Catalogue[name].Reads || category == "sandbox" || category == "snapshot" {
		return policy.Ruling{}, false
	}
	for _, l := range stack {
		if l.Level == policy.Key && l.Policy.ForNode() != "" && !slices.Contains(sandbox.lineage, keyLink+l.Subject) {
			return policy.Ruling{
				Tier: policy.Blocked, Action: name, Rule: l.Place() + ": own sandboxes",
				Reason: "This key's policy governs egress, and that holds only in the sandboxes that it has created or forked.",
			}, true
		}
	}
	return policy.Ruling{}, false
}

// decisionPoll is how late a wait may learn of a decision, which any replica may have taken.
const decisionPoll = 250 * time.Millisecond

// awaitDecision returns once a request is no longer pending.
func (p *Plane) awaitDecision(ctx context.Context, orgID, id string) error {
	for {
		reading, cancel := detached(ctx)
		state, err := p.queries.GetApprovalState(reading, db.GetApprovalStateParams{OrgID: orgID, ID: id})
		if cancel(); err != nil || state != approvalPending {
			return err
		}
		select {
		case <-time.After(decisionPoll):
		case <-p.running.Done():
			return fault.New(fault.Internal, "the replica stopped while the call waited for the approval %s", id)
		case <-ctx.Done():
			return fault.New(fault.Canceled, "the call was cut short while it waited for the approval %s", id)
		}
	}
}
