package controlplane

import (
	"bytes"
	"context"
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
	if !bytes.Equal(c.row.RequestDigest, c.params.RequestDigest) && !oneOfDigests(c.row.RequestDigest, c.origin.requests) {
		return fault.New(fault.IdempotencyConflict, "idempotency key %q belongs to another request", *c.params.IdempotencyKey)
	}
	return nil
}

func (c *creation) place(but skips) (fleet.Placement, error) {
	need := c.need()
	need.Skips = but
	return c.placeFor(need)
}

func (c *creation) placeFor(need fleet.Need) (fleet.Placement, error) {
	if c.origin.snapshot != nil {
		return c.placeSnapshot(need, *c.origin.snapshot, c.memory)
	}
	return c.fleet.Place(need)
}

func (c *creation) placeAndStore(ctx context.Context, q *db.Queries) error {
	spokenFor := c.line.nodesSpokenFor()
	store := func(at fleet.Placement) (string, error) { return "", c.insertWhileClaiming(ctx, q, c.paramsOn(at), at) }
	if c.params.Starting { // Its transaction would not outlast a violation.
		store = knock(ctx, q, 1)
	}
	at, err := enterNode(func(refused skips) (fleet.Placement, error) {
		return c.place(func(node string) bool {
			// While there is room for all who wait, one that was given a node can have a better one.
			return refused(node) || node != c.given && len(spokenFor) > 0 && (c.given != "" || isAmong(spokenFor, node))
		})
	}, store)
	if at.Node == nil {
		return c.findFirstTry(ctx, q, c.floor.explain(err))
	} else if err == nil && c.params.Starting {
		c.row, err = q.InsertSandbox(ctx, c.paramsOn(at))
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
func (c *creation) insertWhileClaiming(ctx context.Context, q *db.Queries, params db.InsertSandboxParams, at fleet.Placement) (err error) {
	node := at.Node
	c.unreached = nil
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
		var err error
		// Start asks again, but not a node that is silent, which takes seconds to find out.
		if c.claimed, err = node.Create(ctx, req); fault.Is(err, fault.NodeUnavailable) && time.Since(began) > time.Second {
			c.unreached = err
		}
	}
	var early sync.WaitGroup
	private := len(c.env) > 0 || len(c.loans) > 0 || c.bundle.Issuer != nil || c.origin.stored != nil
	hopeful := false
	if !private && !at.Full {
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
