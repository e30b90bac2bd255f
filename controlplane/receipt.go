package controlplane

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/trail"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const receiptStatement = "Its commands are those started through the API. What they started in turn, or were given as input, is not listed. " +
	"Exit codes are as the sandbox reported them. Hosts and uses of secrets are as its node saw them, whichever process caused them."

// GetReceipt returns a signed statement of a sandbox's life, from the org's chain.
func (p *Plane) GetReceipt(ctx context.Context, who Actor, req *hutchv1.GetReceiptRequest) (*hutchv1.GetReceiptResponse, error) {
	var row db.Sandbox
	res := &hutchv1.GetReceiptResponse{}
	a := action{name: "sandbox.receipt", needs: SandboxRead, sandbox: req.SandboxId, act: func(ctx context.Context, results details) error {
		receipt, err := p.receipt(ctx, row)
		if err != nil {
			return explainTrail(err)
		}
		text, err := p.trail.SignReceipt(receipt)
		res.Receipt, results["through"], results["signature"] = string(text), receipt.Chain.Seq, receipt.Signature
		return err
	}}
	if !who.Can(ProcessRead) {
		a.needs = ProcessRead
	}
	return answer(res, p.perform(ctx, who, onSandbox(a, &row, getSandbox(who, req.SandboxId))))
}

func (p *Plane) receipt(ctx context.Context, row db.Sandbox) (*audit.Receipt, error) {
	l := newLife(row)
	if row.EndedAt == nil {
		l.gap("The sandbox had not ended, so it may have done more since.")
	}
	earlier, err := p.queries.ListEarlierNodes(ctx, row.ID)
	if err != nil {
		return nil, err
	}
	for _, name := range append(earlier, row.Node) {
		if node, err := p.fleet.Node(name); err != nil || !node.Up() || p.drainSpool(ctx, node) != nil {
			l.gap("A node that it ran on could not be asked for its latest connections.")
		}
	}
	var loans []loan
	if err := json.Unmarshal(row.Loans, &loans); err != nil {
		return nil, err
	}
	for _, loan := range loans {
		if loan.Header == nil {
			l.addOnce(&l.SecretsLent, "lent secrets", loan.Name)
		}
	}
	p.outcomes.flush(ctx)
	end, err := p.trail.Checkpoint(ctx, row.OrgID)
	if err != nil {
		return nil, err
	}
	l.IssuedAt, l.Chain.Seq, l.Chain.Hash = time.Now().UTC(), end.Seq, end.Hash
	read := 0
	for e, err := range p.trail.Scan(ctx, row.OrgID, trail.Filter{Project: row.Project, SandboxID: row.ID}) {
		if err != nil {
			return nil, err
		} else if !audit.Intact(e.Line) || e.SandboxID != row.ID {
			return nil, fault.New(fault.AuditBroken, "record %d was modified", e.Seq)
		} else if read++; read > limits.ReceiptRecords {
			l.gap(fmt.Sprintf("Only its first %d records were read.", limits.ReceiptRecords))
			break
		} else if e.Seq < end.Seq {
			l.add(&e.Record)
		}
	}
	return l.finish(), nil
}
