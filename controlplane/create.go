package controlplane

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/plan"
	"hutch.dev/hutch/internal/policy"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// DefaultTemplate is used when a request names none.
const DefaultTemplate = "base"

// CreateSandbox returns once the sandbox takes commands.
func (p *Plane) CreateSandbox(ctx context.Context, who Actor, req *hutchv1.CreateSandboxRequest) (*hutchv1.Sandbox, error) {
	return sandboxMessage(p.createFrom(ctx, who, req, nil))
}

func (p *Plane) createFrom(ctx context.Context, who Actor, req *hutchv1.CreateSandboxRequest, extras *Extras) (db.Sandbox, error) {
	from, invalidOrigin := parseOrigin(req)
	if from.extras = extras; req.Image != "" {
		ctx = p.prepay(ctx, who)
	}
	row, err := p.create(ctx, who, req, from, invalidOrigin)
	if fault.Is(err, fault.StoreDamaged) && req.Image != "" {
		// What is known to be damaged is pulled again.
		row, err = p.create(ctx, who, req, from, nil)
	}
	return row, err
}

func (p *Plane) create(ctx context.Context, who Actor, req *hutchv1.CreateSandboxRequest, from origin, invalidOrigin error) (db.Sandbox, error) {
	params, invalid := p.planSandbox(who, req, &from)
	c := &creation{Plane: p, params: params, origin: from, env: req.Env, floor: p.floorFor(who, params.Template, req.MinTier), nodeLabels: req.NodeLabels}
	rules, invalidRules := compileRules(netpolicy.Sandbox, req.Network)
	asked := rules
	if c.wait = time.Duration(req.WaitSeconds) * time.Second; from.build != nil {
		c.floor, rules = from.build.floor, from.build.rules
	}
	var invalidMounts error
	c.mounts, invalidMounts = parseMounts(who, req.Volumes)
	invalid = cmp.Or(invalidOrigin, invalid, invalidRules, checkLoans(req.Secrets, req.Env), checkHeaderRules(from.egress().Headers), invalidMounts,
		checkFromSnapshot(req), planWorkspace(who, req, &c.params), checkOutput(who, req.Output))
	if req.RunEntrypoint && !who.Can(ProcessExec) {
		invalid = who.lacks("run_entrypoint", ProcessExec)
	}
	if params.Image != "" && invalid == nil && who.Can(SandboxCreate) {
		// Not minutes later, once it is pulled.
		if invalid = c.checkPlan(ctx, who, asked); invalid == nil && c.wait == 0 {
			invalid = c.room.foresee(ctx, p.queries)
		}
		if invalid == nil {
			invalid = c.pullImage(ctx, who)
		}
	} else if invalid == nil && who.Can(SandboxCreate) {
		invalid = p.provideExtra(ctx, who.orgID, from.template)
	}
	var entrypoint []string
	a := action{
		name: "sandbox.create", needs: SandboxCreate, sandbox: params.ID, subject: &sandboxFacts{}, invalid: invalid,
		inputs: details{
			"template": from.template.String(), "image": params.Image, "vcpu": params.Vcpu, "memory_mib": params.MemoryMib, "disk_mib": params.DiskMib,
			"timeout_seconds": params.TimeoutSeconds, "env": names(req.Env), "min_tier": c.floor.tier, "node_labels": req.NodeLabels,
			"network": rulesDetails(rules), "secrets": loanDetails(req.Secrets...),
			"on_timeout": params.OnTimeout, "snapshot": clip(req.Snapshot), "inherit_secrets": req.InheritSecrets, "fork_budget": req.ForkBudget,
			"workspace": c.params.Workspace, "output": req.Output, "volumes": req.Volumes, "wait_seconds": req.WaitSeconds, "checkpoint_seconds": req.CheckpointSeconds,
		},
		prepare: func(ctx context.Context) (err error) {
			if req.Snapshot != "" {
				inherited, err := c.findSnapshot(ctx, who, req)
				if rules, c.inherited = cmp.Or(rules, inherited), inherited; err != nil {
					return err
				}
			} else if err = c.findOwnTemplate(ctx); err == nil && req.RunEntrypoint {
				entrypoint, err = c.origin.entrypoint()
			}
			if err == nil && req.Output != nil {
				err = c.planOutput(ctx, who, req.Output)
			}
			if err == nil {
				err = c.planPorts(ctx, who, req.Metadata)
			}
			if err != nil {
				return err
			}
			return c.planEgress(ctx, who, rules, req.Secrets)
		},
		resolve: func(a *action) { c.describe(a, who, req, rules) },
		limits:  func(ctx context.Context) error { return c.checkPlan(ctx, who, asked) },
		totals:  c.foresee, intend: c.reserve, act: c.start,
	}
	if c.params.Starting = req.Snapshot != "" || req.Workspace != "" || len(req.Volumes) > 0; c.params.Starting {
		a.intend, a.transact = nil, func(ctx context.Context, q *db.Queries) error { return c.reserveWithParts(ctx, q, req.Revision) }
	}
	if len(c.mounts) > 0 && (from.extras == nil || from.extras.HelperOf == "") {
		a.makeWay = func(ctx context.Context) error {
			_, err := p.vacate(ctx, who, c.mounts, func(h volumeHolder) bool { return h.helper || from.extras != nil && h.leaving() })
			return err
		}
	}
	if c.wait > 0 {
		a = c.inLine(who, a, func(ctx context.Context, who Actor) error {
			return cmp.Or(c.planEgress(ctx, who, rules, req.Secrets), c.checkPlan(ctx, who, asked))
		})
	}
	err := p.perform(ctx, who, a)
	if err == nil {
		p.remember(c.row)
	}
	if err == nil && entrypoint != nil && live(c.row) {
		// A repeated request finds the process that the first one started.
		_, err = p.StartProcess(inFlight(ctx), who, &hutchv1.StartProcessRequest{SandboxId: c.row.ID, Command: &hutchv1.Command{Id: EntrypointID, Argv: entrypoint}})
		if err != nil && c.row.ID == params.ID {
			c.abandon(context.WithoutCancel(ctx), c.row)
		}
	}
	return c.row, err
}

// describe puts in the action what the sandbox gets from its template or its snapshot.
func (c *creation) describe(a *action, who Actor, req *hutchv1.CreateSandboxRequest, rules *netpolicy.Layer) {
	p := c.params
	a.inputs["vcpu"], a.inputs["memory_mib"], a.inputs["disk_mib"], a.inputs["image"], a.inputs["workspace"] = p.Vcpu, p.MemoryMib, p.DiskMib, p.Image, p.Workspace
	if s := c.origin.snapshot; s != nil {
		a.inputs["template"], a.inputs["snapshot_id"] = p.Template, s.ID
	} else if s := c.origin.stored; s != nil {
		a.inputs["template_digest"] = s.Digest
	}
	a.subject = &sandboxFacts{template: p.Template, metadata: req.Metadata}
	for _, l := range c.bundle.Loans {
		a.also = append(a.also, lending(l.Name))
	}
	c.describeHeaders(a, who, c.loans, c.origin.egress().Headers)
	if c.origin.extras != nil && c.origin.extras.HelperOf == "" {
		a.also = append(a.also, policy.Action{Name: "sandbox.token", Attributes: lastingPassInputs(who)})
	}
	if c.laidOver != nil {
		a.inputs["network"], rules = c.laidOver.rules, c.laidOver.judged
	}
	if p.CheckpointSeconds > 0 {
		a.also = append(a.also, checkpointing)
	}
	c.describePorts(a)
	// A build's were judged with the build.
	if rules != nil && c.origin.build == nil {
		a.also = append(a.also, widening(rulesMessage(rules.Rules))...)
	}
}

func checkSize(vcpu, memoryMiB, diskMiB int32) error {
	return cmp.Or(
		checkRange("vcpu", vcpu, 1, limits.MaxVCPU),
		checkRange("memory_mib", memoryMiB, limits.MinMemoryMiB, limits.MaxMemoryMiB),
		checkRange("disk_mib", diskMiB, limits.MinDiskMiB, limits.MaxDiskMiB),
	)
}

// planSandbox fills in the defaults, and checks the result.
func (p *Plane) planSandbox(who Actor, req *hutchv1.CreateSandboxRequest, from *origin) (db.InsertSandboxParams, error) {
	bs := who.bounds()
	params := db.InsertSandboxParams{
		ID: ids.New(), OrgID: who.orgID, Project: who.project, CreatedBy: who.id, Lineage: extend(nil, who),
		Template: from.template.name, Image: from.imageName(), Build: from.build != nil,
		TimeoutSeconds: valueOr(req.TimeoutSeconds, bs.fit(limits.DefaultTimeoutSeconds, 1, plan.SandboxSeconds)),
		Metadata:       labels(req.Metadata), RequestDigest: []byte{}, NodeLabels: labels(req.NodeLabels),
		OnTimeout: cmp.Or(req.OnTimeout, onTimeoutPause), IdleSeconds: req.GetIdleSeconds(),
		RetentionSeconds: valueOr(req.RetentionSeconds, limits.DefaultRetentionSeconds),
		ForkBudget:       req.ForkBudget, InheritSecrets: req.InheritSecrets, StaysPaused: !valueOr(req.AutoResume, true), CheckpointSeconds: req.CheckpointSeconds,
	}
	params.Vcpu, params.MemoryMib, params.DiskMib = bs.sizeFor(req.Vcpu, req.MemoryMib, req.DiskMib, limits.DefaultMemoryMiB, limits.DefaultDiskMiB)
	// A throwaway sandbox that was paused would outlive its timeout.
	if req.IdleSeconds == nil && params.OnTimeout == onTimeoutPause {
		params.IdleSeconds = limits.DefaultIdleSeconds
	}
	if req.ForkBudget > 0 {
		params.ForkRoot = params.ID
	}
	if from.extras != nil {
		params.Extras = from.extras.encode()
	}
	if req.IdempotencyKey != "" {
		// A repeat may wait for what is left of its time.
		same := proto.CloneOf(req)
		same.WaitSeconds = 0
		encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(same)
		encoded = append(encoded, headerBytes(from.egress().Headers)...)
		from.requests = p.config.Keys.Digests("request", append(encoded, forkExtras(params.Extras)...))
		params.IdempotencyKey, params.RequestDigest = &req.IdempotencyKey, from.requests[0]
	}
	return params, cmp.Or(
		checkSize(params.Vcpu, params.MemoryMib, params.DiskMib),
		checkTimeout(params.TimeoutSeconds), checkEnv(req.Env), checkMetadata(req.Metadata),
		checkText("idempotency_key", req.IdempotencyKey, limits.Name), checkFloor(req.MinTier), checkNodeLabels(req.NodeLabels),
		checkOnTimeout(req.OnTimeout), checkRange("idle_seconds", params.IdleSeconds, 0, limits.MaxTimeoutSeconds),
		checkRange("retention_seconds", params.RetentionSeconds, 1, limits.MaxRetentionSeconds), checkRange("fork_budget", req.ForkBudget, 0, limits.ForkBudget),
		checkRange("wait_seconds", req.WaitSeconds, 0, limits.CreateWaitSeconds), checkCheckpoints(who, req.CheckpointSeconds),
	)
}

// creation is one request for a sandbox.
type creation struct {
	*Plane
	params db.InsertSandboxParams
	origin origin
	// env goes to the node alone.
	env        map[string]string
	floor      floor
	nodeLabels map[string]string
	// bundle is made from the org's policy as it was at epoch.
	bundle *nodev1.Bundle
	epoch  int64
	// inherited are its snapshot's rules. laidOver is set if the request's own only add to a default.
	inherited *netpolicy.Layer
	laidOver  *overlay
	loans     []loan

	// memory is what the request wants of its snapshot's.
	memory *bool
	mounts []mount
	vmOnly bool
	// revision fills its workspace, unless it is zero.
	revision db.Revision

	room claim
	// One that waits does so until deadline, and is then given a node.
	wait     time.Duration
	deadline time.Time
	given    string

	row db.Sandbox
	// claimed means that the node has given the sandbox a box from its pool.
	claimed bool
	// unreached is the error of a node that has not answered the claim.
	unreached error
}

func (c *creation) nodeRequest(id, templateDigest, tier string) *nodev1.CreateSandboxRequest {
	req := &nodev1.CreateSandboxRequest{
		SandboxId: id, OrgId: c.params.OrgID, TemplateDigest: templateDigest, Tier: tier, Env: c.env, Bundle: c.bundle,
		Vcpu: c.params.Vcpu, MemoryMib: c.params.MemoryMib, DiskMib: c.params.DiskMib, IdleSeconds: c.params.IdleSeconds,
	}
	if c.origin.stored != nil {
		req.Template, req.PoolsLimited = c.origin.stored.message, c.room.poolsLimited()
	}
	return req
}

// planEgress works out the sandbox's rules and loans, and its first bundle. Without secrets it usually needs no query.
func (c *creation) planEgress(ctx context.Context, who Actor, rules *netpolicy.Layer, loans []*hutchv1.SecretLoan) error {
	policy, err := c.orgPolicy(ctx, who.orgID, who.policyEpoch)
	if err != nil {
		return err
	}
	egress := sandboxEgress{rules: policy.defaultRules(who.project, c.params.Template)}
	if c.origin.egress().OverDefault {
		if c.laidOver, err = c.layOver(ctx, who, policy, rules); err != nil {
			return err
		}
		egress.rules = c.laidOver.rules
	} else if rules != nil {
		// A build has had its own rules admitted, and gets as much of the package registries as the ceilings leave.
		if err := policy.ceilings(who.project).Admit(rules, nil); err != nil && c.origin.build == nil {
			return err
		}
		egress.rules = rules.Rules
	}
	if egress.loans, err = c.borrow(ctx, who, c.params.ID, loans); err != nil {
		return err
	}
	if egress.loans, err = c.addInherited(ctx, egress.loans); err != nil {
		return err
	} else if err := checkLent(egress.loans); err != nil {
		return err
	}
	for _, l := range egress.loans {
		if err := l.check(); err != nil {
			return err
		}
	}
	if asked := c.origin.egress(); asked.ClearsHeaders {
		own, err := c.borrowForHeaders(ctx, who, c.params.ID, asked.Headers)
		if err != nil {
			return err
		}
		egress.loans = append(slices.DeleteFunc(egress.loans, loan.ofHeaderRules), own...)
	}
	c.loans = egress.loans
	c.params.Network, c.params.Loans = egress.encode()
	first := db.Sandbox{
		ID: c.params.ID, OrgID: who.orgID, Project: who.project, Network: c.params.Network, Loans: c.params.Loans, NetworkVersion: 1,
		Lineage: c.params.Lineage, Template: c.params.Template, Metadata: c.params.Metadata, CreatedBy: c.params.CreatedBy,
	}
	bundles, err := c.bundles(ctx, policy, first)
	c.bundle, c.epoch = bundles[first.ID], policy.epoch
	return err
}
