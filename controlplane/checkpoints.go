package controlplane

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
	"hutch.dev/hutch/internal/pulse"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// A checkpoint is a snapshot of files that only a restore uses. A sandbox has one, which the next replaces once that is stored.

const kindCheckpoint = "checkpoint"

const (
	// checkpointTurn is how long a replica that has died keeps the others from a sandbox's checkpoint.
	checkpointTurn = 15 * time.Second
	// checkpointRetry is the longest wait after a failure, in seconds.
	checkpointRetry = 60
)

// checkpointing is what a policy sees of one.
var checkpointing = policy.Action{Name: "snapshot.create", Attributes: details{"name": kindCheckpoint}}

func checkCheckpoints(who Actor, seconds int32) error {
	if seconds == 0 {
		return nil
	} else if !who.Can(SandboxManage) {
		return who.lacks("checkpoint_seconds", SandboxManage)
	}
	return checkRange("checkpoint_seconds", seconds, limits.MinCheckpointSeconds, limits.MaxTimeoutSeconds)
}

func (p *Plane) runCheckpoints(ctx context.Context, r *repairs) {
	p.every(ctx, time.Second, "take checkpoints", func() error { return p.takeCheckpoints(ctx, r) })
}

func (p *Plane) takeCheckpoints(ctx context.Context, r *repairs) error {
	rows, err := p.queries.ListCheckpointsDue(ctx)
	for _, due := range rows {
		r.startFor(ctx, due.OrgID, due.ID, func() error {
			return whenAbsent(p.checkpointInTurn(ctx, db.Sandbox{OrgID: due.OrgID, Project: due.Project, ID: due.ID}), nil)
		})
	}
	return err
}

// checkpointInTurn takes a sandbox's checkpoint unless another replica is at it, and sets the time of the next.
func (p *Plane) checkpointInTurn(ctx context.Context, row db.Sandbox) error {
	mark, err := p.queries.TakeCheckpointTurn(ctx, db.TakeCheckpointTurnParams{SandboxID: row.ID, Seconds: checkpointTurn.Seconds()})
	if err != nil {
		return err
	} else if err := p.reread(ctx, &row); err != nil {
		return err
	}
	putOff := func(seconds float64) error {
		return p.queries.PutOffCheckpoint(ctx, db.PutOffCheckpointParams{SandboxID: row.ID, Seconds: seconds})
	}
	var failure error
	if canCheckpoint(row) {
		stop := pulse.Every(checkpointTurn/3, func() { _ = putOff(checkpointTurn.Seconds()) })
		failure = p.checkpoint(ctx, row, mark)
		stop()
	}
	if failure == nil && canCheckpoint(row) {
		return putOff(float64(row.CheckpointSeconds))
	}
	// It is no failure to have been paused, ended or frozen meanwhile.
	now := row
	if err = p.reread(ctx, &now); err == nil && failure != nil && canCheckpoint(now) && now.Epoch == row.Epoch && !fault.Is(failure, fault.Suspended) && !errors.Is(failure, errOvertaken) {
		err = p.noteFailedCheckpoint(ctx, row, failure)
	}
	return cmp.Or(err, putOff(float64(min(row.CheckpointSeconds, checkpointRetry))))
}

func canCheckpoint(row db.Sandbox) bool {
	return row.State == stateRunning && row.LostAt == nil && row.SuspendedAt == nil
}

// noteFailedCheckpoint records the first failure of a run of them.
func (p *Plane) noteFailedCheckpoint(ctx context.Context, row db.Sandbox, failure error) error {
	note := readable(describe(failure))
	return p.inTransaction(ctx, func(q *db.Queries) error {
		changed, err := q.SetCheckpointError(ctx, db.SetCheckpointErrorParams{OrgID: row.OrgID, ID: row.ID, CheckpointError: note})
		if err != nil || changed == 0 || row.CheckpointError != "" {
			return err
		}
		p.config.Log.Warn("a checkpoint failed", "sandbox", row.ID, "error", failure)
		return q.InsertRecord(ctx, sandboxEvent(row, "sandbox.checkpoint_failed", details{"code": fault.From(failure).Code, "error": note}))
	})
}

// checkpoint stores the sandbox's files, unless they are still those of mark.
func (p *Plane) checkpoint(ctx context.Context, row db.Sandbox, mark string) error {
	node, err := p.fleet.Node(row.Node)
	if err != nil {
		return err
	} else if err := p.admitCheckpoint(ctx, row); err != nil {
		return err
	}
	set := db.SetCheckpointParams{OrgID: row.OrgID, ID: row.ID, Epoch: row.Epoch, EarlierID: row.CheckpointID, CheckpointID: row.CheckpointID, TakenAt: time.Now()}
	req := &nodev1.SaveSandboxRequest{SandboxId: row.ID, SnapshotId: ids.New(), Memory: nodev1.Memory_MEMORY_NONE, Passing: true, Checkpoint: true, UnlessMark: mark}
	res, err := node.Save(ctx, req)
	if err != nil {
		return err
	} else if res.Unchanged {
		_, err := p.queries.SetCheckpoint(ctx, set)
		return err
	}
	// The node's copy only keeps blocks from being freed. Else the reconciler drops it.
	defer func() { _ = node.DropSnapshot(ctx, req.SnapshotId) }()
	if set.CheckpointID = req.SnapshotId; res.Mark == "" && slices.ContainsFunc(mountsOf(row), mount.writable) {
		return fault.New(fault.CapabilityUnavailable, "the sandbox's node can't put a volume in a checkpoint").Because("It runs an older Hutch.").Remedy("Have the operator upgrade it.")
	}
	return p.storeCheckpoint(ctx, node, row, set, savedParams(db.InsertSnapshotParams{Kind: kindCheckpoint}, row, req, res), res.Mark)
}

func (p *Plane) storeCheckpoint(ctx context.Context, node *fleet.Node, row db.Sandbox, set db.SetCheckpointParams, params db.InsertSnapshotParams, mark string) error {
	snapshot, err := p.queries.InsertSnapshot(ctx, params)
	if err == nil && snapshot.Node != node.Name {
		err = errOvertaken
	} else if err == nil {
		snapshot, err = p.storeSnapshot(ctx, row.OrgID, snapshot.ID)
	}
	if err != nil {
		p.dropSnapshot(ctx, row.OrgID, params.ID)
		return err
	}
	// If this fails, it is swept.
	return p.inTransaction(ctx, func(q *db.Queries) error {
		if _, err := q.SetCheckpoint(ctx, set); err != nil {
			return err
		} else if _, err := q.KeepCheckpoint(ctx, db.KeepCheckpointParams{OrgID: row.OrgID, ID: snapshot.ID}); err != nil {
			return err
		}
		record := sandboxEvent(row, "sandbox.checkpoint", details{"snapshot": snapshot.ID, "bytes": snapshot.Size, "has_secrets": snapshot.HasSecrets})
		record.Outcome = "ok" // Too frequent for the stream of events.
		return cmp.Or(q.DeleteSnapshot(ctx, db.DeleteSnapshotParams{OrgID: row.OrgID, ID: set.EarlierID}),
			q.SetCheckpointMark(ctx, db.SetCheckpointMarkParams{SandboxID: row.ID, Mark: readable(clip(mark))}), q.InsertRecord(ctx, record))
	})
}

// admitCheckpoint judges it as its creator's snapshot. Only a block counts: any approval was given with the create.
func (p *Plane) admitCheckpoint(ctx context.Context, row db.Sandbox) error {
	org, err := p.orgPolicy(ctx, row.OrgID, latest)
	if err != nil {
		return err
	}
	stack, err := p.stack(ctx, org, placesOver(row.Project, row.Lineage))
	if err != nil {
		return err
	} else if len(stack) > 0 && len(row.Lineage) > 0 {
		kind, id, _ := strings.Cut(row.Lineage[len(row.Lineage)-1], ":")
		if d := stack.Decide(circumstances(kind, id, row.Project, factsOf(row)), judged(checkpointing)); d.Tier == policy.Blocked {
			return fault.New(fault.PolicyBlocked, "the rule %q blocks its snapshots", d.Rule)
		}
	}
	return p.checkStorage(ctx, row.OrgID, org.boundsOn(row.Project, row.CreatedBy), 1)
}
