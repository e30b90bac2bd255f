// Package reqctx is what a server knows of the request that a context belongs to: its id, its trace, and how it went.
package reqctx

import (
	"context"
	"sync/atomic"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/traceparent"
)

// IDHeader carries a request's id to its caller, and from a replica to a node.
const IDHeader = "Hutch-Request-Id"

// Request is one that a server has taken. It may have several steps, each with an id.
type Request struct {
	// ID is its first step's.
	ID string
	// Caller is the span that it came from, if any.
	Caller traceparent.Parent
	// Begin, if set, is called for the first step, and returns that step's context.
	Begin func(context.Context) context.Context

	begun   atomic.Bool
	trace   atomic.Pointer[traceparent.Parent]
	code    atomic.Pointer[fault.Code]
	subject atomic.Pointer[Subject]
}

// Subject is whom a request's last action concerned.
type Subject struct{ Org, Sandbox string }

type (
	requestKey struct{}
	idKey      struct{}
)

// With returns the request's context.
func With(ctx context.Context, r *Request) context.Context {
	return context.WithValue(ctx, requestKey{}, r)
}

// Of returns nil outside a request.
func Of(ctx context.Context) *Request {
	r, _ := ctx.Value(requestKey{}).(*Request)
	return r
}

// Step gives what follows the id that its records, its log lines and its error carry. A request's first step has the request's own.
func Step(ctx context.Context) (context.Context, string) {
	r := Of(ctx)
	if r == nil || r.begun.Swap(true) {
		id := ids.New()
		return context.WithValue(ctx, idKey{}, id), id
	} else if r.Begin != nil {
		ctx = r.Begin(ctx)
	}
	return context.WithValue(ctx, idKey{}, r.ID), r.ID
}

// StepID returns the id that Step gave, or "".
func StepID(ctx context.Context) string {
	id, _ := ctx.Value(idKey{}).(string)
	return id
}

// ID returns the step's id, or else the request's, or "".
func ID(ctx context.Context) string {
	if id := StepID(ctx); id != "" {
		return id
	} else if r := Of(ctx); r != nil {
		return r.ID
	}
	return ""
}

// Traced notes the span that this server has begun for the request.
func (r *Request) Traced(own traceparent.Parent) { r.trace.Store(&own) }

// Trace returns that span, or else the caller's.
func (r *Request) Trace() traceparent.Parent {
	if own := r.trace.Load(); own != nil {
		return *own
	}
	return r.Caller
}

// Caller returns the traceparent that the request came with, or "".
func Caller(ctx context.Context) string {
	if r := Of(ctx); r != nil {
		return r.Caller.String()
	}
	return ""
}

// Fail notes the error that the caller is told.
func Fail(ctx context.Context, code fault.Code) {
	if r := Of(ctx); r != nil {
		r.code.Store(&code)
	}
}

// Code returns what Fail noted last, or "".
func (r *Request) Code() fault.Code {
	if code := r.code.Load(); code != nil {
		return *code
	}
	return ""
}

// Concerns notes an action's subject.
func Concerns(ctx context.Context, s Subject) {
	if r := Of(ctx); r != nil {
		r.subject.Store(&s)
	}
}

// Subject returns what Concerns noted last.
func (r *Request) Subject() Subject {
	if s := r.subject.Load(); s != nil {
		return *s
	}
	return Subject{}
}
