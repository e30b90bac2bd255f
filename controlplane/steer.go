package controlplane

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/pulse"
)

// A pause, a resume and a rollback are each a step: a statement that begins it and raises the sandbox's epoch, calls
// to a node that can be repeated, and a statement that ends it or gives it up. Whoever finds a step under way finishes
// it, so none waits for a replica that has died.

// rivals is how often others may overtake one request.
const rivals = 32

// errOvertaken is what a conditional statement finds when another step has come first.
var errOvertaken = pgx.ErrNoRows

func busy(id string) error {
	return fault.New(fault.SandboxBusy, "sandbox %s keeps changing its state", id)
}

func (p *Plane) reread(ctx context.Context, row *db.Sandbox) error {
	fresh, err := p.queries.GetSandbox(ctx, db.GetSandboxParams{OrgID: row.OrgID, Project: row.Project, ID: row.ID})
	if err == nil {
		*row = fresh
	}
	return err
}

// steer takes one step. Begin is given the sandbox when that is running or paused, and returns nil if there is nothing
// to do, or errOvertaken if it was overtaken. Row is kept current.
func (p *Plane) steer(ctx context.Context, row *db.Sandbox, begin func(db.Sandbox) (*db.Sandbox, error)) error {
	at := *row
	defer func() { *row = at }()
	for range rivals {
		var err error
		own := at.State == stateRunning || at.State == statePaused
		if !live(at) || at.State == stateStarting {
			return notRunning(at)
		} else if at.LostAt != nil {
			return refuseLost(at)
		} else if own {
			var next *db.Sandbox
			if next, err = begin(at); next == nil || err != nil && !errors.Is(err, errOvertaken) {
				return err
			} else if err == nil {
				at = *next
			}
		}
		if err == nil {
			began := at
			// Another's step that fails is not this caller's failure, unless it stays in the way.
			if at, err = p.settle(ctx, began); !errors.Is(err, errOvertaken) && (own || at.Epoch == began.Epoch && at.State == began.State) {
				return err
			} else if err := p.reread(ctx, &at); err != nil {
				return err
			} else if own && at.Epoch == began.Epoch && live(at) { // Another replica has finished it.
				return nil
			}
		} else if err := p.reread(ctx, &at); err != nil {
			return err
		}
	}
	return busy(at.ID)
}

// settle finishes the step that row is in, or gives it up. The error is errOvertaken if someone else has.
func (p *Plane) settle(ctx context.Context, row db.Sandbox) (db.Sandbox, error) {
	settled, err := p.steps.Do(ctx, fmt.Sprint(row.ID, row.Epoch), func() (db.Sandbox, error) {
		// A caller who hangs up doesn't leave it half done. Only a replica that stops does.
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(p.working, cancel)()
		defer p.attend(ctx, row)()
		if row.State == statePausing {
			return p.finishPause(ctx, row)
		}
		return p.finishResume(ctx, row)
	})
	if settled.ID == "" {
		return row, err
	}
	return settled, err
}

// attend keeps the reconciler from taking a sandbox's replica for dead.
func (p *Plane) attend(ctx context.Context, row db.Sandbox) (stop func()) {
	return pulse.Every(startGrace/4, func() { _ = p.queries.AttendSandbox(ctx, db.AttendSandboxParams{OrgID: row.OrgID, ID: row.ID}) })
}

// whileAwake runs use on a running sandbox, which it wakes if need be. It does so again for as long as use is turned
// away by a pause. Refused reports that use has had no effect.
func (p *Plane) whileAwake(ctx context.Context, who Actor, why string, row *db.Sandbox, use func(*fleet.Node) (refused bool, err error)) error {
	for range rivals {
		if row.LostAt != nil {
			return refuseLost(*row)
		}
		// Not the caller's to wake: to its org, it runs.
		if _, err := p.finishMove(ctx, row); err != nil {
			return err
		}
		if row.State != stateRunning && row.State != stateStarting {
			if letsSleep(ctx) || staysAsleep(who, *row) {
				return asleep(*row)
			}
			a := action{name: "sandbox.resume", needs: OrgRead, sandbox: row.ID, inputs: details{"woken_by": why}, totals: p.foreseeResume(who, row.ID)}
			a.act = func(ctx context.Context, results details) error { return p.resume(ctx, row, nil, results) }
			if err := p.perform(ctx, who, a); err != nil {
				return err
			}
		}
		node, err := p.fleet.Node(row.Node)
		if err != nil {
			return err
		}
		refused, err := use(node)
		if fault.Is(err, fault.Suspended) && refused {
			if err := p.afterFrozen(ctx, node, *row); err != nil {
				return err
			}
			continue
		}
		held := fault.Is(err, fault.SandboxPaused)
		if err == nil || ctx.Err() != nil || !held && !fault.From(err).Code.Describe().Retryable() {
			return err
		}
		// The usual reason for a broken call is that the sandbox was paused or ended under it.
		before := *row
		moved := p.reread(ctx, row) == nil && row.Epoch != before.Epoch
		switch {
		case !live(*row) || row.State == stateStarting:
			return notRunning(*row)
		case row.LostAt != nil:
			return refuseLost(*row)
		case moved && !refused:
			return interrupted(*row)
		case held && !moved: // For a pause that was given up.
			if err := node.Release(ctx, row.ID, row.Epoch); err != nil {
				return err
			}
		case !moved:
			return err
		}
	}
	return busy(row.ID)
}

var pauseCauses = map[string]string{
	endRequested:    "It was paused on request.",
	endTimeout:      "Its timeout passed.",
	pauseIdle:       "It was idle.",
	pauseSuspended:  "It was suspended.",
	pauseNotResumed: "It was suspended, and could not be resumed afterwards.",
}

func interrupted(row db.Sandbox) error {
	if row.PauseReason == pauseDrain && (row.TargetID == "" || row.TargetID == row.PauseID) {
		return fault.New(fault.SandboxBusy, "sandbox %s was being moved to another node during the call", row.ID).
			Because("The operator drains its node.").Remedy("Repeat the call. A command is joined by its id, and never run twice.")
	}
	e := fault.New(fault.SandboxPaused, "sandbox %s was paused or rolled back during the call", row.ID)
	if row.PauseID != "" {
		e = fault.New(fault.SandboxPaused, "sandbox %s was paused (%s) during the call", row.ID, row.PauseReason).Because("%s", pauseCauses[row.PauseReason])
	}
	return e
}
