package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
)

// matter is an action of the API, or a node's petition, on its way past the rates and the approvals.
type matter struct {
	// id is the same when two replicas are asked about one petition, which then counts once.
	id, orgID     string
	circumstances *policy.Circumstances
	actions       []policy.Action
	// links are those of the sandbox's lineage, and then of the actor's delegation.
	delegation, links []string
	// exhibit is nil until it is known to be needed.
	exhibit *exhibit
	starts  *guestproto.Request
}

func (m *matter) repeats() bool { return m.starts != nil && m.starts.FirstTry != 0 }

// taker is the name under which the matter takes an approval that was given.
func (m *matter) taker() string {
	if m.starts == nil {
		return m.id
	}
	return "process " + m.starts.ProcessID
}

// verdict is a decision once the counters have had their say.
type verdict struct {
	policy.Decision
	approvalID string
	// unshown means that nothing is settled, as it takes an approval and the matter has no exhibit.
	unshown bool
}

// admit returns an error unless the matter may go ahead, in which case it has been counted and has taken its approval.
func (p *Plane) admit(ctx context.Context, m *matter, d policy.Decision) (v verdict, err error) {
	if v.Decision = d; d.Tier == policy.Blocked {
		return v, blocked(d.Ruling)
	} else if len(d.Rates) == 0 && d.Tier != policy.ApprovalRequired {
		return v, nil
	}
	done, err := p.governance.admitting.Take(ctx, m.orgID)
	if err != nil {
		return v, err
	}
	defer done()
	ctx, cancel := detached(ctx)
	defer cancel()
	var keys *vault.Org
	if m.exhibit != nil {
		if keys, err = p.vault.Org(ctx, m.orgID); err != nil {
			return v, err
		}
	}
	var refusal error
	err = p.inTransaction(ctx, func(q *db.Queries) error {
		if err := m.escalate(ctx, q, &v); err != nil {
			return err
		}
		// Its own first try may have filled the counter.
		if m.repeats() && v.Tier >= policy.ApprovalRequired && d.Tier < policy.ApprovalRequired {
			v.Decision = d
			m.starts.OnlyJoin()
			return nil
		}
		switch v.Tier {
		case policy.Blocked:
			refusal = blocked(v.Ruling)
		case policy.ApprovalRequired:
			refusal, err = p.seek(ctx, q, keys, m, &v)
		}
		if refusal != nil || err != nil || v.unshown {
			return err
		}
		return m.count(ctx, q, d.Rates)
	})
	return v, cmp.Or(err, refusal)
}

func blocked(r policy.Ruling) error {
	e := fault.New(fault.PolicyBlocked, "%s is blocked by the rule %q", r.Action, r.Rule)
	if r.Reason != "" {
		e = e.Because("%s", r.Reason)
	}
	return e
}

// counter names the window that the matter counts in.
func (m *matter) counter(rate policy.Rate) string {
	c := m.circumstances
	// A sandbox or its token acts for the credential that made it.
	credential := c.ActorID
	switch c.ActorKind {
	case KindSandboxToken:
		_, credential, _ = strings.Cut(m.links[len(m.links)-2], ":")
	case kindSandbox:
		credential = append(linked(m.links, keyLink), append(linked(m.links, personLink), "")...)[0]
	}
	return rate.Counter + " per " + map[string]string{"sandbox": cmp.Or(c.SandboxID, credential), "key": credential, "project": c.Project}[rate.Per]
}

// escalate locks the matter's counters, in one order, and adds what those that are full say.
func (m *matter) escalate(ctx context.Context, q *db.Queries, v *verdict) error {
	for _, rate := range slices.SortedFunc(slices.Values(v.Rates), func(a, b policy.Rate) int { return cmp.Compare(a.Counter, b.Counter) }) {
		if err := q.LockCounter(ctx, db.LockCounterParams{OrgID: m.orgID, Counter: m.counter(rate)}); err != nil {
			return err
		}
		over, err := q.IsOverRate(ctx, db.IsOverRateParams{OrgID: m.orgID, Counter: m.counter(rate), ID: m.id, Most: int64(rate.Max), Seconds: rate.Window.Seconds()})
		if err != nil {
			return err
		} else if over {
			v.Decision = v.Escalate(rate.Over)
		}
	}
	return nil
}

func (m *matter) count(ctx context.Context, q *db.Queries, rates []policy.Rate) error {
	for _, rate := range rates {
		if err := q.InsertHit(ctx, db.InsertHitParams{OrgID: m.orgID, Counter: m.counter(rate), ID: m.id, Seconds: rate.Window.Seconds()}); err != nil {
			return err
		}
	}
	return nil
}

// covers says, in words that are also its key, what an approval for a time would let the sandbox do.
func (m *matter) covers(d policy.Decision) string {
	if m.circumstances.SandboxID == "" {
		return ""
	}
	var places []string
	for _, a := range m.actions {
		if host, _ := a.Attributes["host"].(string); a.Name == d.Action && host != "" {
			repository, _ := a.Attributes["repository"].(string)
			places = append(places, strings.TrimSuffix(" to "+host+"/"+repository, "/"))
		}
		if a.Name == policy.SecretUse || a.Name == "secret.lend" {
			places = append(places, fmt.Sprint(" with ", a.Attributes["name"]))
		}
	}
	what := d.Action + strings.Join(slices.Compact(slices.Sorted(slices.Values(places))), "")
	return readable(fmt.Sprintf("any %s for which only %s would ask", what, strings.Join(d.Asking, " and ")))
}

// seek finds the matter's approval, or asks for one.
func (p *Plane) seek(ctx context.Context, q *db.Queries, keys *vault.Org, m *matter, v *verdict) (refusal, err error) {
	c := m.circumstances
	wanted := db.InsertApprovalParams{
		ID: ids.New(), OrgID: m.orgID, Project: c.Project, SandboxID: c.SandboxID, ActorKind: c.ActorKind, ActorID: c.ActorID,
		Owners: append([]string{}, linked(m.links, personLink)...), Action: v.Action, Covers: m.covers(v.Decision), Rule: v.Rule, Reason: v.Reason,
		NotOwner: v.NotOwner, Seconds: cmp.Or(v.Expires, limits.DefaultApprovalSeconds*time.Second).Seconds(),
	}
	cover := db.UseCoverParams{OrgID: m.orgID, SandboxID: c.SandboxID, Covers: wanted.Covers, NotBy: []string{}}
	if v.NotOwner {
		cover.NotBy = wanted.Owners
	}
	if err := q.LockApprovals(ctx, db.LockApprovalsParams{OrgID: m.orgID, Asker: cmp.Or(c.SandboxID, c.ActorID)}); err != nil {
		return nil, err
	} else if v.approvalID, err = q.UseCover(ctx, cover); !errors.Is(err, pgx.ErrNoRows) {
		return nil, err
	} else if v.unshown = m.exhibit == nil; v.unshown {
		return nil, nil
	}
	bound, _ := json.Marshal([]any{c.Project, c.SandboxID, c.ActorID, v.Asking, v.NotOwner, m.exhibit.digest})
	digests := p.config.Keys.Digests("approval", bound)
	wanted.Digest = digests[0]
	usedBy := m.id
	if m.repeats() {
		usedBy = m.taker()
	}
	found, err := underAny(digests, func(digest []byte) (db.Approval, error) {
		return q.FindApproval(ctx, db.FindApprovalParams{OrgID: m.orgID, Digest: digest, UsedBy: usedBy})
	})
	if errors.Is(err, pgx.ErrNoRows) {
		if found, err = ask(ctx, q, keys, m, wanted); fault.Is(err, fault.LimitExceeded) {
			return err, nil
		}
	} else if err == nil && found.State != approvalPending {
		if usedBy = m.id; found.State == approvalApproved {
			usedBy = m.taker()
		}
		if m.repeats() && found.UsedAt != nil { // One approval starts one command.
			m.starts.OnlyJoin()
		}
		// A held request may have taken it meanwhile.
		if _, err = q.UseApproval(ctx, db.UseApprovalParams{OrgID: m.orgID, ID: found.ID, UsedBy: usedBy}); errors.Is(err, pgx.ErrNoRows) {
			return p.seek(ctx, q, keys, m, v)
		}
	}
	if v.approvalID = found.ID; err != nil {
		return nil, err
	}
	return p.refusalBy(found.ID, found.State, found.Rule, found.Note), nil
}

// ask stores a request, and its record, which is what notifies people.
func ask(ctx context.Context, q *db.Queries, keys *vault.Org, m *matter, wanted db.InsertApprovalParams) (row db.Approval, err error) {
	pending, err := q.CountPendingApprovals(ctx, db.CountPendingApprovalsParams{OrgID: m.orgID, SandboxID: wanted.SandboxID, ActorID: wanted.ActorID})
	if err != nil {
		return row, err
	} else if pending >= limits.PendingApprovals {
		return row, fault.New(fault.LimitExceeded, "%d requests already wait for a person", pending).Remedy("Wait until one has been decided.")
	}
	wanted.Summary, wanted.Shown = m.exhibit.line(), m.exhibit.seal(keys, wanted.ID)
	if row, err = q.InsertApproval(ctx, wanted); err != nil {
		return row, err
	}
	r := approvalRecord(ctx, "approval.request", row, details{"rule": row.Rule, "reason": row.Reason, "expires_at": row.ExpiresAt.UTC()})
	r.ActorKind, r.ActorID, r.Delegation = row.ActorKind, row.ActorID, m.delegation
	return row, q.InsertRecord(ctx, r)
}

// refusalBy returns nil for a request that is approved.
func (p *Plane) refusalBy(id, state, rule, note string) error {
	var e *fault.Error
	switch state {
	case approvalApproved:
		return nil
	case approvalPending:
		e = fault.New(fault.ApprovalPending, "the rule %q has this wait for the approval %s", rule, id).
			Because("Nothing has happened yet. A person decides at %s/approvals/%s, or with `hutch approvals`.", p.config.PublicURL, id)
	case approvalRejected:
		e = fault.New(fault.ApprovalRejected, "a person rejected this: %s", cmp.Or(note, "they gave no reason"))
	default:
		e = fault.New(fault.ApprovalTimedOut, "the request for approval %s timed out", id)
		e.Cause = cmp.Or(note, e.Cause)
	}
	e.ApprovalID = id
	return e
}
