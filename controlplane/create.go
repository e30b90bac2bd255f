package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// DefaultTemplate is used when a request names none.
const DefaultTemplate = "base"

// CreateSandbox returns once the sandbox takes commands.
func (p *Plane) CreateSandbox(ctx context.Context, who Actor, req *hutchv1.CreateSandboxRequest) (*hutchv1.Sandbox, error) {
	params, invalid := p.planSandbox(who, req)
	var row db.Sandbox
	err := p.perform(ctx, who, action{
		name: "sandbox.create", needs: SandboxCreate, sandbox: params.ID, invalid: invalid,
		inputs: details{
			"template": params.Template, "vcpu": params.Vcpu, "memory_mib": params.MemoryMib, "disk_mib": params.DiskMib,
			"timeout_seconds": params.TimeoutSeconds, "env": names(req.Env),
		},
		intend: func(ctx context.Context, q *db.Queries) (err error) {
			row, err = p.reserve(ctx, q, params)
			if err == nil && !bytes.Equal(row.RequestDigest, params.RequestDigest) {
				return fault.New(fault.IdempotencyConflict, "idempotency key %q belongs to another request", req.IdempotencyKey)
			}
			return err
		},
		act: func(ctx context.Context, results details) (err error) {
			if row.ID != params.ID {
				results["repeats"] = row.ID
			}
			// A caller who hangs up may repeat the request, and must then find the sandbox.
			row, err = p.start(context.WithoutCancel(ctx), row, req.Env, results)
			return err
		},
	})
	return sandboxMessage(row, err)
}

// planSandbox fills in the defaults, and checks the result.
func (p *Plane) planSandbox(who Actor, req *hutchv1.CreateSandboxRequest) (db.InsertSandboxParams, error) {
	params := db.InsertSandboxParams{
		ID: ids.New(), OrgID: who.orgID, Project: who.project, CreatedBy: who.id,
		Template:       cmp.Or(req.Template, DefaultTemplate),
		Vcpu:           valueOr(req.Vcpu, limits.DefaultVCPU),
		MemoryMib:      valueOr(req.MemoryMib, limits.DefaultMemoryMiB),
		DiskMib:        valueOr(req.DiskMib, limits.DefaultDiskMiB),
		TimeoutSeconds: valueOr(req.TimeoutSeconds, limits.DefaultTimeoutSeconds),
		Metadata:       labels(req.Metadata), RequestDigest: []byte{},
	}
	if req.IdempotencyKey != "" {
		encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(req)
		params.IdempotencyKey, params.RequestDigest = &req.IdempotencyKey, p.config.Keys.Digest("request", encoded)
	}
	return params, cmp.Or(
		checkText("template", params.Template, limits.Name),
		checkRange("vcpu", params.Vcpu, 1, limits.MaxVCPU),
		checkRange("memory_mib", params.MemoryMib, limits.MinMemoryMiB, limits.MaxMemoryMiB),
		checkRange("disk_mib", params.DiskMib, limits.MinDiskMiB, limits.MaxDiskMiB),
		checkTimeout(params.TimeoutSeconds), checkEnv(req.Env), checkMetadata(req.Metadata),
		checkText("idempotency_key", req.IdempotencyKey, limits.Name),
	)
}

// reserve chooses a node and stores the sandbox, or finds the one that an earlier try of the request stored.
func (p *Plane) reserve(ctx context.Context, q *db.Queries, params db.InsertSandboxParams) (db.Sandbox, error) {
	place, unplaced := p.fleet.Place(fleet.Need{MinTier: p.config.MinTier, Template: params.Template, VCPU: params.Vcpu, MemoryMiB: params.MemoryMib})
	if unplaced != nil {
		row, err := q.GetSandboxByIdempotencyKey(ctx, db.GetSandboxByIdempotencyKeyParams{
			OrgID: params.OrgID, Project: params.Project, IdempotencyKey: params.IdempotencyKey,
		})
		return row, whenAbsent(err, unplaced)
	}
	params.Node, params.Runtime, params.Tier = place.Node.Name, place.Status.Runtime, place.Status.Tier
	params.TemplateDigest = place.Status.Templates[params.Template]
	return q.InsertSandbox(ctx, params)
}

// start has the node start a sandbox, unless that has happened. Env goes to the node alone.
func (p *Plane) start(ctx context.Context, row db.Sandbox, env map[string]string, results details) (db.Sandbox, error) {
	switch {
	case row.EndReason == endStartFailed:
		return row, fault.New(fault.StartFailed, "the first try of this request failed, and is still being cleaned up")
	case row.State != stateStarting:
		return row, nil
	}
	node, err := p.fleet.Node(row.Node)
	if err != nil {
		return row, err
	}
	results["from_pool"], err = node.Create(ctx, &nodev1.CreateSandboxRequest{
		SandboxId: row.ID, TemplateDigest: row.TemplateDigest, Vcpu: row.Vcpu, MemoryMib: row.MemoryMib, DiskMib: row.DiskMib, Env: env,
	})
	if err != nil {
		// The node may have started it all the same. What fails here, the reconciler does again.
		if ending, err := p.queries.AbandonSandbox(ctx, db.AbandonSandboxParams{OrgID: row.OrgID, ID: row.ID, State: stateStarting, Reason: endStartFailed}); err == nil {
			p.finish(ctx, ending)
		}
		return row, err
	}
	if row, err = p.queries.MarkSandboxRunning(ctx, db.MarkSandboxRunningParams{OrgID: row.OrgID, ID: row.ID}); err != nil {
		return row, err
	}
	if row.State != stateRunning {
		// It was terminated meanwhile, perhaps before the node had heard of it.
		return row, errors.Join(notRunning(row), node.Destroy(ctx, row.ID))
	}
	return row, nil
}
