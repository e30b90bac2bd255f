package controlplane

import (
	"cmp"
	"context"
	"errors"
	"io"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
)

// guestCall is an action that a sandbox's agent carries out.
type guestCall struct {
	action
	request guestproto.Request
	upload  io.Reader
	guestproto.Handlers
	// complete checks that the agent's answer had all that it must, and may add to the outcome's record.
	complete func(results details) bool
	// exits has the denials of a command that has failed added to its exit.
	exits *exits
}

func (p *Plane) callGuest(ctx context.Context, who Actor, c guestCall) error {
	var row db.Sandbox
	load := getSandbox(who, c.sandbox)
	c.act = func(ctx context.Context, results details) error {
		// A starting sandbox is live too: the call waits for it on the node.
		if !live(row) {
			return notRunning(row)
		}
		node, err := p.fleet.Node(row.Node)
		if err == nil {
			err = cmp.Or(checkBuilder(who, row), checkBorrower(ctx, p.queries, who, row))
		}
		if err != nil {
			return err
		}
		if c.exits != nil {
			c.exits.node, c.exits.sandboxID = node, row.ID
		}
		err = node.Call(ctx, row.ID, &c.request, c.upload, c.Handlers)
		if fault.Is(err, fault.TemplateNotLoaded) && row.TemplateObject != "" {
			// The agent has seen nothing of the call. An upload may be partly spent, so that is its caller's to repeat.
			if loadErr := p.reload(ctx, node, row); loadErr != nil {
				err = loadErr
			} else if c.upload == nil {
				err = node.Call(ctx, row.ID, &c.request, nil, c.Handlers)
			}
		}
		if err == nil && c.complete != nil && !c.complete(results) {
			err = errBadAnswer()
		}
		if err != nil && ctx.Err() == nil && fault.From(err).Code.Describe().Retryable() {
			// The usual reason for a broken call is that the sandbox was ended under it.
			if now, loadErr := load(ctx, p.queries); loadErr == nil && (!live(now) || now.State == stateStarting) {
				return notRunning(now)
			}
		}
		return err
	}
	return p.perform(ctx, who, onSandbox(c.action, &row, load))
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
