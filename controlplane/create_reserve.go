package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
)

// reserve chooses a node and stores the sandbox, or finds the one that an earlier try of the request stored.
func (c *creation) reserve(ctx context.Context, q *db.Queries) error {
	err := c.placeAndStore(ctx, q)
	if violation(err).ConstraintName != dedication {
		return err
	}
	// A node has been dedicated since this replica last looked.
	if _, err := c.survey(ctx); err != nil {
		return err
	}
	return c.placeAndStore(ctx, q)
}

// reserveWithParts is reserve for a sandbox that has a snapshot, a workspace or volumes. It is stored as starting.
func (c *creation) reserveWithParts(ctx context.Context, q *db.Queries, revision string) error {
	if c.params.Claim != nil { // Before any row, as everywhere.
		if err := q.LockQuota(ctx, c.params.OrgID); err != nil {
			return err
		}
	}
	err := c.attachVolumes(ctx, q)
	if err == nil {
		err = c.attachWorkspace(ctx, q, revision)
	}
	if err != nil {
		return c.findFirstTry(ctx, q, err) // Which may be what has the volume.
	}
	return c.placeAndStore(ctx, q)
}

// findFirstTry returns otherwise unless the request is a repeat.
func (c *creation) findFirstTry(ctx context.Context, q *db.Queries, otherwise error) (err error) {
	c.row, err = q.GetSandboxByIdempotencyKey(ctx, db.GetSandboxByIdempotencyKeyParams{
		OrgID: c.params.OrgID, Project: c.params.Project, IdempotencyKey: c.params.IdempotencyKey,
	})
	if err != nil {
		return whenAbsent(err, otherwise)
	}
	return c.checkRepeat()
}

func (c *creation) checkRepeat() error {
	if !bytes.Equal(c.row.RequestDigest, c.params.RequestDigest) {
		return fault.New(fault.IdempotencyConflict, "idempotency key %q belongs to another request", *c.params.IdempotencyKey)
	}
	return nil
}

func (c *creation) place(skips func(node string) bool) (fleet.Placement, error) {
	need := c.need()
	if need.Skips = skips; c.origin.snapshot != nil {
		return c.placeSnapshot(need, *c.origin.snapshot, c.memory)
	}
	return c.fleet.Place(need)
}

func (c *creation) placeAndStore(ctx context.Context, q *db.Queries) error {
	spokenFor := c.line.nodesSpokenFor()
	place, err := c.place(func(node string) bool {
		return c.given != "" && node != c.given || c.given == "" && slices.Contains(spokenFor, node)
	})
	if err != nil {
		return c.findFirstTry(ctx, q, c.floor.explain(err))
	}
	params := c.params
	params.Node, params.Runtime, params.Tier = place.Node.Name, place.Status.Runtime, place.Status.Tier
	params.TemplateDigest, params.Capabilities = cmp.Or(params.TemplateDigest, place.Status.Templates[params.Template]), append([]string{}, place.Status.Capabilities...)
	if s := c.origin.stored; s != nil {
		params.TemplateDigest, params.TemplateObject = s.Digest, s.Object
	}
	if params.Starting {
		c.row, err = q.InsertSandbox(ctx, params)
	} else {
		err = c.insertWhileClaiming(ctx, q, params, place.Node)
	}
	if err != nil {
		return c.room.explain(err)
	}
	return c.checkRepeat()
}

// insertWhileClaiming stores the sandbox as running while the node is asked for a pooled box, so that the usual
// create waits for one commit and nothing else. A claim is the one thing that doesn't wait for its record:
// the box runs nothing, and can't be reached, without its row. One with env, secrets, an issuer or a tenant's template
// does wait, as only the commit shows that the node is still one for this org. So does one that may well be refused.
func (c *creation) insertWhileClaiming(ctx context.Context, q *db.Queries, params db.InsertSandboxParams, node *fleet.Node) (err error) {
	// They take turns at the org's lock anyway. If a flood of them queued for its connections instead, the few that it lets
	// through would start behind all the rest, and so late that the reconciler takes them for lost.
	stored := func() {}
	if c.room.limited() {
		if stored, err = c.reserving.Take(ctx, params.OrgID); err != nil {
			return err
		}
	}
	began := time.Now()
	claim := func() {
		req := c.nodeRequest(params.ID, params.TemplateDigest, params.Tier)
		req.OnlyFromPool = true
		c.claimed, _ = node.Create(ctx, req) // If this fails, start asks again.
	}
	var early sync.WaitGroup
	private := len(c.env) > 0 || len(c.loans) > 0 || c.bundle.Issuer != nil || c.origin.stored != nil
	hopeful := false
	if !private {
		var done func()
		if done, hopeful = c.earlyClaims.take(c.room); hopeful {
			defer done()
			early.Go(claim)
		}
	}
	if c.row, err = q.InsertSandbox(ctx, params); violation(err).ConstraintName == noRoom {
		c.earlyClaims.noteRefusal(params.OrgID)
	}
	stored()
	early.Wait()
	if !hopeful && err == nil && c.row.ID == params.ID {
		claim()
	}
	if c.claimed && (err != nil || c.row.ID != params.ID) {
		c.claimed = false
		_ = node.Destroy(ctx, params.ID) // Else the reconciler will.
	}
	// After so slow a commit, the reconciler may have taken the box for a stray.
	c.claimed = c.claimed && time.Since(began) < startGrace/2
	return err
}
