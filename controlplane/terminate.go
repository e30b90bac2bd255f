package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/pulse"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// TerminateSandbox ends a sandbox and frees all that it had, once its workspace and its volumes are saved. If that fails
// or its node can't be reached, it is returned as terminating: it takes no more calls, and the reconciler goes on.
func (p *Plane) TerminateSandbox(ctx context.Context, who Actor, req *hutchv1.TerminateSandboxRequest) (*hutchv1.Sandbox, error) {
	return sandboxMessage(p.terminate(ctx, who, req.SandboxId, details{"reason": endRequested, "discard": req.Discard}, func(ctx context.Context, q *db.Queries) (db.Sandbox, error) {
		return q.MarkSandboxTerminating(ctx, db.MarkSandboxTerminatingParams{OrgID: who.orgID, Project: who.project, ID: req.SandboxId, Reason: endRequested, Discard: req.Discard})
	}))
}

// terminate ends the sandbox that mark puts in the terminating state.
func (p *Plane) terminate(ctx context.Context, who Actor, id string, inputs details, mark func(context.Context, *db.Queries) (db.Sandbox, error)) (db.Sandbox, error) {
	var row db.Sandbox
	err := p.perform(ctx, who, onSandbox(action{
		name: "sandbox.terminate", needs: SandboxManage, sandbox: id, inputs: inputs,
		act: func(ctx context.Context, results details) error {
			if results["state"] = row.State; who.id == "" && mustSave(row) {
				return nil // A timer leaves that to the reconciler.
			}
			// Another replica may be saving it, and the caller is to know how that went.
			for row = p.finish(ctx, row); mustSave(row) && row.SaveError == "" && row.LostAt == nil && ctx.Err() == nil; row = p.finish(ctx, row) {
				time.Sleep(50 * time.Millisecond)
				if err := p.reread(ctx, &row); err != nil {
					return err
				}
			}
			results["state"] = row.State
			return nil
		},
	}, &row, mark))
	return row, err
}

func mustSave(row db.Sandbox) bool {
	return row.State == stateTerminating && !row.Discard && row.EndReason != endStartFailed &&
		(row.Filled && row.WorkspaceID != "" || slices.ContainsFunc(mountsOf(row), mount.writable))
}

// finish frees a terminating sandbox. If that fails, it stays terminating for the reconciler.
func (p *Plane) finish(ctx context.Context, row db.Sandbox) db.Sandbox {
	if row.State != stateTerminating || p.stillHelps(ctx, row) {
		return row
	} else if row.LostAt != nil && !storedPause(row) && (row.PausedAt == nil || mustSave(row)) {
		return p.endLost(ctx, row)
	}
	if mustSave(row) {
		if row = p.trySaving(ctx, row); mustSave(row) {
			return row
		}
	}
	node, err := p.fleet.Node(row.Node)
	if err == nil && node.Lost() && !node.Up() {
		err = fault.New(fault.NodeUnavailable, "node %s is lost", node.Name)
	} else if err == nil {
		err = node.Destroy(ctx, row.ID)
	}
	// Nothing of a paused sandbox runs. If its node comes back, what it has is a stray.
	ended := row
	if err == nil || row.PauseID != "" && row.PausedAt != nil {
		ended, err = p.queries.MarkSandboxTerminated(ctx, db.MarkSandboxTerminatedParams{OrgID: row.OrgID, ID: row.ID})
	}
	if err != nil {
		p.config.Log.WarnContext(ctx, "a sandbox is not freed yet", "sandbox", row.ID, "error", err)
		return row
	}
	return ended
}

// trySaving returns the row as it is afterwards. It does nothing while another replica is at it.
func (p *Plane) trySaving(ctx context.Context, row db.Sandbox) db.Sandbox {
	lease := db.TakeSavingParams{OrgID: row.OrgID, ID: row.ID}
	taken, err := p.queries.TakeSaving(ctx, lease)
	if err != nil {
		return row
	} else if !mustSave(taken) {
		return taken
	}
	lease.Renew = true
	defer pulse.Every(time.Second, func() { _, _ = p.queries.TakeSaving(ctx, lease) })()
	note, err := p.saveWork(ctx, &taken)
	if err != nil && ctx.Err() == nil {
		p.config.Log.WarnContext(ctx, "a sandbox's work is not saved yet", "sandbox", row.ID, "error", err)
		note = describe(err)
	}
	if now, err := p.queries.SetSaveOutcome(ctx, db.SetSaveOutcomeParams{OrgID: row.OrgID, ID: row.ID, SaveError: readable(note), Saved: err == nil}); err == nil {
		return now
	}
	return taken
}

func describe(err error) string {
	e := fault.From(err)
	return clip(fmt.Sprintf("%s (%s). %s", e.Message, e.Code, e.Cause))
}

// saveWork commits a terminating sandbox's workspace, and gives its volumes back. The note is about what it did instead.
func (p *Plane) saveWork(ctx context.Context, row *db.Sandbox) (note string, err error) {
	node, err := p.retire(ctx, row)
	if err != nil {
		return "", err
	} else if node == nil {
		return "Its node no longer had it, so only what it had committed is saved.", nil
	}
	if row.WorkspaceID != "" {
		err = p.commitAtEnd(ctx, node, row)
		// No later try would do better, so the files are kept another way.
		if e := fault.From(err); err != nil && e.Code.Describe().Guest && !e.Code.Describe().Retryable() {
			name := "uncommitted-" + row.ID
			note, err = fmt.Sprintf("%s Its files are in the snapshot %s.", describe(err), name), p.keepFiles(ctx, node, *row, name)
		}
		if err != nil {
			return "", err
		}
	}
	return note, p.saveVolumes(ctx, node, *row)
}

func (p *Plane) keepFiles(ctx context.Context, node *fleet.Node, row db.Sandbox, name string) error {
	found, err := p.queries.FindSnapshot(ctx, db.FindSnapshotParams{OrgID: row.OrgID, Project: row.Project, Snapshot: name})
	snapshot := found.Snapshot
	if errors.Is(err, pgx.ErrNoRows) {
		snapshot, err = p.save(ctx, node, row, db.InsertSnapshotParams{Kind: kindNamed, Name: &name},
			&nodev1.SaveSandboxRequest{SnapshotId: ids.New(), Memory: nodev1.Memory_MEMORY_NONE})
	} else if err == nil && snapshot.SandboxID != row.ID {
		err = nameTaken("snapshot", name)
	}
	if err == nil {
		_, err = p.storeSnapshot(ctx, row.OrgID, snapshot.ID)
	}
	return err
}

// retire returns the node on which a sandbox has its files and its agent, and nothing else. One that was paused is
// started so from its snapshot. The node is nil if the files are gone.
func (p *Plane) retire(ctx context.Context, row *db.Sandbox) (*fleet.Node, error) {
	// Past any step that was under way.
	epoch, paused := row.Epoch+1, row.PauseID != "" && row.PausedAt != nil
	node, err := p.fleet.Node(row.Node)
	if err == nil && (node.Up() || !paused) {
		var found bool
		if found, err = node.Retire(ctx, row.ID, epoch); found || err != nil {
			return node, err
		}
	}
	if !paused {
		return nil, err
	}
	snapshot, err := p.useSnapshot(ctx, row.OrgID, row.PauseID)
	if err != nil {
		return nil, err
	}
	need := needOf(*row)
	need.Passing = true
	place, err := p.placeSnapshot(need, snapshot, new(false))
	if err == nil && place.Node.Name != row.Node {
		var moved db.Sandbox
		if moved, err = p.queries.MoveSandbox(ctx, db.MoveSandboxParams{OrgID: row.OrgID, ID: row.ID, Node: place.Node.Name, Tier: place.Status.Tier}); err == nil {
			*row = moved
		}
	}
	if err != nil {
		return nil, err
	}
	req := startRequest(*row)
	req.Epoch, req.SnapshotId, req.Memory, req.Retired = epoch, snapshot.ID, nodev1.Memory_MEMORY_NONE, true
	_, err = p.launch(ctx, ctx, place.Node, *row, req)
	return place.Node, err
}

// abandon ends a sandbox that has failed to start, though its node may have started it all the same.
// What fails here, the reconciler does again.
func (p *Plane) abandon(ctx context.Context, row db.Sandbox) {
	if ending, err := p.queries.AbandonSandbox(ctx, db.AbandonSandboxParams{OrgID: row.OrgID, ID: row.ID, State: row.State, Epoch: row.Epoch, Reason: endStartFailed}); err == nil {
		p.finish(ctx, ending)
	}
}
