package controlplane

import (
	"cmp"
	"context"
	"encoding/json"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// ResumeSandbox resumes a sandbox, or returns one that runs as it is.
func (p *Plane) ResumeSandbox(ctx context.Context, who Actor, req *hutchv1.ResumeSandboxRequest) (*hutchv1.Sandbox, error) {
	a := action{name: "sandbox.resume", needs: SandboxManage, sandbox: req.SandboxId, inputs: details{"memory": req.Memory}}
	a.totals = p.foreseeResume(who, req.SandboxId)
	return sandboxMessage(p.onOwnSandbox(ctx, who, a, func(ctx context.Context, row *db.Sandbox, results details) error {
		return p.resume(ctx, row, req.Memory, results)
	}))
}

// resume follows a node that turns out to be full by another.
func (p *Plane) resume(ctx context.Context, row *db.Sandbox, memory *bool, results details) (err error) {
	var tried []string
	for range limits.PlaceTries {
		before := len(tried)
		failure := p.steer(ctx, row, func(at db.Sandbox) (next *db.Sandbox, err error) {
			if at.State == stateRunning {
				return nil, nil
			} else if moving(at) {
				_, err := p.finishMove(ctx, &at)
				return &at, cmp.Or(err, errOvertaken)
			} else if next, err = p.beginResume(ctx, at, at.PauseID, memory, tried...); err == nil {
				tried = append(tried, next.Node)
			}
			return next, err
		})
		if results["restored"] = row.Restored; len(tried) == before && fault.Is(failure, fault.NoCapacity) {
			return cmp.Or(err, failure)
		} else if err = failure; !fault.Is(err, fault.NoCapacity) {
			break
		}
	}
	return err
}

// RollBackSandbox replaces a sandbox's files, and its memory if it can, with those of one of its snapshots.
func (p *Plane) RollBackSandbox(ctx context.Context, who Actor, req *hutchv1.RollBackSandboxRequest) (*hutchv1.Sandbox, error) {
	a := action{
		name: "sandbox.roll_back", needs: SandboxManage, sandbox: req.SandboxId, invalid: checkRequired("snapshot", req.Snapshot, limits.Name),
		inputs: details{"snapshot": req.Snapshot, "memory": req.Memory, "inherit_secrets": req.InheritSecrets},
		totals: p.foreseeResume(who, req.SandboxId),
	}
	return sandboxMessage(p.onOwnSandbox(ctx, who, a, func(ctx context.Context, row *db.Sandbox, results details) error {
		found, err := p.usableSnapshot(ctx, who, req.Snapshot, req.InheritSecrets)
		if err != nil {
			return err
		} else if found.Snapshot.SandboxID != row.ID {
			return invalid("snapshot %.130q is of another sandbox", req.Snapshot).Remedy("Create a new sandbox from it.")
		} else if err := refuseWriter(*row, "rolled back"); err != nil {
			return err
		}
		err = p.steer(ctx, row, func(at db.Sandbox) (*db.Sandbox, error) { return p.beginResume(ctx, at, found.Snapshot.ID, req.Memory) })
		results["restored"] = row.Restored
		return err
	}))
}

// beginResume chooses a node. A sandbox that runs stays on its own.
func (p *Plane) beginResume(ctx context.Context, at db.Sandbox, snapshotID string, memory *bool, but ...string) (*db.Sandbox, error) {
	snapshot, err := p.useSnapshot(ctx, at.OrgID, snapshotID)
	if err != nil {
		return p.unlessResumed(ctx, at, err)
	} else if at.State == statePaused {
		return p.resumeSomewhere(ctx, at, snapshot, memory, but)
	}
	return p.resumeOn(ctx, at, snapshotID, memory, fleet.Placement{})
}

// unlessResumed is for a snapshot that can't be had. A pause's is deleted once it has been resumed.
func (p *Plane) unlessResumed(ctx context.Context, at db.Sandbox, err error) (*db.Sandbox, error) {
	if now := at; p.reread(ctx, &now) == nil && now.Epoch != at.Epoch {
		return &at, errOvertaken
	}
	return nil, err
}

// needOf returns what a node must be to take over a sandbox, or a copy of it.
func needOf(row db.Sandbox) fleet.Need {
	need := fleet.Need{OrgID: row.OrgID, MinTier: row.Tier, Runtime: row.Runtime, Saves: true, VCPU: row.Vcpu, MemoryMiB: row.MemoryMib}
	if _ = json.Unmarshal(row.NodeLabels, &need.Labels); row.TemplateObject == "" {
		need.Digest = row.TemplateDigest
	}
	return need
}

// placeSnapshot prefers a node that can restore the memory, and waits for one that has been silent only briefly.
func (p *Plane) placeSnapshot(need fleet.Need, snapshot db.Snapshot, memory *bool) (place fleet.Placement, err error) {
	need.Prefer = snapshot.Node
	hasMemory := snapshot.Frozen || snapshot.MemoryFit != ""
	if hasMemory && valueOr(memory, true) {
		with := need
		if with.MemoryFit = snapshot.MemoryFit; snapshot.Frozen {
			with.MemoryOn = snapshot.Node
		}
		if place, err = p.fleet.Place(with); failsOver(err) && snapshot.Scope != nil {
			err = fault.From(err).Remedy("Try again shortly, or pass memory=false to start from its files on another node.")
		}
	}
	if valueOr(memory, false) && !hasMemory {
		return place, fault.New(fault.MemoryUnavailable, "there is no memory to restore").Because("Only files were kept.")
	} else if place.Node == nil && (err == nil || memory == nil && fault.Is(err, fault.MemoryUnavailable)) {
		place, err = p.fleet.Place(need)
	}
	if err == nil && snapshot.Scope == nil && place.Node.Name != snapshot.Node {
		if holder, unknown := p.fleet.Node(snapshot.Node); unknown != nil || !holder.Up() {
			return place, fault.New(fault.NodeUnavailable, "the only node that has the snapshot does not answer").Because("It was not yet in the store.")
		}
	}
	return place, err
}

// finishResume takes a sandbox from resuming to running, or back to what it was.
func (p *Plane) finishResume(ctx context.Context, row db.Sandbox) (db.Sandbox, error) {
	req := startRequest(row)
	req.SnapshotId, req.Memory = row.TargetID, memoryWish(row.WantMemory)
	node, err := p.fleet.Node(row.Node)
	if err != nil {
		return row, err
	}
	if req.Bundle, err = p.bundleOf(ctx, row); err != nil {
		return row, err
	}
	res, err := p.launch(ctx, ctx, node, row, req)
	switch {
	case err == nil:
	case ctx.Err() != nil, fault.Is(err, fault.NodeUnavailable) && !node.Answers(ctx):
		// It may have started. One that was frozen would then be lost by giving up, which settleLoss does once the lease is out.
		return row, err
	case row.PauseID == "":
		running, revertErr := p.queries.RunSandbox(ctx, db.RunSandboxParams{OrgID: row.OrgID, ID: row.ID, Epoch: row.Epoch})
		return running, cmp.Or(revertErr, err)
	default:
		paused, revertErr := p.queries.GiveUpResume(ctx, db.GiveUpResumeParams{OrgID: row.OrgID, ID: row.ID, Epoch: row.Epoch})
		// Its node has lost the only copy of its pause.
		if revertErr == nil && !paused.PauseStored && (fault.Is(err, fault.StoreDamaged) || fault.Is(err, fault.SnapshotNotLoaded)) {
			if lost, failure := p.miss(ctx, row.OrgID, row.ID, paused.Epoch); failure == nil {
				return lost, refuseLost(lost)
			}
		}
		return paused, cmp.Or(revertErr, err)
	}
	restored, note := restoredBy(res)
	if moving(row) && restored == keptFiles && node.MemoryFit() == "" {
		note = "Its node was drained, and its runtime carries no memory to another."
	}
	running, err := p.queries.RunSandbox(ctx, db.RunSandboxParams{OrgID: row.OrgID, ID: row.ID, Epoch: row.Epoch, Restored: &restored, Note: &note})
	if err == nil && running.NetworkVersion != row.NetworkVersion {
		_ = p.push(ctx, row.OrgID, row.ID) // Else syncEgress will.
	}
	return running, err
}
