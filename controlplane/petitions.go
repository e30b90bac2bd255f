package controlplane

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// hearing is a replica's work on one node's petitions.
type hearing struct {
	work *repairs
	// looked is when it last looked for people's answers.
	looked time.Time
}

// hearPetitions answers for the connections and the requests that a node holds, and reports whether there may be more.
func (p *Plane) hearPetitions(ctx context.Context, node *fleet.Node, h *hearing) (more bool, err error) {
	res, err := node.ListPetitions(ctx)
	for _, petition := range res.GetFresh() {
		h.work.startSized(ctx, petition.SandboxId, petition.Id, proto.Size(petition), func() error { return p.hear(ctx, node, petition) })
	}
	if len(res.GetWaiting()) > 0 && time.Since(h.looked) > decisionPoll/2 {
		h.looked, err = time.Now(), p.passAnswers(ctx, node, res.Waiting, h.work)
	}
	// A node that answers at once, and with a lot, must not take all of the replica's time.
	sleep(ctx, time.Duration(1+len(res.GetFresh())+proto.Size(res)/(8*limits.KiB))*time.Millisecond)
	return len(res.GetFresh())+len(res.GetWaiting()) > 0, err
}

// hear decides afresh, as the policy may be newer than the node's.
func (p *Plane) hear(ctx context.Context, node *fleet.Node, petition *nodev1.Petition) error {
	ctx, cancel := detached(ctx)
	defer cancel()
	row, err := p.queries.GetSandboxOnNode(ctx, db.GetSandboxOnNodeParams{ID: petition.SandboxId, Node: node.Name})
	if err != nil {
		return whenAbsent(err, nil)
	}
	sandbox := factsOf(row)
	m := &matter{
		id: petition.Id, orgID: row.OrgID, circumstances: circumstances(kindSandbox, row.ID, row.Project, sandbox), delegation: sandbox.delegation(), links: row.Lineage,
	}
	if err := json.Unmarshal(petition.Actions, &m.actions); err != nil {
		return err
	} else if !seenOnNode(m.actions) {
		return node.AnswerPetition(ctx, petitionAnswer(petition.Id, policy.Ruling{}, "", invalid("a node can't ask for that action")))
	}
	org, err := p.orgPolicy(ctx, row.OrgID, latest)
	if err != nil {
		return err
	}
	stack, err := p.stack(ctx, org, placesOver(row.Project, row.Lineage))
	if err != nil {
		return err
	}
	decided := stack.Decide(m.circumstances, m.actions...)
	if !petition.Unread {
		masker, err := p.masker(ctx, org)
		if err != nil {
			return err
		}
		m.exhibit = &exhibit{summary: masker.Mask(petition.Summary), details: petition.Details, digest: petition.Digest}
		for _, detail := range petition.Details {
			detail.Value = masker.Mask(detail.Value)
		}
	}
	v, err := p.admit(ctx, m, decided)
	if err != nil && fault.From(err).Code.Describe().Retryable() {
		return err
	}
	answer := petitionAnswer(petition.Id, v.Ruling, v.approvalID, err)
	if v.unshown {
		answer.Verdict = nodev1.AnswerPetitionRequest_VERDICT_AGAIN
	}
	return node.AnswerPetition(ctx, answer)
}

func petitionAnswer(id string, ruling policy.Ruling, approvalID string, refusal error) *nodev1.AnswerPetitionRequest {
	answer := &nodev1.AnswerPetitionRequest{
		Id: id, Verdict: nodev1.AnswerPetitionRequest_VERDICT_ALLOWED, Tier: ruling.Tier.String(), Rule: ruling.Rule, ApprovalId: approvalID,
	}
	if fault.Is(refusal, fault.ApprovalPending) {
		answer.Verdict = nodev1.AnswerPetitionRequest_VERDICT_PENDING
	} else if refusal != nil {
		e := fault.From(refusal)
		answer.Verdict, answer.Reason, answer.Remedy = nodev1.AnswerPetitionRequest_VERDICT_DENIED, e.Message, e.Remediation
		if ruling.Tier == policy.Blocked && ruling.Reason != "" {
			answer.Reason += ": " + ruling.Reason
		}
	}
	return answer
}

// passAnswers tells petitions what people have decided. One that is approved is asked again, and so takes its approval,
// and counts toward its rates, as a retry would.
func (p *Plane) passAnswers(ctx context.Context, node *fleet.Node, waiting map[string]string, work *repairs) error {
	rows, err := p.queries.ListAnsweredApprovals(ctx, db.ListAnsweredApprovalsParams{Node: node.Name, Ids: slices.Collect(maps.Values(waiting))})
	answered := map[string]db.ListAnsweredApprovalsRow{}
	for _, row := range rows {
		answered[row.ID] = row
	}
	for id, approvalID := range waiting {
		row, ok := answered[approvalID]
		if !ok {
			continue
		}
		work.startFor(ctx, row.SandboxID, id, func() error {
			answer := petitionAnswer(id, policy.Ruling{Tier: policy.ApprovalRequired, Rule: row.Rule}, row.ID, p.refusalBy(row.ID, row.State, row.Rule, row.Note))
			if row.State == approvalApproved {
				answer.Verdict = nodev1.AnswerPetitionRequest_VERDICT_AGAIN
			} else if _, err := p.queries.UseApproval(ctx, db.UseApprovalParams{OrgID: row.OrgID, ID: row.ID, UsedBy: id}); err != nil && !errors.Is(err, pgx.ErrNoRows) {
				return err
			}
			return node.AnswerPetition(ctx, answer)
		})
	}
	return err
}
