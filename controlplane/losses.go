package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// A sandbox is lost while its node is, or while that doesn't have it. Its state stays what it was, as it may well be running.

// lossBatch is how many sandboxes one transaction marks.
const lossBatch = 500

// event is the record of something that Hutch has found or done by itself.
func event(who Actor, name, sandboxID string, about details) db.InsertRecordParams {
	r := newRecord(context.Background(), who, action{name: name, sandbox: sandboxID})
	r.Outcome = audit.Event
	r.Details, _ = json.Marshal(about)
	return r.InsertRecordParams
}

func sandboxEvent(row db.Sandbox, name string, about details) db.InsertRecordParams {
	return event(system(row.OrgID, row.Project), name, row.ID, about)
}

// attendLosses makes the sandboxes say what their nodes' rows do, and finishes what a lost node can't.
func (p *Plane) attendLosses(ctx context.Context, r *repairs) error {
	nodes, err := p.queries.ListLostNodes(ctx)
	lose := db.LoseSandboxesParams{Most: lossBatch}
	for _, node := range nodes {
		lose.Nodes = append(lose.Nodes, node.Name)
	}
	for marked := lossBatch; err == nil && len(nodes) > 0 && marked == lossBatch; {
		marked, err = p.markLosses(ctx, func(q *db.Queries) ([]db.Sandbox, error) { return q.LoseSandboxes(ctx, lose) })
	}
	if err != nil {
		return err
	} else if some, err := p.queries.AnyLoss(ctx); !some {
		return err
	}
	for marked := lossBatch; err == nil && marked == lossBatch; {
		marked, err = p.markLosses(ctx, func(q *db.Queries) ([]db.Sandbox, error) { return q.FindSandboxes(ctx, lossBatch) })
	}
	due, listErr := p.queries.ListLossesDue(ctx)
	for _, row := range due {
		r.startFor(ctx, row.OrgID, row.ID, func() error { return whenAbsent(p.settleLoss(ctx, row), nil) })
	}
	return cmp.Or(err, listErr, p.queries.RefreshLosses(ctx))
}

// markLosses records each sandbox that mark has made lost or found, exactly once.
func (p *Plane) markLosses(ctx context.Context, mark func(*db.Queries) ([]db.Sandbox, error)) (count int, err error) {
	err = pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error {
		rows, err := mark(db.New(tx))
		if count = len(rows); err != nil || count == 0 {
			return err
		}
		batch := &pgx.Batch{}
		for _, row := range rows {
			if loss := lossMessage(row); loss != nil && row.EndReason == "" {
				queueRecord(ctx, batch, sandboxEvent(row, "sandbox.lost", details{
					"reason": loss.Reason, "since": row.LostAt.UTC(), "restorable_at": row.RestorableAt.UTC(), "source": loss.Source, "source_id": loss.SourceId, "source_at": row.SourceAt,
				}))
			} else if row.EndReason == "" {
				queueRecord(ctx, batch, sandboxEvent(row, "sandbox.found", details{}))
			}
		}
		return tx.SendBatch(ctx, batch).Close()
	})
	return count, err
}

// markLoss is markLosses for one sandbox. The error is pgx.ErrNoRows if mark finds none.
func (p *Plane) markLoss(ctx context.Context, mark func(*db.Queries) (db.Sandbox, error)) (row db.Sandbox, err error) {
	_, err = p.markLosses(ctx, func(q *db.Queries) (_ []db.Sandbox, err error) {
		row, err = mark(q)
		return []db.Sandbox{row}, err
	})
	return row, err
}

// miss keeps a sandbox that its node doesn't have for a restore. The error is pgx.ErrNoRows if there is nothing to restore it from.
func (p *Plane) miss(ctx context.Context, orgID, id string, epoch int64) (db.Sandbox, error) {
	return p.markLoss(ctx, func(q *db.Queries) (db.Sandbox, error) {
		return q.MissSandbox(ctx, db.MissSandboxParams{OrgID: orgID, ID: id, Epoch: epoch})
	})
}

// unmiss is for one whose node has it after all, as when its disk was mounted late.
func (p *Plane) unmiss(ctx context.Context, orgID, id string, epoch int64) error {
	_, err := p.markLoss(ctx, func(q *db.Queries) (db.Sandbox, error) {
		return q.UnmissSandbox(ctx, db.UnmissSandboxParams{OrgID: orgID, ID: id, Epoch: epoch})
	})
	return whenAbsent(err, nil)
}

func (p *Plane) settleLoss(ctx context.Context, due db.Sandbox) error {
	// It may have waited its turn for long.
	row := due
	if err := p.reread(ctx, &row); err != nil || row.LostAt == nil || row.State != due.State || !row.LostAt.Equal(*due.LostAt) {
		return err
	}
	reason := endLost
	switch {
	case row.State == stateTerminating:
		p.finish(ctx, row)
		return nil
	case row.State == stateStarting && row.ParentID != "":
		return p.abandonFork(ctx, row)
	case row.State == stateStarting:
		reason = endStartFailed
	case row.State == stateResuming && storedPause(row):
		// Nobody was told that it runs, so it is as good as paused.
		_, err := p.markLoss(ctx, func(q *db.Queries) (db.Sandbox, error) {
			if err := holdLease(ctx, q, row); err != nil {
				return row, err
			}
			return q.GiveUpLostResume(ctx, db.GiveUpLostResumeParams{OrgID: row.OrgID, ID: row.ID, Epoch: row.Epoch})
		})
		return unlessLeased(err)
	}
	return p.endAsSystem(ctx, system(row.OrgID, row.Project), row.ID, reason, func(ctx context.Context, q *db.Queries) (db.Sandbox, error) {
		return q.AbandonSandbox(ctx, db.AbandonSandboxParams{OrgID: row.OrgID, ID: row.ID, State: row.State, Epoch: row.Epoch, Reason: reason})
	})
}

func storedPause(row db.Sandbox) bool { return row.PausedAt != nil && row.PauseStored }

// holdLease refuses unless no copy of a sandbox can have a network. Within a transaction, that stays so until its end.
func holdLease(ctx context.Context, q *db.Queries, row db.Sandbox) error {
	lease, err := q.LockLease(ctx, row.Node)
	if row.Missing {
		lease.EndsAt, lease.Lapsed = *row.RestorableAt, !row.RestorableAt.After(lease.At)
	}
	if err != nil || lease.Lapsed && row.LostAt != nil {
		return err
	}
	return fault.New(fault.LeaseHolds, "sandbox %s can't be restored before %s, when its node's lease is out", row.ID, moment(lease.EndsAt)).
		At("", max(time.Second, lease.EndsAt.Sub(lease.At)))
}

func unlessLeased(err error) error {
	if fault.Is(err, fault.LeaseHolds) {
		return nil
	}
	return err
}

// endLost frees a terminating sandbox without its node, once the lease is out. Until then the node may return, and save its work.
func (p *Plane) endLost(ctx context.Context, row db.Sandbox) db.Sandbox {
	params, ended := db.GiveUpEndingParams{OrgID: row.OrgID, ID: row.ID, Node: row.Node}, row
	if mustSave(row) {
		params.Unsaved = "Its node was lost, so only what it had committed is saved, and its volumes are as they were before it."
	}
	err := p.inTransaction(ctx, func(q *db.Queries) (err error) {
		if !row.Missing {
			err = holdLease(ctx, q, row)
		}
		if err == nil {
			_, err = q.GiveUpEnding(ctx, params)
		}
		if err == nil {
			ended, err = q.MarkSandboxTerminated(ctx, db.MarkSandboxTerminatedParams{OrgID: row.OrgID, ID: row.ID})
		}
		return err
	})
	if err == nil {
		return ended
	} else if err = whenAbsent(unlessLeased(err), nil); err != nil {
		p.config.Log.WarnContext(ctx, "a lost sandbox is not freed yet", "sandbox", row.ID, "error", err)
	}
	return row
}

// refuseStale fails a transaction that would keep the work of a copy which has been given up since row was read.
func refuseStale(ctx context.Context, q *db.Queries, row db.Sandbox) error {
	_, err := q.LockUnfenced(ctx, db.LockUnfencedParams{OrgID: row.OrgID, ID: row.ID, FencedEpoch: row.Epoch})
	return whenAbsent(err, fault.New(fault.SandboxLost, "sandbox %s was lost during the call", row.ID).
		Because("It has been restored or terminated since, and nothing more is taken from the copy that was given up.").Remedy("Look at its files, and repeat the call."))
}

func moment(t time.Time) string { return t.UTC().Add(time.Second - 1).Format(time.RFC3339) }

func lossMessage(row db.Sandbox) *hutchv1.Loss {
	if row.LostAt == nil || row.RestorableAt == nil {
		return nil
	}
	loss := &hutchv1.Loss{
		Reason: "unreachable", Since: timestamp(row.LostAt), RestorableAt: timestamp(row.RestorableAt),
		Source: sourceName(valueOr(row.SourceKind, "")), SourceId: valueOr(row.SourceID, ""), SourceAt: timestamp(row.SourceAt), DeleteAt: timestamp(row.DeleteAt),
	}
	if row.Missing {
		loss.Reason = "missing"
	}
	if row.State != statePaused && row.EndReason == "" {
		loss.DeleteAt = timestamppb.New(row.RestorableAt.Add(time.Duration(row.RetentionSeconds) * time.Second))
	}
	return loss
}

func sourceName(kind string) string {
	if kind == kindNamed {
		return "snapshot"
	}
	return kind
}

// refuseLost returns nil for a sandbox that is not lost.
func refuseLost(row db.Sandbox) error {
	loss := lossMessage(row)
	if loss == nil {
		return nil
	}
	e := fault.New(fault.SandboxLost, "sandbox %s is lost: its node has not been heard from since %s", row.ID, moment(*row.LostAt)).
		Because("The node is down, or cut off. If it returns, the sandbox goes on.")
	if row.Missing {
		e = fault.New(fault.SandboxLost, "sandbox %s is lost: its node no longer has it", row.ID).Because("The node has come back without its disk.")
	}
	if loss.Source == "" {
		return e.Remedy("Wait for the node, or terminate it. It has no snapshot or checkpoint to be restored from: checkpoint_seconds gives a new sandbox those.")
	}
	when := ""
	if row.RestorableAt.After(time.Now()) {
		when = fmt.Sprint(" after ", moment(*row.RestorableAt))
	}
	return e.Remedy("Wait, or run `hutch sandbox restore %s`%s. That starts it from its %s of %s, without what it did since.", row.ID, when, loss.Source, moment(*row.SourceAt))
}
