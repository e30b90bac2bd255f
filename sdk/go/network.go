package hutch

import (
	"cmp"
	"context"
	"iter"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type (
	// Rules say what a sandbox may reach.
	Rules = hutchv1.NetworkRules
	// Denial is something that a sandbox tried, and was refused.
	Denial = hutchv1.Denial
	// Connection is a connection, a DNS query, or an HTTP request that a rule or a secret applied to.
	Connection = hutchv1.Connection
	// NetworkPolicy is a project's ceilings, defaults and grants.
	NetworkPolicy = hutchv1.NetworkPolicy
)

// Allow returns an allowlist.
func Allow(entries ...string) *Rules { return &Rules{Allow: entries} }

// SetNetwork replaces the sandbox's rules. It returns when connections that they don't allow are cut.
func (s *Sandbox) SetNetwork(ctx context.Context, rules *Rules) (*Rules, error) {
	return call(ctx, s.client.network.UpdateNetwork, &hutchv1.UpdateNetworkRequest{SandboxId: s.ID, Replace: cmp.Or(rules, &Rules{})})
}

// ChangeNetwork adds some rules and removes others, all at once. Either may be nil. A mode in add is the new mode.
func (s *Sandbox) ChangeNetwork(ctx context.Context, add, remove *Rules) (*Rules, error) {
	return call(ctx, s.client.network.UpdateNetwork, &hutchv1.UpdateNetworkRequest{SandboxId: s.ID, Add: add, Remove: remove})
}

// Connections yields what the sandbox did on the network, newest first. A verdict that isn't empty narrows that.
func (s *Sandbox) Connections(ctx context.Context, verdict string) iter.Seq2[*Connection, error] {
	return pages(func(token string) ([]*Connection, string, error) {
		res, err := call(ctx, s.client.network.ListConnections, &hutchv1.ListConnectionsRequest{SandboxId: s.ID, Verdict: verdict, PageSize: 1000, PageToken: token})
		return res.GetConnections(), res.GetNextPageToken(), err
	})
}

// Traffic returns the bytes that the sandbox has sent and received in its life.
func (s *Sandbox) Traffic(ctx context.Context) (sent, received int64, err error) {
	res, err := call(ctx, s.client.network.ListConnections, &hutchv1.ListConnectionsRequest{SandboxId: s.ID, PageSize: 1})
	return res.GetBytesSent(), res.GetBytesReceived(), err
}

// PolicyKind is one of the sets of rules that an org's people keep.
type PolicyKind string

// The kinds. A ceiling bounds every sandbox's rules, and a default is for those created without any.
const (
	OrgCeiling     PolicyKind = "org_ceiling"
	ProjectCeiling PolicyKind = "project_ceiling"
	DefaultRules   PolicyKind = "default"
)

// NetworkPolicy returns what holds for the client's project.
func (c *Client) NetworkPolicy(ctx context.Context) (*NetworkPolicy, error) {
	return call(ctx, c.network.GetNetworkPolicy, &hutchv1.GetNetworkPolicyRequest{})
}

// SetNetworkPolicy sets a ceiling or a default or, with nil rules, removes it. A template makes a default that template's.
// It needs a personal token with the scope org.manage.
func (c *Client) SetNetworkPolicy(ctx context.Context, kind PolicyKind, template string, rules *Rules) (*NetworkPolicy, error) {
	return call(ctx, c.network.SetNetworkPolicy, &hutchv1.SetNetworkPolicyRequest{Kind: string(kind), Template: template, Rules: rules})
}
