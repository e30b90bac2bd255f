package hutch

import (
	"context"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Placement says where an org's sandboxes may run.
type Placement = hutchv1.Placement

// Placement returns the org's floors, and the kinds of node that it can use.
func (c *Client) Placement(ctx context.Context) (*Placement, error) {
	return call(ctx, c.placement.GetPlacement, &hutchv1.GetPlacementRequest{})
}

// SetMinTier sets the weakest tier of the org's new sandboxes or, if template isn't empty, of that template's.
// An empty minTier removes the floor. It needs a personal token with the scope org.manage.
func (c *Client) SetMinTier(ctx context.Context, template, minTier string) (*Placement, error) {
	return call(ctx, c.placement.SetMinTier, &hutchv1.SetMinTierRequest{Template: template, MinTier: minTier})
}
