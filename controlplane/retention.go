package controlplane

import (
	"cmp"
	"context"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/limits"
)

// enforceRetention gives notice of each deletion that is near, and later carries it out.
func (p *Plane) enforceRetention(ctx context.Context, r *repairs) error {
	rows, err := p.queries.ListSandboxesDue(ctx)
	for _, row := range rows {
		who := system(row.OrgID, row.Project)
		r.startFor(ctx, row.OrgID, row.ID, func() error {
			if row.Noticed {
				return p.endAsSystem(ctx, who, row.ID, endRetention, func(ctx context.Context, q *db.Queries) (db.Sandbox, error) {
					return q.EndRetention(ctx, db.EndRetentionParams{OrgID: row.OrgID, ID: row.ID})
				})
			}
			return p.perform(ctx, who, action{
				name: "sandbox.deletion_notice", needs: SandboxManage, sandbox: row.ID,
				intend: func(ctx context.Context, q *db.Queries) error {
					_, err := q.NoticeDeletion(ctx, db.NoticeDeletionParams{OrgID: row.OrgID, ID: row.ID})
					return whenAbsent(err, nil)
				},
			})
		})
	}
	return cmp.Or(err, p.queries.SweepSnapshots(ctx))
}

// SetRetention changes how long a sandbox is kept while paused.
func (p *Plane) SetRetention(ctx context.Context, who Actor, id string, seconds int32) error {
	var row db.Sandbox
	return p.perform(ctx, who, onSandbox(action{
		name: "sandbox.set_retention", needs: SandboxManage, sandbox: id,
		inputs: details{"retention_seconds": seconds}, invalid: checkRange("retention_seconds", seconds, 1, limits.MaxRetentionSeconds),
		act: func(context.Context, details) error {
			if !live(row) {
				return notRunning(row)
			}
			return nil
		},
	}, &row, func(ctx context.Context, q *db.Queries) (db.Sandbox, error) {
		return q.SetSandboxRetention(ctx, db.SetSandboxRetentionParams{OrgID: who.orgID, Project: who.project, ID: id, Seconds: seconds})
	}))
}
