package controlplane

import (
	"context"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
)

// A page that is merely open leaves no record, and changes nothing about when a sandbox sleeps.

// repeatable makes a read poll if it is a page's refresh. Its statement then runs alone.
func (p *Plane) repeatable(ctx context.Context, a action) action {
	if !refreshing(ctx) {
		return a
	}
	intend, act := a.intend, a.act
	a.polls, a.intend = true, nil
	a.act = func(ctx context.Context, results details) error {
		reading, cancel := detached(ctx)
		defer cancel()
		if err := intend(reading, p.queries); err != nil || act == nil {
			return err
		}
		return act(ctx, results)
	}
	return a
}

type sleepKey struct{}

// WithoutWaking has calls into a paused sandbox fail with sandbox_paused.
func WithoutWaking(ctx context.Context) context.Context {
	return context.WithValue(ctx, sleepKey{}, true)
}

func letsSleep(ctx context.Context) bool { return ctx.Value(sleepKey{}) != nil }

func asleep(row db.Sandbox) error {
	return fault.New(fault.SandboxPaused, "sandbox %s is %s", row.ID, row.State).Because("Looking at a sandbox doesn't wake it.").Remedy("Resume it.")
}

// peek makes a call that doesn't count as the sandbox's activity.
func (p *Plane) peek(ctx context.Context, row db.Sandbox, c guestCall) error {
	if row.LostAt != nil {
		return refuseLost(row)
	} else if row.State != stateRunning {
		return asleep(row)
	}
	node, err := p.fleet.Node(row.Node)
	if err != nil {
		return err
	}
	return node.Peek(ctx, row.ID, &c.request, c.Handlers)
}
