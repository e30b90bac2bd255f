package controlplane

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/trail"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const (
	// sealEvery keeps a committed record's wait for its place in the chain well under a second.
	sealEvery   = 200 * time.Millisecond
	retainEvery = time.Minute
)

// runAudit seals and prunes until ctx ends.
func (p *Plane) runAudit(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { p.every(ctx, retainEvery, "prune audit records", func() error { return p.trail.Retain(ctx) }) })
	p.every(ctx, sealEvery, "seal audit records", func() error {
		for {
			if more, err := p.trail.Seal(ctx); !more {
				return err
			}
		}
	})
}

const tampered = "the head of the org's audit chain was changed in the database, so nothing is added to it or signed"

// explainTrail converts the trail's errors.
func explainTrail(err error) error {
	if b, ok := errors.AsType[*audit.Break](err); ok {
		return fault.New(fault.AuditBroken, "%s", b.Text)
	} else if errors.Is(err, trail.ErrTampered) {
		return fault.New(fault.AuditBroken, tampered).Wrap(err)
	} else if errors.Is(err, trail.ErrPruned) {
		return fault.New(fault.Canceled, "old records were pruned while they were read").Remedy("Try again.")
	}
	return err
}

func (p *Plane) auditStatus(ctx context.Context, orgID string) (*hutchv1.AuditStatus, error) {
	s, err := p.trail.Status(ctx, orgID)
	status := &hutchv1.AuditStatus{First: s.First, Last: s.Last, RetentionDays: s.Days, PruneThrough: s.PruneThrough, PruneAt: timestamp(s.PruneAt)}
	if s.Tampered {
		status.Problem = tampered
	}
	return status, cmp.Or(err, p.addVerification(ctx, orgID, status))
}

// GetAuditStatus returns the extent of the org's trail, and its retention.
func (p *Plane) GetAuditStatus(ctx context.Context, who Actor, _ *hutchv1.GetAuditStatusRequest) (status *hutchv1.AuditStatus, err error) {
	err = p.perform(ctx, who, action{name: "audit.status", needs: AuditRead, act: func(ctx context.Context, _ details) (err error) {
		status, err = p.auditStatus(ctx, who.orgID)
		return err
	}})
	return answer(status, err)
}

// SetAuditRetention says how long the org's records are kept. None goes without a week's warning.
func (p *Plane) SetAuditRetention(ctx context.Context, who Actor, req *hutchv1.SetAuditRetentionRequest) (status *hutchv1.AuditStatus, err error) {
	err = p.perform(ctx, who, action{
		name: "audit.set_retention", needs: AuditManage, inputs: details{"days": req.Days},
		invalid: checkRange("the retention in days", req.Days, limits.MinAuditDays, limits.MaxAuditDays),
		intend: func(ctx context.Context, q *db.Queries) error {
			return q.SetAuditRetention(ctx, db.SetAuditRetentionParams{OrgID: who.orgID, Days: req.Days})
		},
		act: func(ctx context.Context, _ details) (err error) {
			p.catchUp(ctx, who.orgID)
			if err = p.trail.Warn(ctx, who.orgID); err == nil {
				status, err = p.auditStatus(ctx, who.orgID)
			}
			return err
		},
	})
	return answer(status, err)
}

// GetAuditKey returns the public key of checkpoints and receipts, and the former ones.
func (p *Plane) GetAuditKey(ctx context.Context, who Actor, _ *hutchv1.GetAuditKeyRequest) (*hutchv1.GetAuditKeyResponse, error) {
	return answer(&hutchv1.GetAuditKeyResponse{Key: p.trail.PublicKey(), Keys: p.trail.PublicKeys()}, p.perform(ctx, who, action{name: "audit.get_key", needs: OrgRead}))
}

// GetAuditCheckpoint signs the org's chain as it is now.
func (p *Plane) GetAuditCheckpoint(ctx context.Context, who Actor, _ *hutchv1.GetAuditCheckpointRequest) (*hutchv1.GetAuditCheckpointResponse, error) {
	res := &hutchv1.GetAuditCheckpointResponse{}
	return answer(res, p.perform(ctx, who, action{name: "audit.get_checkpoint", needs: AuditRead, wide: true, act: func(ctx context.Context, results details) error {
		p.outcomes.flush(ctx)
		e, err := p.trail.Checkpoint(ctx, who.orgID)
		res.Checkpoint, results["record"] = string(e.Line), e.Seq
		return explainTrail(err)
	}}))
}

// VerifyAudit checks the org's whole chain.
func (p *Plane) VerifyAudit(ctx context.Context, who Actor, req *hutchv1.VerifyAuditRequest) (*hutchv1.VerifyAuditResponse, error) {
	v, res := audit.Verifier{Key: p.trail.PublicKeys()}, &hutchv1.VerifyAuditResponse{}
	a := action{name: "audit.verify", needs: AuditRead, wide: true, invalid: checkText("the checkpoint", req.Checkpoint, 16*limits.KiB)}
	if req.Checkpoint != "" && a.invalid == nil {
		var err error
		if v.Kept, err = audit.ParseCheckpoint([]byte(req.Checkpoint)); err != nil {
			a.invalid = invalid("the checkpoint can't be used: %v", err)
		}
	}
	a.act = func(ctx context.Context, results details) error {
		err := p.trail.Export(ctx, who.orgID, trail.Filter{}, func(line []byte) error {
			v.Add(line)
			return nil
		})
		report, broke := v.Finish()
		res.First, res.Last, res.Checkpoints, results["through"] = report.First, report.Last, report.Checkpoints, report.Last
		status, statusErr := p.trail.Status(ctx, who.orgID)
		if status.Tampered {
			statusErr = trail.ErrTampered
		}
		return explainTrail(cmp.Or(err, broke, statusErr))
	}
	return answer(res, p.perform(ctx, who, a))
}

// catchUp seals what has just happened, so that a caller finds what it did a moment ago. If that takes long or fails, it finds less.
func (p *Plane) catchUp(ctx context.Context, orgID string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	p.outcomes.flush(ctx)
	_ = p.trail.Flush(ctx, orgID)
}
