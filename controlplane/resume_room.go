package controlplane

import (
	"cmp"
	"context"

	"hutch.dev/hutch/controlplane/db"
)

// inRoom runs begin in a transaction that first reserves a paused sandbox's room, and begins its next run.
// The bounds are the sandbox's, as a visitor has none.
func (p *Plane) inRoom(ctx context.Context, at db.Sandbox, begin func(*db.Queries) error) error {
	if at.State != statePaused || moving(at) { // Which has kept its room, and goes on with its run.
		return p.inTransaction(ctx, begin)
	}
	var c claim
	try := func() error {
		o, err := p.orgPolicy(ctx, at.OrgID, latest)
		if err != nil {
			return err
		}
		bs := o.boundsOn(at.Project, at.CreatedBy)
		if err := bs.checkSizeOf(at); err != nil {
			return err
		}
		c = bs.claimToResume(at)
		return p.inTransaction(ctx, func(q *db.Queries) error {
			err := c.take(ctx, q)
			if err == nil && (bs.lifetime() != nil || at.RunEndsAt != nil) {
				err = q.BeginRun(ctx, db.BeginRunParams{OrgID: at.OrgID, ID: at.ID, Seconds: bs.lifetime()})
			}
			if err != nil {
				return err
			}
			return begin(q)
		})
	}
	refusal := try()
	return p.resumeAtHead(ctx, at, c, refusal, try)
}

// foreseeResume is the totals of an action that would resume a sandbox.
func (p *Plane) foreseeResume(who Actor, id string) func(context.Context) error {
	return func(ctx context.Context) error {
		row, bs, err := p.boundedSandbox(ctx, who, id)
		if bs == nil || row.State != statePaused || moving(row) {
			return err
		}
		return cmp.Or(bs.checkSizeOf(row), bs.claimToResume(row).foresee(ctx, p.queries))
	}
}
