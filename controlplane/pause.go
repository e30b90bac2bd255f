package controlplane

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Why a sandbox is paused, besides endRequested and endTimeout.
const pauseIdle = "idle"

// What a pause or a snapshot keeps, and what a start from one restores.
const (
	keptMemory = "memory"
	keptFiles  = "files"
)

func kept(memory bool) string {
	if memory {
		return keptMemory
	}
	return keptFiles
}

func memoryWish(memory *bool) nodev1.Memory {
	if memory == nil {
		return nodev1.Memory_MEMORY_UNSPECIFIED
	} else if *memory {
		return nodev1.Memory_MEMORY_REQUIRED
	}
	return nodev1.Memory_MEMORY_NONE
}

// onOwnSandbox performs an action on a sandbox that has not ended, and that the actor may act in.
func (p *Plane) onOwnSandbox(ctx context.Context, who Actor, a action, act func(context.Context, *db.Sandbox, details) error) (db.Sandbox, error) {
	var row db.Sandbox
	a.act = func(ctx context.Context, results details) error {
		if !live(row) || row.State == stateStarting {
			return notRunning(row)
		} else if err := p.checkUse(ctx, who, row); err != nil {
			return err
		}
		return act(ctx, &row, results)
	}
	err := p.perform(ctx, who, onSandbox(a, &row, getSandbox(who, a.sandbox)))
	return row, err
}

// PauseSandbox pauses a sandbox, or returns one that is paused as it is.
func (p *Plane) PauseSandbox(ctx context.Context, who Actor, req *hutchv1.PauseSandboxRequest) (*hutchv1.Sandbox, error) {
	return sandboxMessage(p.pause(ctx, who, req, endRequested))
}

func (p *Plane) pause(ctx context.Context, who Actor, req *hutchv1.PauseSandboxRequest, reason string) (db.Sandbox, error) {
	a := action{name: "sandbox.pause", needs: SandboxManage, sandbox: req.SandboxId, inputs: details{"reason": reason, "memory": req.Memory}}
	return p.onOwnSandbox(ctx, who, a, func(ctx context.Context, row *db.Sandbox, results details) error {
		if row.Build {
			return invalid("sandbox %s is a build's, and can't be paused", row.ID)
		}
		err := p.steer(ctx, row, func(at db.Sandbox) (*db.Sandbox, error) {
			if moving(at) && reason == endRequested {
				_, err := p.queries.KeepPaused(ctx, db.KeepPausedParams{OrgID: at.OrgID, ID: at.ID, Epoch: at.Epoch})
				return &at, cmp.Or(err, errOvertaken)
			}
			// A timer's pause is for the run that it saw.
			if at.State == statePaused || reason != endRequested && at.Epoch != row.Epoch {
				return nil, nil
			} else if err := p.store.Probe(ctx); err != nil {
				return nil, err
			}
			next, err := p.queries.BeginPause(ctx, db.BeginPauseParams{
				OrgID: at.OrgID, ID: at.ID, Epoch: at.Epoch, PauseID: ids.New(), Reason: reason, Memory: req.Memory, WantStored: req.WaitStored,
			})
			if errors.Is(err, pgx.ErrNoRows) && reason != endRequested {
				return nil, nil
			}
			return &next, err
		})
		if results["kept"] = row.PauseKept; err != nil || row.State != statePaused {
			return err
		} else if req.GetMemory() && row.PauseKept != keptMemory {
			return fault.New(fault.MemoryUnavailable, "sandbox %s is paused already, with its files only", row.ID)
		} else if !req.WaitStored || row.PauseStored {
			return nil
		}
		_, err = p.storeSnapshot(ctx, row.OrgID, row.PauseID)
		row.PauseStored = err == nil
		return err
	})
}

// finishPause takes a sandbox from pausing to paused, or back to running. The node only holds it until the pause is
// committed, so giving up is always safe.
func (p *Plane) finishPause(ctx context.Context, row db.Sandbox) (db.Sandbox, error) {
	node, err := p.fleet.Node(row.Node)
	var snapshot db.Snapshot
	if err == nil {
		snapshot, err = p.save(ctx, node, row, db.InsertSnapshotParams{Kind: kindPause}, &nodev1.SaveSandboxRequest{
			SnapshotId: row.PauseID, Memory: memoryWish(row.WantMemory), HoldEpoch: row.Epoch,
			OnlyIfIdle: row.PauseReason == pauseIdle, Insist: row.PauseReason == endTimeout || row.PauseReason == pauseSuspended ||
				row.PauseReason == pauseDrain && row.WantMemory == nil,
		})
	}
	if err == nil && row.WantStored {
		_, err = p.storeSnapshot(ctx, row.OrgID, snapshot.ID)
	}
	if err != nil {
		running, revertErr := p.queries.RunSandbox(ctx, db.RunSandboxParams{OrgID: row.OrgID, ID: row.ID, Epoch: row.Epoch})
		if revertErr != nil {
			return row, revertErr
		} else if node != nil {
			_ = node.Release(ctx, row.ID, running.Epoch) // Else the next call will, or the reconciler.
		}
		return running, err
	}
	paused, err := p.queries.FinishPause(ctx, db.FinishPauseParams{
		OrgID: row.OrgID, ID: row.ID, Epoch: row.Epoch, Kept: kept(snapshot.Frozen || snapshot.MemoryFit != ""),
	})
	if err != nil {
		return row, err
	} else if !snapshot.Frozen {
		_ = node.DestroyAt(ctx, row.ID, row.Epoch) // Else the reconciler will.
	}
	return paused, nil
}

// save has a node write a snapshot, and stores its row.
func (p *Plane) save(ctx context.Context, node *fleet.Node, row db.Sandbox, params db.InsertSnapshotParams, req *nodev1.SaveSandboxRequest) (db.Snapshot, error) {
	req.SandboxId = row.ID
	res, err := node.Save(ctx, req)
	if err != nil {
		return db.Snapshot{}, err
	}
	return p.queries.InsertSnapshot(ctx, savedParams(params, row, req, res))
}

func savedParams(params db.InsertSnapshotParams, row db.Sandbox, req *nodev1.SaveSandboxRequest, res *nodev1.SaveSandboxResponse) db.InsertSnapshotParams {
	params.ID, params.OrgID, params.SandboxID = req.SnapshotId, row.OrgID, row.ID
	params.MemoryFit, params.Frozen, params.HasSecrets = res.MemoryFit, res.Frozen, res.HasSecrets
	return params
}
