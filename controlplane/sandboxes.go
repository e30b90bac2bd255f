package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const (
	stateStarting    = "starting"
	stateRunning     = "running"
	stateTerminating = "terminating"
	stateTerminated  = "terminated"
)

// States are all of a sandbox's states, in order.
var States = []string{stateStarting, stateRunning, stateTerminating, stateTerminated}

const (
	endRequested   = "requested"
	endTimeout     = "timeout"
	endStartFailed = "start_failed"
	endLost        = "lost"
)

var endCauses = map[string]string{
	endRequested:   "It was terminated on request.",
	endTimeout:     "Its timeout passed.",
	endStartFailed: "Its node could not start it.",
	endLost:        "Its node no longer has it.",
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

// live allows for a timeout that has passed since the reconciler last looked.
func live(row db.Sandbox) bool { return row.EndReason == "" && row.ExpiresAt.After(time.Now()) }

// onSandbox completes an action with the statement that loads, or changes, its sandbox.
// Every such statement names the org, so another's sandbox looks absent.
func onSandbox(a action, row *db.Sandbox, statement func(context.Context, *db.Queries) (db.Sandbox, error)) action {
	absent := func() error { return fault.New(fault.SandboxNotFound, "there is no sandbox %.30q", a.sandbox) }
	a.intend = func(ctx context.Context, q *db.Queries) (err error) {
		if !ids.Valid(a.sandbox) {
			return absent()
		}
		if *row, err = statement(ctx, q); err != nil {
			return whenAbsent(err, absent())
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
	var row db.Sandbox
	a := action{name: "sandbox.get", needs: SandboxRead, sandbox: req.SandboxId}
	err := p.perform(ctx, who, onSandbox(a, &row, getSandbox(who, req.SandboxId)))
	return sandboxMessage(row, err)
}

// ListSandboxes returns a page of the project's sandboxes.
func (p *Plane) ListSandboxes(ctx context.Context, who Actor, req *hutchv1.ListSandboxesRequest) (*hutchv1.ListSandboxesResponse, error) {
	page, invalidPage := parsePage(req.PageSize, req.PageToken)
	states, invalidState := States, error(nil)
	if len(req.States) > 0 {
		states = intersect(States, req.States)
	}
	if i := slices.IndexFunc(req.States, func(s string) bool { return !slices.Contains(States, s) }); i >= 0 {
		invalidState = invalid("there is no state %.30q", req.States[i]).Remedy("Use any of: %s.", strings.Join(States, ", "))
	}
	var rows []db.Sandbox
	err := p.perform(ctx, who, action{
		name: "sandbox.list", needs: SandboxRead,
		invalid: cmp.Or(invalidPage, invalidState, checkText("template", req.Template, limits.Name), checkMetadata(req.Metadata)),
		intend: func(ctx context.Context, q *db.Queries) (err error) {
			rows, err = q.ListSandboxes(ctx, db.ListSandboxesParams{
				OrgID: who.orgID, Project: who.project, States: states, Template: req.Template, Metadata: labels(req.Metadata),
				BeforeTime: page.beforeTime, BeforeID: page.beforeID, PageSize: page.size + 1,
			})
			return err
		},
	})
	if err != nil {
		return nil, err
	}
	res := &hutchv1.ListSandboxesResponse{}
	rows, res.NextPageToken = cutPage(page, rows, func(s db.Sandbox) (time.Time, string) { return s.CreatedAt, s.ID })
	for _, row := range rows {
		message, err := sandboxMessage(row, nil)
		if err != nil {
			return nil, err
		}
		res.Sandboxes = append(res.Sandboxes, message)
	}
	return res, nil
}

func checkTimeout(seconds int32) error {
	return checkRange("timeout_seconds", seconds, 1, limits.MaxTimeoutSeconds)
}

// SetTimeout sets when a sandbox ends, counted from now.
func (p *Plane) SetTimeout(ctx context.Context, who Actor, req *hutchv1.SetTimeoutRequest) (*hutchv1.Sandbox, error) {
	var row db.Sandbox
	err := p.perform(ctx, who, onSandbox(action{
		name: "sandbox.set_timeout", needs: SandboxManage, sandbox: req.SandboxId,
		inputs: details{"timeout_seconds": req.TimeoutSeconds}, invalid: checkTimeout(req.TimeoutSeconds),
		act: func(context.Context, details) error {
			if !live(row) {
				return notRunning(row)
			}
			return nil
		},
	}, &row, func(ctx context.Context, q *db.Queries) (db.Sandbox, error) {
		return q.SetSandboxTimeout(ctx, db.SetSandboxTimeoutParams{OrgID: who.orgID, Project: who.project, ID: req.SandboxId, TimeoutSeconds: req.TimeoutSeconds})
	}))
	return sandboxMessage(row, err)
}

// TerminateSandbox ends a sandbox and frees all that it had. If its node can't be reached, it is returned as
// terminating: it takes no more calls, and is freed when the node is back.
func (p *Plane) TerminateSandbox(ctx context.Context, who Actor, req *hutchv1.TerminateSandboxRequest) (*hutchv1.Sandbox, error) {
	return sandboxMessage(p.terminate(ctx, who, req.SandboxId, endRequested, func(ctx context.Context, q *db.Queries) (db.Sandbox, error) {
		return q.MarkSandboxTerminating(ctx, db.MarkSandboxTerminatingParams{OrgID: who.orgID, Project: who.project, ID: req.SandboxId, Reason: endRequested})
	}))
}

// terminate ends the sandbox that mark puts in the terminating state.
func (p *Plane) terminate(ctx context.Context, who Actor, id, reason string, mark func(context.Context, *db.Queries) (db.Sandbox, error)) (db.Sandbox, error) {
	var row db.Sandbox
	err := p.perform(ctx, who, onSandbox(action{
		name: "sandbox.terminate", needs: SandboxManage, sandbox: id, inputs: details{"reason": reason},
		act: func(ctx context.Context, results details) error {
			row = p.finish(ctx, row)
			results["state"] = row.State
			return nil
		},
	}, &row, mark))
	return row, err
}

// finish frees a terminating sandbox. If that fails, it stays terminating for the reconciler.
func (p *Plane) finish(ctx context.Context, row db.Sandbox) db.Sandbox {
	if row.State != stateTerminating {
		return row
	}
	node, err := p.fleet.Node(row.Node)
	if err == nil {
		err = node.Destroy(ctx, row.ID)
	}
	ended := row
	if err == nil {
		ended, err = p.queries.MarkSandboxTerminated(ctx, db.MarkSandboxTerminatedParams{OrgID: row.OrgID, ID: row.ID})
	}
	if err != nil {
		p.config.Log.Warn("a sandbox is not freed yet", "sandbox", row.ID, "error", err)
		return row
	}
	return ended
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

// sandboxMessage converts a row, unless the action that loaded it failed.
func sandboxMessage(row db.Sandbox, err error) (*hutchv1.Sandbox, error) {
	if err != nil {
		return nil, err
	}
	s := &hutchv1.Sandbox{
		Id: row.ID, Project: row.Project, State: row.State, EndReason: row.EndReason,
		Template: row.Template, Image: row.Image, TemplateDigest: row.TemplateDigest, Runtime: row.Runtime, Tier: row.Tier, Capabilities: row.Capabilities,
		Vcpu: row.Vcpu, MemoryMib: row.MemoryMib, DiskMib: row.DiskMib, Restarts: row.Restarts,
		CreatedAt: timestamppb.New(row.CreatedAt), ExpiresAt: timestamppb.New(row.ExpiresAt), EndedAt: timestamp(row.EndedAt),
	}
	egress, err := egressOf(row)
	s.Network = rulesMessage(egress.rules)
	for _, l := range egress.loans {
		s.Secrets = append(s.Secrets, l.message())
	}
	return s, errors.Join(err, json.Unmarshal(row.Metadata, &s.Metadata))
}
