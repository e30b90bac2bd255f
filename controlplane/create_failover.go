package controlplane

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/limits"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// startWhenFree is startOn. A node that had a place may turn out full, short of disk or out of reach, and is then followed
// by the others. A create that waits goes round again until its time is up. What a node has started all the same is a stray.
func (c *creation) startWhenFree(ctx, waiting context.Context, node *fleet.Node) (*fleet.Node, *nodev1.CreateSandboxResponse, error) {
	if c.wait > 0 {
		defer c.attend(ctx, c.row)()
	}
	var tried []string
	for pause := lineTick; ; {
		var res *nodev1.CreateSandboxResponse
		refusal := c.unreached
		if c.unreached = nil; refusal == nil {
			res, refusal = c.startOn(ctx, waiting, node)
		}
		if !failsOver(refusal) {
			return node, res, refusal
		}
		if tried = append(tried, node.Name); len(tried) < limits.PlaceTries {
			if next := c.placeAnew(ctx, slices.Concat(tried, c.line.nodesSpokenFor())); next != nil {
				node = next
				continue
			}
		}
		if time.Until(c.deadline) < pause {
			return node, nil, refusal
		}
		select {
		case <-time.After(pause):
		case <-c.running.Done():
			return node, nil, refusal
		case <-waiting.Done():
			return node, nil, refusal
		}
		tried, pause = nil, min(2*pause, 2*time.Second)
		if err := c.reread(ctx, &c.row); err != nil {
			return node, nil, err
		} else if !live(c.row) {
			return node, nil, endedWhileStarting(c.row)
		} else if c.row.Node != node.Name { // A repeat of the request has placed it anew.
			return node, nil, refusal
		}
	}
}

// placeAnew gives a sandbox that is still starting to another node, or returns nil.
func (c *creation) placeAnew(ctx context.Context, but []string) *fleet.Node {
	at, err := enterNode(func(refused skips) (fleet.Placement, error) {
		return c.place(func(node string) bool { return refused(node) || slices.Contains(but, node) })
	}, func(at fleet.Placement) (string, error) {
		params := c.paramsOn(at)
		row, err := c.queries.PlaceSandboxAnew(ctx, db.PlaceSandboxAnewParams{
			OrgID: c.row.OrgID, ID: c.row.ID, Former: c.row.Node,
			Node: params.Node, Runtime: params.Runtime, Tier: params.Tier, Capabilities: params.Capabilities, TemplateDigest: params.TemplateDigest,
		})
		if err == nil {
			c.row = row
		}
		return "", err
	})
	if err != nil {
		return nil
	}
	return at.Node
}

// paramsOn completes the sandbox's row for a node.
func (c *creation) paramsOn(at fleet.Placement) db.InsertSandboxParams {
	params := c.params
	params.Node, params.Runtime, params.Tier = at.Node.Name, at.Status.Runtime, at.Status.Tier
	params.TemplateDigest, params.Capabilities = cmp.Or(params.TemplateDigest, at.Status.Templates[params.Template]), append([]string{}, at.Status.Capabilities...)
	if s := c.origin.stored; s != nil {
		params.TemplateDigest, params.TemplateObject = s.Digest, s.Object
	}
	return params
}
