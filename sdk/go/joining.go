package hutch

import (
	"context"
	"iter"
	"time"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// The calls here need the operator's personal token, with the scope installation.operate.

// JoinToken describes a token with which one node can join.
type JoinToken = hutchv1.JoinToken

// JoinOptions are what a token fixes besides the tier.
type JoinOptions struct {
	// Name, and Address as HOST:PORT, are by default the node's to choose.
	Name, Address string
	// Replace lets it take the place of the node that has the name, with that one's sandboxes.
	Replace bool
	Labels  map[string]string
	// Org is one to dedicate the node to.
	Org string
	// Lifetime is an hour by default.
	Lifetime time.Duration
}

// CreateJoinToken makes one for a node of maxTier or a lower one. Its secret is shown only here.
func (c *Client) CreateJoinToken(ctx context.Context, maxTier string, o JoinOptions) (_ *JoinToken, secret string, _ error) {
	res, err := call(ctx, c.joining.CreateJoinToken, &hutchv1.CreateJoinTokenRequest{
		MaxTier: maxTier, Name: o.Name, Address: o.Address, Replace: o.Replace, Labels: o.Labels, Org: o.Org, LifetimeSeconds: seconds(o.Lifetime),
	})
	return res.GetToken(), res.GetSecret(), err
}

// JoinTokens yields them, newest first.
func (c *Client) JoinTokens(ctx context.Context) iter.Seq2[*JoinToken, error] {
	return pages(func(token string) ([]*JoinToken, string, error) {
		res, err := call(ctx, c.joining.ListJoinTokens, &hutchv1.ListJoinTokensRequest{PageToken: token})
		return res.GetTokens(), res.GetNextPageToken(), err
	})
}

// WithdrawJoinToken ends one that has not been used.
func (c *Client) WithdrawJoinToken(ctx context.Context, id string) (*JoinToken, error) {
	return call(ctx, c.joining.WithdrawJoinToken, &hutchv1.WithdrawJoinTokenRequest{Id: id})
}

// RevokeNode shuts a node out, and returns how many sandboxes it holds, which are then lost.
func (c *Client) RevokeNode(ctx context.Context, name string) (sandboxes int, _ error) {
	res, err := call(ctx, c.joining.RevokeNode, &hutchv1.RevokeNodeRequest{Name: name})
	return int(res.GetSandboxes()), err
}

// RemoveNode revokes a node that holds nothing, and frees its name.
func (c *Client) RemoveNode(ctx context.Context, name string) error {
	return onlyError(call(ctx, c.joining.RemoveNode, &hutchv1.RemoveNodeRequest{Name: name}))
}
