package hutch

import (
	"context"
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type (
	// Policy is one version of one level's policy.
	Policy = hutchv1.Policy
	// Ruling is what one rule says of an action.
	Ruling = hutchv1.Ruling
	// Explanation is a decision, and the rulings that it was chosen among.
	Explanation = hutchv1.ExplainPolicyResponse
	// Simulation is what a draft would change.
	Simulation = hutchv1.SimulatePolicyResponse
	// Suggestion is the narrowest rules that allow a run.
	Suggestion = hutchv1.SuggestPolicyResponse
)

// Level is where a policy is. The zero value is the org's.
type Level struct {
	// Name is "system", "org", "project" or "key".
	Name, KeyID string
}

// The levels that need no id.
var (
	SystemLevel  = Level{Name: "system"}
	OrgLevel     = Level{Name: "org"}
	ProjectLevel = Level{Name: "project"}
)

// KeyLevel is the level of one key.
func KeyLevel(id string) Level { return Level{"key", id} }

// CheckPolicy returns the number of a policy's rules and its warnings, or why it can't be applied.
func (c *Client) CheckPolicy(ctx context.Context, source string) (rules int, warnings []string, err error) {
	res, err := call(ctx, c.policies.CheckPolicy, &hutchv1.CheckPolicyRequest{Source: source})
	return int(res.GetRules()), res.GetWarnings(), err
}

// ApplyPolicy stores a new version, which holds everywhere within a second. It takes a person's token.
func (c *Client) ApplyPolicy(ctx context.Context, level Level, source string) (*Policy, error) {
	return call(ctx, c.policies.ApplyPolicy, &hutchv1.ApplyPolicyRequest{Level: level.Name, KeyId: level.KeyID, Source: source})
}

// RemovePolicy leaves a level without one. Its history stays.
func (c *Client) RemovePolicy(ctx context.Context, level Level) (*Policy, error) {
	return call(ctx, c.policies.ApplyPolicy, &hutchv1.ApplyPolicyRequest{Level: level.Name, KeyId: level.KeyID, Remove: true})
}

// Policy returns one version, or the latest for zero.
func (c *Client) Policy(ctx context.Context, level Level, version int64) (*Policy, error) {
	return call(ctx, c.policies.GetPolicy, &hutchv1.GetPolicyRequest{Level: level.Name, KeyId: level.KeyID, Version: version})
}

// Policies yields those in force in the project, the highest first, without their sources.
func (c *Client) Policies(ctx context.Context) iter.Seq2[*Policy, error] {
	return pages(func(string) ([]*Policy, string, error) {
		res, err := call(ctx, c.policies.ListPolicies, &hutchv1.ListPoliciesRequest{})
		return res.GetPolicies(), "", err
	})
}

// PolicyVersions yields a policy's history, newest first, without the sources.
func (c *Client) PolicyVersions(ctx context.Context, level Level) iter.Seq2[*Policy, error] {
	return pages(func(token string) ([]*Policy, string, error) {
		res, err := call(ctx, c.policies.ListPolicyVersions, &hutchv1.ListPolicyVersionsRequest{Level: level.Name, KeyId: level.KeyID, PageToken: token})
		return res.GetVersions(), res.GetNextPageToken(), err
	})
}

// Draft stands in for one level's policy. Without a source, it stands for none.
type Draft struct {
	Level  Level
	Source string
}

func (d *Draft) message() *hutchv1.Draft {
	if d == nil {
		return nil
	}
	return &hutchv1.Draft{Level: d.Level.Name, KeyId: d.Level.KeyID, Source: d.Source}
}

// Question is an action to explain.
type Question struct {
	Action string
	// Attributes have the types that JSON has. Any may be given as text.
	Attributes       map[string]any
	KeyID, SandboxID string
	Draft            *Draft
}

// ExplainPolicy decides on an action without doing it.
func (c *Client) ExplainPolicy(ctx context.Context, q Question) (*Explanation, error) {
	attributes, err := structpb.NewStruct(q.Attributes)
	if err != nil {
		return nil, unsendable(err)
	}
	return call(ctx, c.policies.ExplainPolicy, &hutchv1.ExplainPolicyRequest{
		Action: q.Action, Attributes: attributes, KeyId: q.KeyID, SandboxId: q.SandboxID, Draft: q.Draft.message(),
	})
}

// SimulatePolicy replays the actions since a time, or of the last week, under a draft. They may be those of one sandbox.
func (c *Client) SimulatePolicy(ctx context.Context, draft Draft, since time.Time, sandboxID string) (*Simulation, error) {
	req := &hutchv1.SimulatePolicyRequest{Draft: draft.message(), SandboxId: sandboxID}
	if !since.IsZero() {
		req.Since = timestamppb.New(since)
	}
	return call(ctx, c.policies.SimulatePolicy, req)
}

// SuggestPolicy writes the narrowest rules that allow what the sandboxes did on the network.
func (c *Client) SuggestPolicy(ctx context.Context, sandboxIDs ...string) (*Suggestion, error) {
	return call(ctx, c.policies.SuggestPolicy, &hutchv1.SuggestPolicyRequest{SandboxIds: sandboxIDs})
}

// StarterPolicies returns the sources of those that Hutch comes with, by name.
func (c *Client) StarterPolicies(ctx context.Context) (map[string]string, error) {
	res, err := call(ctx, c.policies.ListStarterPolicies, &hutchv1.ListStarterPoliciesRequest{})
	return res.GetSources(), err
}
