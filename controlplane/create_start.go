package controlplane

import (
	"context"
	"errors"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// start has the node start the sandbox, unless a pooled box was claimed. A repeated request asks too,
// as the first one's replica may have died before it could.
func (c *creation) start(ctx context.Context, results details) (err error) {
	// A caller who hangs up may repeat the request, and must then find the sandbox.
	waiting := ctx
	ctx, row := context.WithoutCancel(ctx), c.row
	repeat := row.ID != c.params.ID
	if results["from_pool"] = c.claimed; repeat {
		results["repeats"] = row.ID
		c.bundle = nil // This request's was for another id.
		c.unreached = nil
	}
	if row.EndReason == "" && (repeat || row.CreatedEpoch != c.epoch) {
		defer func() {
			if err == nil {
				err = c.push(ctx, row.OrgID, row.ID)
			}
		}()
	}
	switch {
	case row.EndReason == endStartFailed:
		return fault.New(fault.StartFailed, "the first try of this request failed, and is still being cleaned up")
	case row.EndReason != "" || c.claimed || row.Epoch > 0:
		return nil
	case repeat && c.params.Starting:
		return c.awaitFirstTry(waiting)
	}
	node, err := c.fleet.Node(row.Node)
	if err == nil && !repeat && !c.params.Starting {
		_, err = c.queries.SetSandboxState(ctx, db.SetSandboxStateParams{OrgID: row.OrgID, ID: row.ID, State: stateStarting})
	}
	if err != nil {
		return err
	}
	if repeat && row.TemplateObject != "" {
		if c.origin.stored, err = c.storedImage(ctx, row.OrgID, row.TemplateObject); err != nil {
			return err
		}
	}
	node, res, err := c.startWhenFree(ctx, waiting, node)
	if err != nil {
		row.State = stateStarting
		c.abandon(ctx, row)
		return err
	}
	results["from_pool"] = res.FromPool
	c.row, err = c.setRunning(ctx, node, row, res)
	return err
}

// awaitFirstTry leaves the start to the request that has begun it: a workspace must not be filled twice.
func (c *creation) awaitFirstTry(ctx context.Context) error {
	for c.row.State == stateStarting {
		time.Sleep(50 * time.Millisecond)
		if err := c.reread(ctx, &c.row); err != nil {
			return err
		}
	}
	if c.row.EndReason == endStartFailed {
		return fault.New(fault.StartFailed, "the first try of this request failed")
	}
	return nil
}

func (c *creation) startOn(ctx, waiting context.Context, node *fleet.Node) (*nodev1.CreateSandboxResponse, error) {
	row := c.row
	if c.origin.stored != nil || c.params.Starting {
		defer c.attend(ctx, row)()
	}
	req := c.nodeRequest(row.ID, row.TemplateDigest, row.Tier)
	req.SnapshotId, req.Memory, req.Volumes = row.OriginID, memoryWish(c.memory), startRequest(row).Volumes
	res, err := c.launchWith(ctx, waiting, node, row.OrgID, c.origin.stored, req)
	if err == nil && c.origin.extras != nil {
		err = c.openNewVolumes(ctx, node)
	}
	if err == nil && row.WorkspaceID != "" && !row.Filled {
		err = c.fill(waiting, node)
	}
	return res, err
}

// setRunning ends a start.
func (p *Plane) setRunning(ctx context.Context, node *fleet.Node, row db.Sandbox, res *nodev1.CreateSandboxResponse) (db.Sandbox, error) {
	params := db.SetSandboxStateParams{OrgID: row.OrgID, ID: row.ID, State: stateRunning}
	if row.OriginID != "" {
		params.Restored, params.Note = restoredBy(res)
	}
	now, err := p.queries.SetSandboxState(ctx, params)
	if err != nil {
		return row, err
	} else if now.EndReason != "" {
		// It was terminated meanwhile, perhaps before the node had heard of it.
		return now, errors.Join(endedWhileStarting(now), node.Destroy(ctx, row.ID))
	}
	return now, nil
}

// endedWhileStarting lets the request be repeated if Hutch itself has given the start up, as when its node was lost.
func endedWhileStarting(row db.Sandbox) error {
	if row.EndReason == endStartFailed {
		return fault.New(fault.StartFailed, "the start of sandbox %s was given up", row.ID)
	}
	return notRunning(row)
}
