package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/pulse"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// DefaultTemplate is used when a request names none.
const DefaultTemplate = "base"

// CreateSandbox returns once the sandbox takes commands.
func (p *Plane) CreateSandbox(ctx context.Context, who Actor, req *hutchv1.CreateSandboxRequest) (*hutchv1.Sandbox, error) {
	from, invalidOrigin := parseOrigin(req)
	row, err := p.create(ctx, who, req, from, invalidOrigin)
	if fault.Is(err, fault.StoreDamaged) && req.Image != "" {
		// What is known to be damaged is pulled again.
		row, err = p.create(ctx, who, req, from, nil)
	}
	return sandboxMessage(row, err)
}

func (p *Plane) create(ctx context.Context, who Actor, req *hutchv1.CreateSandboxRequest, from origin, invalidOrigin error) (db.Sandbox, error) {
	params, invalid := p.planSandbox(who, req, &from)
	c := &creation{Plane: p, params: params, origin: from, env: req.Env, floor: p.floorFor(who, params.Template, req.MinTier), nodeLabels: req.NodeLabels}
	rules, invalidRules := compileRules(netpolicy.Sandbox, req.Network)
	if from.build != nil {
		c.floor, rules = from.build.floor, from.build.rules
	}
	invalid = cmp.Or(invalidOrigin, invalid, invalidRules, checkLoans(req.Secrets, req.Env))
	if req.RunEntrypoint && !who.Can(ProcessExec) {
		invalid = fault.New(fault.PermissionDenied, "run_entrypoint needs the permission %s", ProcessExec)
	}
	if params.Image != "" && invalid == nil && who.Can(SandboxCreate) {
		invalid = c.pullImage(ctx, who)
	}
	var entrypoint []string
	err := p.perform(ctx, who, action{
		name: "sandbox.create", needs: SandboxCreate, sandbox: params.ID, invalid: invalid,
		inputs: details{
			"template": from.template.String(), "image": params.Image, "vcpu": params.Vcpu, "memory_mib": params.MemoryMib, "disk_mib": params.DiskMib,
			"timeout_seconds": params.TimeoutSeconds, "env": names(req.Env), "min_tier": c.floor.tier, "node_labels": req.NodeLabels,
			"network": rulesDetails(rules), "secrets": loanDetails(req.Secrets...),
		},
		prepare: func(ctx context.Context) (err error) {
			if err = c.findOwnTemplate(ctx); err == nil && req.RunEntrypoint {
				entrypoint, err = c.origin.entrypoint()
			}
			if err != nil {
				return err
			}
			return c.planEgress(ctx, who, rules, req.Secrets)
		},
		intend: c.reserve, act: c.start,
	})
	if err == nil && entrypoint != nil && live(c.row) {
		// A repeated request finds the process that the first one started.
		_, err = p.StartProcess(ctx, who, &hutchv1.StartProcessRequest{SandboxId: c.row.ID, Command: &hutchv1.Command{Id: EntrypointID, Argv: entrypoint}})
		if err != nil && c.row.ID == params.ID {
			c.abandon(context.WithoutCancel(ctx), stateRunning)
		}
	}
	return c.row, err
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
	params := db.InsertSandboxParams{
		ID: ids.New(), OrgID: who.orgID, Project: who.project, CreatedBy: who.id,
		Template: from.template.name, Image: from.imageName(), Build: from.build != nil,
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
		checkSize(params.Vcpu, params.MemoryMib, params.DiskMib),
		checkTimeout(params.TimeoutSeconds), checkEnv(req.Env), checkMetadata(req.Metadata),
		checkText("idempotency_key", req.IdempotencyKey, limits.Name), checkFloor(req.MinTier), checkNodeLabels(req.NodeLabels),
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

	row db.Sandbox
	// claimed means that the node has given the sandbox a box from its pool.
	claimed bool
}

func (c *creation) nodeRequest(id, templateDigest, tier string) *nodev1.CreateSandboxRequest {
	req := &nodev1.CreateSandboxRequest{
		SandboxId: id, TemplateDigest: templateDigest, Tier: tier, Env: c.env, Bundle: c.bundle,
		Vcpu: c.params.Vcpu, MemoryMib: c.params.MemoryMib, DiskMib: c.params.DiskMib,
	}
	if c.origin.stored != nil {
		req.Template = c.origin.stored.message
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
	if rules != nil {
		// A build has had its own rules admitted, and gets as much of the package registries as the ceilings leave.
		if err := policy.ceilings(who.project).Admit(rules, nil); err != nil && c.origin.build == nil {
			return err
		}
		egress.rules = rules.Rules
	}
	if egress.loans, err = c.borrow(ctx, who, c.params.ID, loans); err != nil {
		return err
	}
	for _, l := range egress.loans {
		if err := l.check(); err != nil {
			return err
		}
	}
	c.params.Network, c.params.Loans = egress.encode()
	first := db.Sandbox{ID: c.params.ID, OrgID: who.orgID, Project: who.project, Network: c.params.Network, Loans: c.params.Loans, NetworkVersion: 1}
	bundles, err := c.bundles(ctx, policy, first)
	c.bundle, c.epoch = bundles[first.ID], policy.epoch
	return err
}

// reserve chooses a node and stores the sandbox, or finds the one that an earlier try of the request stored.
func (c *creation) reserve(ctx context.Context, q *db.Queries) error {
	err := c.placeAndStore(ctx, q)
	if violation(err).ConstraintName != dedication {
		return err
	}
	// A node has been dedicated since this replica last looked.
	if _, err := c.survey(ctx); err != nil {
		return err
	}
	return c.placeAndStore(ctx, q)
}

func (c *creation) placeAndStore(ctx context.Context, q *db.Queries) (err error) {
	params := c.params
	place, unplaced := c.fleet.Place(c.need())
	if unplaced == nil {
		params.Node, params.Runtime, params.Tier = place.Node.Name, place.Status.Runtime, place.Status.Tier
		params.TemplateDigest, params.Capabilities = place.Status.Templates[params.Template], append([]string{}, place.Status.Capabilities...)
		if s := c.origin.stored; s != nil {
			params.TemplateDigest, params.TemplateObject = s.Digest, s.Object
		}
		err = c.insertWhileClaiming(ctx, q, params, place.Node)
	} else {
		c.row, err = q.GetSandboxByIdempotencyKey(ctx, db.GetSandboxByIdempotencyKeyParams{
			OrgID: params.OrgID, Project: params.Project, IdempotencyKey: params.IdempotencyKey,
		})
		err = whenAbsent(err, c.floor.explain(unplaced))
	}
	if err == nil && !bytes.Equal(c.row.RequestDigest, params.RequestDigest) {
		return fault.New(fault.IdempotencyConflict, "idempotency key %q belongs to another request", *params.IdempotencyKey)
	}
	return err
}

// insertWhileClaiming stores the sandbox as running while the node is asked for a pooled box, so that the usual
// create waits for one commit and nothing else. A claim is the one thing that doesn't wait for its record:
// the box runs nothing, and can't be reached, without its row. One with env, secrets, an issuer or a tenant's template
// does wait, as only the commit shows that the node is still one for this org.
func (c *creation) insertWhileClaiming(ctx context.Context, q *db.Queries, params db.InsertSandboxParams, node *fleet.Node) (err error) {
	began := time.Now()
	claim := func() {
		req := c.nodeRequest(params.ID, params.TemplateDigest, params.Tier)
		req.OnlyFromPool = true
		c.claimed, _ = node.Create(ctx, req) // If this fails, start asks again.
	}
	var early sync.WaitGroup
	private := len(c.env) > 0 || len(c.bundle.Loans) > 0 || c.bundle.Issuer != nil || c.origin.stored != nil
	if !private {
		early.Go(claim)
	}
	c.row, err = q.InsertSandbox(ctx, params)
	early.Wait()
	if private && err == nil && c.row.ID == params.ID {
		claim()
	}
	if c.claimed && (err != nil || c.row.ID != params.ID) {
		c.claimed = false
		_ = node.Destroy(ctx, params.ID) // Else the reconciler will.
	}
	// After so slow a commit, the reconciler may have taken the box for a stray.
	c.claimed = c.claimed && time.Since(began) < startGrace/2
	return err
}

// start has the node start the sandbox, unless a pooled box was claimed. A repeated request asks too,
// as the first one's replica may have died before it could.
func (c *creation) start(ctx context.Context, results details) (err error) {
	// A caller who hangs up may repeat the request, and must then find the sandbox.
	waiting := ctx
	ctx, row := context.WithoutCancel(ctx), c.row
	repeat := row.ID != c.params.ID
	if results["from_pool"] = c.claimed; repeat {
		results["repeats"] = row.ID
		c.bundle = nil // This request's was for another id.
	}
	if row.EndReason == "" && (repeat || row.CreatedEpoch != c.epoch) {
		defer func() {
			if err == nil {
				err = c.push(ctx, row.OrgID, row.ID)
			}
		}()
	}
	switch {
	case row.EndReason == endStartFailed:
		return fault.New(fault.StartFailed, "the first try of this request failed, and is still being cleaned up")
	case row.EndReason != "" || c.claimed:
		return nil
	}
	node, err := c.fleet.Node(row.Node)
	if err == nil && !repeat {
		_, err = c.setState(ctx, row.OrgID, row.ID, stateStarting)
	}
	if err != nil {
		return err
	}
	if repeat && row.TemplateObject != "" {
		if c.origin.stored, err = c.storedImage(ctx, row.OrgID, row.TemplateObject); err != nil {
			return err
		}
	}
	if results["from_pool"], err = c.startOn(ctx, waiting, node); err != nil {
		c.abandon(ctx, stateStarting)
		return err
	}
	if c.row, err = c.setState(ctx, row.OrgID, row.ID, stateRunning); err == nil && c.row.State != stateRunning {
		// It was terminated meanwhile, perhaps before the node had heard of it.
		return errors.Join(notRunning(c.row), node.Destroy(ctx, row.ID))
	}
	return err
}

// loadTries allows for a node that evicts a layer before the sandbox has started.
const loadTries = 3

// startOn sends the node the template if it asks for that. This alone is given up once the caller is no longer waiting.
func (c *creation) startOn(ctx, waiting context.Context, node *fleet.Node) (fromPool bool, err error) {
	row := c.row
	if c.origin.stored != nil {
		// Or the reconciler would give up on a sandbox that its node has not heard of.
		defer pulse.Every(startGrace/4, func() { _ = c.queries.AttendSandbox(ctx, db.AttendSandboxParams{OrgID: row.OrgID, ID: row.ID}) })()
	}
	for try := 0; ; try++ {
		fromPool, err = node.Create(ctx, c.nodeRequest(row.ID, row.TemplateDigest, row.Tier))
		if !fault.Is(err, fault.TemplateNotLoaded) || c.origin.stored == nil || try == loadTries {
			return fromPool, err
		}
		if err := c.load(waiting, node, row.OrgID, c.origin.stored); err != nil {
			return false, err
		}
	}
}

// abandon ends a sandbox that has failed to start, though its node may have started it all the same.
// What fails here, the reconciler does again.
func (c *creation) abandon(ctx context.Context, state string) {
	if ending, err := c.queries.AbandonSandbox(ctx, db.AbandonSandboxParams{OrgID: c.row.OrgID, ID: c.row.ID, State: state, Reason: endStartFailed}); err == nil {
		c.finish(ctx, ending)
	}
}

func (p *Plane) setState(ctx context.Context, orgID, id, state string) (db.Sandbox, error) {
	return p.queries.SetSandboxState(ctx, db.SetSandboxStateParams{OrgID: orgID, ID: id, State: state})
}
