package controlplane

import (
	"cmp"
	"context"
	"errors"
	"io"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/controlplane/workspace"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/reqctx"
)

// guestCall is an action that a sandbox's agent carries out.
type guestCall struct {
	action
	request guestproto.Request
	upload  io.Reader
	guestproto.Handlers
	// complete checks that the agent's answer had all that it must, and may add to the outcome's record.
	complete func(results details) bool
	// conclude has the last word on the call, for an answer that can hold an error.
	conclude func(err error, results details) error
	// exits has the denials of a command that has failed added to its exit.
	exits *exits
	// continues gives the command the caller's trace. A shell or a kernel that outlives the call must not have it.
	continues bool
}

func (p *Plane) callGuest(ctx context.Context, who Actor, c guestCall) error {
	var row db.Sandbox
	if op := c.request.Op; op == guestproto.OpExec || op == guestproto.OpStream || op == guestproto.OpStart {
		c.request.FirstTry, c.starts = firstTry(ctx), &c.request
	}
	if c.continues {
		c.request.Traceparent = reqctx.Caller(ctx)
	}
	if c.upload != nil {
		c.content = &c.upload
	}
	c.act = func(ctx context.Context, results details) error {
		if err := p.checkEntry(ctx, who, row); err != nil {
			return err
		}
		if c.polls {
			return p.peek(ctx, row, c)
		}
		return p.whileAwake(ctx, who, c.name, &row, func(node *fleet.Node) (bool, error) {
			if c.exits != nil {
				c.exits.node, c.exits.sandboxID = node, row.ID
			}
			err := p.agentOn(node, row)(ctx, &c.request, c.upload, c.Handlers)
			if err == nil && c.complete != nil && !c.complete(results) {
				err = errBadAnswer()
			} else if c.conclude != nil {
				err = c.conclude(err, results)
			}
			return refused(err), err
		})
	}
	a := onSandbox(c.action, &row, getSandbox(who, c.sandbox))
	if c.polls {
		a = p.repeatable(ctx, a)
	}
	return p.perform(ctx, who, a)
}

// callAwake is one of several calls of an action.
func (p *Plane) callAwake(ctx context.Context, who Actor, why string, row *db.Sandbox, req *guestproto.Request, upload io.Reader, h guestproto.Handlers) error {
	return p.whileAwake(ctx, who, why, row, func(node *fleet.Node) (bool, error) {
		err := p.agentOn(node, *row)(ctx, req, upload, h)
		return refused(err), err
	})
}

// refused reports whether the agent has seen nothing of a call.
func refused(err error) bool { return errors.As(err, new(fleet.Refusal)) }

// agentOn returns the way to call a sandbox's agent, as the sandbox is.
func (p *Plane) agentOn(node *fleet.Node, row db.Sandbox) workspace.Guest {
	return func(ctx context.Context, req *guestproto.Request, upload io.Reader, h guestproto.Handlers) error {
		return p.withTemplate(ctx, node, row, func() error { return node.Call(ctx, row.ID, req, upload, h) })
	}
}

// withTemplate repeats a call for which the sandbox had to start again, on a node that lacked its template.
func (p *Plane) withTemplate(ctx context.Context, node *fleet.Node, row db.Sandbox, call func() error) error {
	if err := call(); !fault.Is(err, fault.TemplateNotLoaded) || row.TemplateObject == "" {
		return err
	} else if err := p.reload(ctx, node, row); err != nil {
		return err
	}
	return call()
}

// checkEntry is checkUse of a sandbox that takes calls. They wait on the node for one that is starting, unless that start may yet be undone.
func (p *Plane) checkEntry(ctx context.Context, who Actor, row db.Sandbox) error {
	if !live(row) || row.State == stateStarting && row.WorkspaceID+row.OriginID != "" {
		return notRunning(row)
	}
	return p.checkUse(ctx, who, row)
}

// checkUse refuses a credential that may not act in a sandbox.
func (p *Plane) checkUse(ctx context.Context, who Actor, row db.Sandbox) error {
	return cmp.Or(checkBuilder(who, row), checkBorrower(ctx, p.queries, who, row))
}

// checkBuilder keeps a credential from changing what another builds.
func checkBuilder(who Actor, row db.Sandbox) error {
	if row.Build && row.CreatedBy != who.id {
		return fault.New(fault.PermissionDenied, "sandbox %s is a build's", row.ID).
			Because("Only the credential that builds may act in it.").Remedy("Wait for the build, and create a sandbox from its template.")
	}
	return nil
}

func errBadAnswer() error {
	return guestproto.Broken(errors.New("the agent's answer is not one that the call can have"))
}

// answer keeps half an answer from leaving beside an error.
func answer[T any](res *T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return res, nil
}
