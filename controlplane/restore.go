package controlplane

import (
	"context"
	"errors"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// A restore gives up a lost sandbox's copy, pauses it at its newest snapshot and begins to resume it, all in one transaction.
// From there it is a resume like any other, which whoever finds it finishes.

// pauseRestored is the reason of that pause.
const pauseRestored = "restored"

// RestoreSandbox starts a lost sandbox again from its newest snapshot. For any other, it is a resume.
func (p *Plane) RestoreSandbox(ctx context.Context, who Actor, req *hutchv1.RestoreSandboxRequest) (*hutchv1.Sandbox, error) {
	a := action{
		name: "sandbox.restore", needs: SandboxManage, sandbox: req.SandboxId,
		inputs: details{"memory": req.Memory, "inherit_secrets": req.InheritSecrets}, totals: p.foreseeResume(who, req.SandboxId),
	}
	if !who.Can(ProcessExec) {
		a.invalid = who.lacks("a restore", ProcessExec)
	}
	return sandboxMessage(p.onOwnSandbox(ctx, who, a, func(ctx context.Context, row *db.Sandbox, results details) error {
		for range rivals {
			if !live(*row) {
				return notRunning(*row)
			} else if row.LostAt == nil {
				return p.resumeUnlessSilent(ctx, row, req.Memory, results)
			}
			next, err := p.beginRestore(ctx, who, *row, req, results)
			if err == nil {
				*row = next
				return p.resume(ctx, row, req.Memory, results)
			} else if !errors.Is(err, errOvertaken) {
				return err
			} else if err := p.reread(ctx, row); err != nil {
				return err
			}
		}
		return busy(row.ID)
	}))
}

// resumeUnlessSilent doesn't pass a sandbox off as restored whose node has only just stopped answering.
func (p *Plane) resumeUnlessSilent(ctx context.Context, row *db.Sandbox, memory *bool, results details) error {
	if node, err := p.fleet.Node(row.Node); row.State != statePaused && (err != nil || !node.Answers(ctx)) {
		return holdLease(ctx, p.queries, *row)
	}
	return p.resume(ctx, row, memory, results)
}

func (p *Plane) beginRestore(ctx context.Context, who Actor, at db.Sandbox, req *hutchv1.RestoreSandboxRequest, results details) (next db.Sandbox, err error) {
	source, err := p.restoreSource(ctx, who, at, req.InheritSecrets)
	if err != nil {
		return at, err
	} else if err := holdLease(ctx, p.queries, at); err != nil {
		return at, err
	}
	// With its place, as a sandbox that has nowhere to go is better off waiting for its node.
	_, err = enterNode(func(refused skips) (fleet.Placement, error) {
		need := needOf(at)
		need.Skips = refused
		return p.placeSnapshot(need, source, req.Memory)
	}, func(place fleet.Placement) (_ string, err error) {
		next, err = p.restoreOn(ctx, at, source, req.Memory, place)
		return "", err
	})
	if err == nil {
		results["source"], results["source_id"], results["source_at"] = sourceName(source.Kind), source.ID, source.CreatedAt.UTC()
	}
	return next, err
}

func (p *Plane) restoreOn(ctx context.Context, at db.Sandbox, source db.Snapshot, memory *bool, place fleet.Placement) (next db.Sandbox, err error) {
	pauseID := ids.New()
	err = p.inRoom(ctx, at, func(q *db.Queries) error {
		if err := holdLease(ctx, q, at); err != nil {
			return err
		}
		paused, err := q.PauseAtSource(ctx, db.PauseAtSourceParams{
			OrgID: at.OrgID, ID: at.ID, Epoch: at.Epoch, Missing: at.Missing, PauseID: pauseID, Kept: kept(source.MemoryFit != ""), RevisionID: source.RevisionID,
		})
		if err != nil {
			return err
		} else if _, err := q.CopyAsPause(ctx, db.CopyAsPauseParams{OrgID: at.OrgID, ID: pauseID, SandboxID: at.ID, SourceID: source.ID}); err != nil {
			return err
		} else if err := q.DropUnstoredSnapshots(ctx, db.DropUnstoredSnapshotsParams{OrgID: at.OrgID, SandboxID: at.ID}); err != nil {
			return err
		}
		next, err = q.BeginResume(ctx, db.BeginResumeParams{OrgID: at.OrgID, ID: at.ID, Epoch: paused.Epoch, TargetID: pauseID, Memory: memory})
		if err == nil && place.Node.Name != at.Node {
			next, err = q.MoveSandbox(ctx, db.MoveSandboxParams{OrgID: at.OrgID, ID: at.ID, Node: place.Node.Name, Tier: place.Status.Tier})
		}
		return err
	})
	return next, err
}

// restoreSource has the conditions of a rollback, as it may bring back a secret that has been withdrawn.
func (p *Plane) restoreSource(ctx context.Context, who Actor, row db.Sandbox, inheritSecrets bool) (db.Snapshot, error) {
	source, err := p.queries.GetRestoreSource(ctx, db.GetRestoreSourceParams{OrgID: row.OrgID, SandboxID: row.ID})
	if source.Frozen = false; err != nil {
		return source, whenAbsent(err, fault.New(fault.SnapshotNotFound, "sandbox %s has no snapshot or checkpoint to be restored from", row.ID).
			Because("Its files are only on its node.").Remedy("Wait for the node, or terminate it. Create sandboxes with checkpoint_seconds, so that they have one."))
	} else if source.HasSecrets && source.Kind != kindPause && !inheritSecrets {
		return source, fault.New(fault.SecretsNotInherited, "sandbox %s had been handed a secret's value by the time of its %s", row.ID, sourceName(source.Kind))
	}
	return source, checkBorrower(ctx, p.queries, who, db.Sandbox{OrgID: row.OrgID, Loans: source.Loans})
}
