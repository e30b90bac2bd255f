package controlplane

import (
	"context"
	"slices"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/plan"
	"hutch.dev/hutch/internal/policy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func checkTimeout(seconds int32) error {
	return checkRange("timeout_seconds", seconds, 1, limits.MaxTimeoutSeconds)
}

// What a timeout does.
const (
	onTimeoutPause     = "pause"
	onTimeoutTerminate = "terminate"
)

// checkOnTimeout takes an empty one for the default.
func checkOnTimeout(action string) error {
	if action != "" && action != onTimeoutPause && action != onTimeoutTerminate {
		return invalid("on_timeout is %.30q", action).Remedy("Use %q or %q.", onTimeoutPause, onTimeoutTerminate)
	}
	return nil
}

// SetTimeout sets a sandbox's timeout, counted from now or from its resume.
func (p *Plane) SetTimeout(ctx context.Context, who Actor, req *hutchv1.SetTimeoutRequest) (*hutchv1.Sandbox, error) {
	return sandboxMessage(p.setTimeout(ctx, who, req, false))
}

// ExtendTimeout is SetTimeout, but leaves a running sandbox that has longer as it is.
func (p *Plane) ExtendTimeout(ctx context.Context, who Actor, req *hutchv1.SetTimeoutRequest) (*hutchv1.Sandbox, error) {
	return sandboxMessage(p.setTimeout(ctx, who, req, true))
}

func (p *Plane) setTimeout(ctx context.Context, who Actor, req *hutchv1.SetTimeoutRequest, onlyLonger bool) (row db.Sandbox, err error) {
	err = p.perform(ctx, who, onSandbox(action{
		name: "sandbox.set_timeout", needs: SandboxManage, sandbox: req.SandboxId,
		inputs: details{"timeout_seconds": req.TimeoutSeconds}, invalid: checkTimeout(req.TimeoutSeconds),
		limits: func(ctx context.Context) error { return p.checkNewTimeout(ctx, who, req.SandboxId, req.TimeoutSeconds) },
		act: func(context.Context, details) error {
			if !live(row) {
				return notRunning(row)
			}
			return nil
		},
	}, &row, func(ctx context.Context, q *db.Queries) (db.Sandbox, error) {
		return q.SetSandboxTimeout(ctx, db.SetSandboxTimeoutParams{
			OrgID: who.orgID, Project: who.project, ID: req.SandboxId, TimeoutSeconds: req.TimeoutSeconds, OnlyLonger: onlyLonger,
		})
	}))
	return row, err
}

// FitTimeout returns as much of another protocol's default timeout as a's plan and caps allow.
func (a Actor) FitTimeout(usual int32) int32 { return a.bounds().fit(usual, 1, plan.SandboxSeconds) }

// FreeTimeout returns as much of such a default as who could set on a sandbox with no rule in the way, which may be zero.
func (p *Plane) FreeTimeout(ctx context.Context, who Actor, id string, usual int32) (int32, error) {
	ctx, cancel := detached(ctx)
	defer cancel()
	row, bs, err := p.boundedSandbox(ctx, who, id)
	if err != nil {
		return 0, err
	}
	seconds := slices.Concat(who.bounds(), bs).fit(usual, 1, plan.SandboxSeconds)
	if left := bs.leftOfRun(row); left != nil {
		seconds = int32(max(0, min(int64(seconds), *left-2))) // The run goes on meanwhile.
	}
	facts, err := p.facts(ctx, who.orgID, who.project, id)
	if err != nil {
		return 0, err
	}
	return p.unlessHeldBack(ctx, who, facts, seconds)
}

func (p *Plane) unlessHeldBack(ctx context.Context, who Actor, sandbox *sandboxFacts, seconds int32) (int32, error) {
	org, err := p.orgPolicy(ctx, who.orgID, who.policyEpoch)
	if err != nil || !who.Can(SandboxManage) {
		return 0, err
	}
	setting := policy.Action{Name: "sandbox.set_timeout", Attributes: details{"timeout_seconds": seconds}}
	if rule, err := p.holdsBack(ctx, who, org, sandbox, []policy.Action{setting}); err != nil || rule != "" {
		return 0, err
	}
	return seconds, nil
}
