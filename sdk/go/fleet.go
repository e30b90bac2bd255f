package hutch

import (
	"context"
	"iter"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// The calls here need the operator's personal token, with the scope installation.operate.

// Node is a host of sandboxes.
type Node = hutchv1.Node

// NodeFilter narrows the list of nodes.
type NodeFilter struct {
	// Search is a part of a name, or a label as KEY=value.
	Search string
	// PageSize is how many are fetched at a time.
	PageSize int32
}

// NodeChange is a change to a node's settings. A zero field changes nothing.
type NodeChange struct {
	// Labels are set after Unlabel's keys are removed.
	Labels  map[string]string
	Unlabel []string
	// Org dedicates the node to an org or, if it points to "", opens it to all.
	Org *string
	// Cap is the most sandboxes that it may have. If it points to zero, there is no cap.
	Cap *int32
	// MaxTier is the highest that it is believed to have. Address, as HOST:PORT, keeps it from giving another.
	MaxTier, Address string
}

// DrainOptions are for DrainNode.
type DrainOptions struct {
	// AllowRestart also moves the sandboxes whose memory no other node can restore. They start from their files.
	AllowRestart bool
}

// Nodes yields the installation's nodes, by name.
func (c *Client) Nodes(ctx context.Context, f NodeFilter) iter.Seq2[*Node, error] {
	return pages(func(token string) ([]*Node, string, error) {
		res, err := call(ctx, c.fleet.ListNodes, &hutchv1.ListNodesRequest{Search: f.Search, PageSize: f.PageSize, PageToken: token})
		return res.GetNodes(), res.GetNextPageToken(), err
	})
}

// Node returns one, with the sandboxes that its drain can't move.
func (c *Client) Node(ctx context.Context, name string) (*Node, error) {
	return call(ctx, c.fleet.GetNode, &hutchv1.GetNodeRequest{Name: name})
}

// UpdateNode changes a node's labels, its dedication or its cap.
func (c *Client) UpdateNode(ctx context.Context, name string, change NodeChange) (*Node, error) {
	return call(ctx, c.fleet.UpdateNode, &hutchv1.UpdateNodeRequest{Name: name, Labels: change.Labels, Unlabel: change.Unlabel, Org: change.Org, Cap: change.Cap, MaxTier: change.MaxTier, Address: change.Address})
}

// CordonNode closes a node to new sandboxes.
func (c *Client) CordonNode(ctx context.Context, name string) (*Node, error) {
	return call(ctx, c.fleet.CordonNode, &hutchv1.CordonNodeRequest{Name: name})
}

// UncordonNode opens it again, and ends its drain.
func (c *Client) UncordonNode(ctx context.Context, name string) (*Node, error) {
	return call(ctx, c.fleet.UncordonNode, &hutchv1.UncordonNodeRequest{Name: name})
}

// DrainNode cordons a node and has its sandboxes moved. It doesn't wait: Node says how far that has come.
func (c *Client) DrainNode(ctx context.Context, name string, options DrainOptions) (*Node, error) {
	return call(ctx, c.fleet.DrainNode, &hutchv1.DrainNodeRequest{Name: name, AllowRestart: options.AllowRestart})
}
