package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const (
	stateStarting    = "starting"
	stateRunning     = "running"
	statePausing     = "pausing"
	statePaused      = "paused"
	stateResuming    = "resuming"
	stateTerminating = "terminating"
	stateTerminated  = "terminated"
)

// States are all of a sandbox's states, in order.
var States = []string{stateStarting, stateRunning, statePausing, statePaused, stateResuming, stateTerminating, stateTerminated}

const (
	endRequested   = "requested"
	endTimeout     = "timeout"
	endRetention   = "retention"
	endStartFailed = "start_failed"
	endLost        = "lost"
)

var endCauses = map[string]string{
	endRequested:   "It was terminated on request.",
	endTimeout:     "Its timeout passed.",
	endRetention:   "It was paused for longer than its retention.",
	endStartFailed: "Its node could not start it.",
	endLost:        "Its node no longer has it, or was lost for longer than its retention.",
}

func notRunning(row db.Sandbox) error {
	if live(row) {
		return fault.New(fault.SandboxNotRunning, "sandbox %s is still starting", row.ID).
			Because("The request that creates it has not returned.").Remedy("Wait for that request.")
	}
	reason := cmp.Or(row.EndReason, endTimeout)
	e := fault.New(fault.SandboxNotRunning, "sandbox %s has ended (%s)", row.ID, reason).Because("%s", endCauses[reason])
	if reason == endTimeout {
		e = e.Remedy("Create a new sandbox with a longer timeout, or extend it in time.")
	}
	return e
}

// live allows for a timeout that has passed since the reconciler last looked. That of one which waits to be restored is put off.
func live(row db.Sandbox) bool {
	return row.EndReason == "" && (row.OnTimeout == onTimeoutPause || row.LostAt != nil && row.SourceID != nil || row.ExpiresAt.After(time.Now()))
}

func noSandbox(id string) error {
	return fault.New(fault.SandboxNotFound, "there is no sandbox %.30q", id)
}

// onSandbox completes an action with the statement that loads, or changes, its sandbox.
// Every such statement names the org, so another's sandbox looks absent.
func onSandbox(a action, row *db.Sandbox, statement func(context.Context, *db.Queries) (db.Sandbox, error)) action {
	a.intend = func(ctx context.Context, q *db.Queries) (err error) {
		if !ids.Valid(a.sandbox) {
			return noSandbox(a.sandbox)
		}
		if *row, err = statement(ctx, q); err != nil {
			return whenAbsent(err, noSandbox(a.sandbox))
		}
		return nil
	}
	return a
}

func getSandbox(who Actor, id string) func(context.Context, *db.Queries) (db.Sandbox, error) {
	return func(ctx context.Context, q *db.Queries) (db.Sandbox, error) {
		return q.GetSandbox(ctx, db.GetSandboxParams{OrgID: who.orgID, Project: who.project, ID: id})
	}
}

// GetSandbox returns a sandbox, ended or not.
func (p *Plane) GetSandbox(ctx context.Context, who Actor, req *hutchv1.GetSandboxRequest) (*hutchv1.Sandbox, error) {
	return sandboxMessage(p.loadSandbox(ctx, who, req.SandboxId))
}

func (p *Plane) loadSandbox(ctx context.Context, who Actor, id string) (row db.Sandbox, err error) {
	a := action{name: "sandbox.get", needs: SandboxRead, sandbox: id}
	err = p.perform(ctx, who, p.repeatable(ctx, onSandbox(a, &row, getSandbox(who, id))))
	return row, err
}

// labels encodes metadata as a JSON object, even when there is none.
func labels(metadata map[string]string) []byte {
	if len(metadata) == 0 {
		return []byte("{}")
	}
	encoded, _ := json.Marshal(metadata)
	return encoded
}

func names(env map[string]string) []string { return slices.Sorted(maps.Keys(env)) }
