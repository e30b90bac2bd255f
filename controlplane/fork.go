package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// ForkSandbox returns copies of a sandbox, on its node if that takes them.
func (p *Plane) ForkSandbox(ctx context.Context, who Actor, req *hutchv1.ForkSandboxRequest) (*hutchv1.ForkSandboxResponse, error) {
	children, err := p.fork(ctx, who, req, false)
	res := &hutchv1.ForkSandboxResponse{}
	for _, child := range children {
		message, invalidRow := sandboxMessage(child, nil)
		res.Sandboxes, err = append(res.Sandboxes, message), cmp.Or(err, invalidRow)
	}
	return answer(res, err)
}

// forking is one request for forks.
type forking struct {
	*Plane
	who Actor
	req *hutchv1.ForkSandboxRequest
	// inside means that the workload asks, and pays from its budget.
	inside   bool
	count    int32
	digests  [][]byte
	bounds   bounds
	parent   *db.Sandbox
	children []db.Sandbox
}

func (p *Plane) fork(ctx context.Context, who Actor, req *hutchv1.ForkSandboxRequest, inside bool) ([]db.Sandbox, error) {
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(req)
	f := &forking{Plane: p, who: who, req: req, inside: inside, count: valueOr(req.Count, 1), digests: p.config.Keys.Digests("request", encoded)}
	a := action{
		name: "sandbox.fork", needs: SandboxCreate, sandbox: req.SandboxId, totals: f.totals,
		inputs: details{"count": f.count, "memory": req.Memory, "inherit_secrets": req.InheritSecrets, "from_inside": inside},
		invalid: cmp.Or(checkRange("count", f.count, 1, limits.Forks), checkTimeout(valueOr(req.TimeoutSeconds, 1)), checkOnTimeout(req.OnTimeout),
			checkMetadata(req.Metadata), checkText("idempotency_key", req.IdempotencyKey, limits.Name)),
	}
	if !inside && strings.HasPrefix(req.IdempotencyKey, insideKey) {
		a.invalid = invalid("an idempotency_key that starts %q is Hutch's own", insideKey)
	}
	if !who.Can(ProcessExec) {
		a.invalid = who.lacks("a fork", ProcessExec)
	}
	_, err := p.onOwnSandbox(ctx, who, a, func(ctx context.Context, parent *db.Sandbox, results details) error {
		f.parent = parent
		err := f.run(ctx)
		var children []string
		for _, child := range f.children {
			children = append(children, child.ID)
		}
		results["children"] = children
		return err
	})
	return f.children, err
}

func (f *forking) run(ctx context.Context) error {
	if found, err := f.findEarlier(ctx); found || err != nil {
		return err
	} else if err := cmp.Or(refuseBuild(*f.parent), refuseWriter(*f.parent, "forked"), f.checkBudget(f.parent.ForkBudget)); err != nil {
		return err
	} else if err := f.foresee(ctx, *f.parent); err != nil {
		return f.unlessRepeat(ctx, err)
	}
	// Now, as the transaction below must wait for no other connection.
	if _, err := f.inheritLoans(ctx, db.Snapshot{OrgID: f.parent.OrgID, SandboxID: f.parent.ID, Loans: f.parent.Loans}, f.parent.ID); err != nil {
		return err
	}
	var probe errgroup.Group
	probe.Go(func() error { return f.store.Probe(ctx) })
	save := &nodev1.SaveSandboxRequest{
		SandboxId: f.parent.ID, SnapshotId: ids.New(), Memory: memoryWish(f.req.Memory), RefuseSecrets: !f.req.InheritSecrets, Passing: true,
	}
	var saved *nodev1.SaveSandboxResponse
	var place fleet.Placement
	err := f.whileAwake(ctx, f.who, "sandbox.fork", f.parent, func(node *fleet.Node) (_ bool, err error) {
		if place, err = f.place(ctx, node); err != nil {
			return true, err
		}
		saved, err = node.Save(ctx, save)
		return true, err
	})
	if err := cmp.Or(err, probe.Wait()); err != nil {
		return err
	}

	// A caller who hangs up may repeat the request, and must then find the children.
	ctx = context.WithoutCancel(ctx)
	err = f.inTransaction(ctx, func(q *db.Queries) error {
		return f.insert(ctx, q, place, savedParams(db.InsertSnapshotParams{Kind: kindFork}, *f.parent, save, saved))
	})
	if err != nil {
		return f.unlessRepeat(ctx, cmp.Or(turnedAway(violation(err).ConstraintName), err))
	}
	return f.start(ctx, place.Node, saved)
}

// unlessRepeat returns a failure, unless another try of the request is what has the key or the room.
func (f *forking) unlessRepeat(ctx context.Context, failure error) error {
	if f.children = nil; violation(failure).ConstraintName == "fork_keys" || fault.Is(failure, fault.QuotaExceeded) || fault.Is(failure, fault.NoCapacity) {
		if found, err := f.findEarlier(ctx); found || err != nil {
			return err
		}
	}
	return failure
}

func (f *forking) checkBudget(left int32) error {
	if f.inside && f.count > left {
		return fault.New(fault.LimitExceeded, "the fork budget has %d left", left).Remedy("The sandbox's creator sets fork_budget.")
	}
	return nil
}

// findEarlier waits for the children of an earlier try of the request, if there was one.
func (f *forking) findEarlier(ctx context.Context) (found bool, err error) {
	for f.req.IdempotencyKey != "" {
		f.children, err = f.queries.ListForks(ctx, db.ListForksParams{OrgID: f.parent.OrgID, ParentID: f.parent.ID, ForkKey: &f.req.IdempotencyKey})
		switch {
		case err != nil || len(f.children) == 0:
			return false, err
		case !oneOfDigests(f.children[0].RequestDigest, f.digests):
			return true, fault.New(fault.IdempotencyConflict, "idempotency key %q belongs to another request", f.req.IdempotencyKey)
		case !slices.ContainsFunc(f.children, func(c db.Sandbox) bool { return c.State == stateStarting }):
			return true, nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return true, ctx.Err()
		}
	}
	return false, nil
}

func (f *forking) insert(ctx context.Context, q *db.Queries, place fleet.Placement, params db.InsertSnapshotParams) error {
	if err := f.claimOn(*f.parent).take(ctx, q); err != nil {
		return err
	}
	// As it is now, and so that it keeps its volumes and its workspace until the children have them.
	budget, err := f.spend(ctx, q)
	if err != nil {
		return err
	}
	parent, err := q.LockSandbox(ctx, db.LockSandboxParams{OrgID: f.parent.OrgID, Project: f.parent.Project, ID: f.parent.ID})
	if err != nil {
		return err
	} else if !live(parent) {
		return notRunning(parent)
	} else if err := refuseStale(ctx, q, *f.parent); err != nil {
		return err
	}
	snapshot, err := q.InsertSnapshot(ctx, params)
	if err != nil {
		return err
	}
	metadata := map[string]string{}
	_ = json.Unmarshal(parent.Metadata, &metadata)
	maps.Copy(metadata, f.req.Metadata)
	if err := checkMetadata(metadata); err != nil {
		return err
	}
	extras, err := extrasForForks(ctx, q, parent)
	if err != nil {
		return err
	}
	for i := range f.count {
		child := db.InsertSandboxParams{
			ID: ids.New(), OrgID: parent.OrgID, Project: parent.Project, CreatedBy: f.who.id, Starting: true, RequestDigest: f.digests[0],
			Node: place.Node.Name, Runtime: parent.Runtime, Tier: place.Status.Tier, Capabilities: parent.Capabilities, NodeLabels: parent.NodeLabels,
			Metadata: labels(metadata), Network: parent.Network, Volumes: parent.Volumes,
			OnTimeout: cmp.Or(f.req.OnTimeout, parent.OnTimeout), IdleSeconds: parent.IdleSeconds, RetentionSeconds: parent.RetentionSeconds,
			ParentID: parent.ID, ForkIndex: i, ForkRoot: parent.ForkRoot, ForkBudget: budget, InheritSecrets: parent.InheritSecrets,
			Lineage: extend(parent.Lineage, f.who), StaysPaused: parent.StaysPaused, Extras: extras, CheckpointSeconds: parent.CheckpointSeconds,
		}
		f.setTime(&child, parent)
		if inherit(&child, parent, snapshot); f.req.OnTimeout == onTimeoutTerminate {
			child.IdleSeconds = 0
		}
		if f.req.IdempotencyKey != "" {
			child.ForkKey = &f.req.IdempotencyKey
		}
		loans, err := f.inheritLoans(ctx, snapshot, child.ID)
		if err != nil {
			return err
		}
		_, child.Loans = sandboxEgress{loans: loans}.encode()
		row, err := q.InsertSandbox(ctx, child)
		if err != nil {
			return err
		}
		f.children = append(f.children, row)
	}
	return nil
}

// spend returns what is left of the family's budget.
func (f *forking) spend(ctx context.Context, q *db.Queries) (int32, error) {
	if f.parent.ForkRoot == "" {
		return 0, nil
	}
	left, err := q.LockForkBudget(ctx, db.LockForkBudgetParams{OrgID: f.parent.OrgID, ID: f.parent.ForkRoot})
	if err = cmp.Or(err, f.checkBudget(left)); err != nil || !f.inside {
		return left, err
	}
	return left - f.count, q.AddToForkBudget(ctx, db.AddToForkBudgetParams{OrgID: f.parent.OrgID, ForkRoot: f.parent.ForkRoot, Change: -f.count})
}
