package controlplane

import (
	"context"

	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/reqctx"
)

type callKey struct{}

// WithRequestID gives a request the id that its records, its log lines and its error carry.
func WithRequestID(ctx context.Context) (context.Context, string) { return reqctx.Step(ctx) }

// RequestID returns the id that WithRequestID gave, or "".
func RequestID(ctx context.Context) string { return reqctx.StepID(ctx) }

// call is what an approval needs to know of the request that an action is a part of.
type call struct {
	message proto.Message
	// begun means that a repeat of the request would do something twice. Its actions then wait for their approvals.
	begun bool
	// onPending, if set, is told of each such wait.
	onPending func(*fault.Error)
}

// WithCall gives the whole request, which an approver then sees and an approval is bound to.
func WithCall(ctx context.Context, message proto.Message) context.Context {
	return context.WithValue(ctx, callKey{}, &call{message: message})
}

// WithWaitingCall is WithCall for a client that can't repeat a request. The action waits for its approval, and tells onPending.
func WithWaitingCall(ctx context.Context, message proto.Message, onPending func(*fault.Error)) context.Context {
	return context.WithValue(ctx, callKey{}, &call{message: message, begun: true, onPending: onPending})
}

// inFlight is for the actions within another.
func inFlight(ctx context.Context) context.Context {
	return context.WithValue(context.WithValue(ctx, countingKey{}, counted), callKey{}, &call{begun: true})
}

func callOf(ctx context.Context) *call {
	if c, ok := ctx.Value(callKey{}).(*call); ok {
		return c
	}
	return &call{}
}

type refreshKey struct{}

// AsRefresh marks the request with which a live page reads again what it has shown.
func AsRefresh(ctx context.Context) context.Context {
	return context.WithValue(ctx, refreshKey{}, true)
}

func refreshing(ctx context.Context) bool { return ctx.Value(refreshKey{}) != nil }
