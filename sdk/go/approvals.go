package hutch

import (
	"context"
	"errors"
	"iter"
	"time"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Approval is an action that waits, or has waited, for a person.
type Approval = hutchv1.Approval

// Approvals yields the project's requests, newest first, without their details. The state and the sandbox may be empty.
func (c *Client) Approvals(ctx context.Context, state, sandboxID string) iter.Seq2[*Approval, error] {
	return pages(func(token string) ([]*Approval, string, error) {
		res, err := call(ctx, c.approvals.ListApprovals, &hutchv1.ListApprovalsRequest{State: state, SandboxId: sandboxID, PageToken: token})
		return res.GetApprovals(), res.GetNextPageToken(), err
	})
}

// Approval returns a request, with all that it is about.
func (c *Client) Approval(ctx context.Context, id string) (*Approval, error) {
	return call(ctx, c.approvals.GetApproval, &hutchv1.GetApprovalRequest{Id: id})
}

// AwaitApproval returns a request once it is no longer pending. It outlasts restarts of Hutch.
func (c *Client) AwaitApproval(ctx context.Context, id string) (*Approval, error) {
	for {
		approval, err := call(ctx, c.approvals.GetApproval, &hutchv1.GetApprovalRequest{Id: id, WaitSeconds: 25})
		if e, ok := errors.AsType[*Error](err); ok && (e.Retryable || e.Code == "canceled") {
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		} else if err != nil || approval.State != "pending" {
			return approval, err
		}
	}
}

// Approve lets the action go ahead once. With a duration, its sandbox may also do what the request's Covers says, for that long.
func (c *Client) Approve(ctx context.Context, id string, duration time.Duration) (*Approval, error) {
	return call(ctx, c.approvals.DecideApproval, &hutchv1.DecideApprovalRequest{Id: id, Decision: "approve", ForSeconds: seconds(duration)})
}

// Reject refuses the action. The agent receives the reason.
func (c *Client) Reject(ctx context.Context, id, reason string) (*Approval, error) {
	return call(ctx, c.approvals.DecideApproval, &hutchv1.DecideApprovalRequest{Id: id, Decision: "reject", Note: reason})
}
