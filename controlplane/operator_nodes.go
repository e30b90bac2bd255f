package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// nodeTokenPrefix comes before the name of a page's last node.
const nodeTokenPrefix = pageTokenVersion + "-"

// ListNodes returns a page of the nodes.
func (p *Plane) ListNodes(ctx context.Context, who Actor, req *hutchv1.ListNodesRequest) (*hutchv1.ListNodesResponse, error) {
	page, invalidPage := parsePage(req.PageSize, "")
	after, ok := strings.CutPrefix(req.PageToken, nodeTokenPrefix)
	if req.PageToken != "" && (!ok || !nodeName.MatchString(after)) {
		invalidPage = badPageToken()
	}
	res := &hutchv1.ListNodesResponse{}
	err := p.perform(ctx, who, action{
		name: "operator.list_nodes", needs: Operate, inputs: details{"search": req.Search}, polls: refreshing(ctx),
		invalid: cmp.Or(invalidPage, checkText("search", req.Search, limits.Email)),
		act: func(ctx context.Context, _ details) (err error) {
			res.Nodes, err = p.describeNodes(ctx, db.PageNodesParams{After: after, Search: strings.TrimSpace(req.Search), PageSize: page.size + 1})
			return err
		},
	})
	if len(res.Nodes) > int(page.size) {
		res.Nodes = res.Nodes[:page.size]
		res.NextPageToken = nodeTokenPrefix + res.Nodes[page.size-1].Name
	}
	return answer(res, err)
}

// GetNode returns one, with the sandboxes that its drain can't move.
func (p *Plane) GetNode(ctx context.Context, who Actor, req *hutchv1.GetNodeRequest) (*hutchv1.Node, error) {
	return p.onNode(ctx, who, req.Name, action{name: "operator.get_node", polls: refreshing(ctx)}, nil)
}

// UpdateNode changes a node's labels, its dedication or its cap.
func (p *Plane) UpdateNode(ctx context.Context, who Actor, req *hutchv1.UpdateNodeRequest) (*hutchv1.Node, error) {
	params := db.UpdateNodeParams{Labels: labels(req.Labels), Unlabel: append([]string{}, req.Unlabel...), OrgID: req.Org}
	a := action{
		name: "operator.update_node", inputs: details{"labels": req.Labels, "unlabel": req.Unlabel, "org": req.Org, "cap": req.Cap},
		invalid: cmp.Or(checkNodeLabels(req.Labels), checkRange("cap", req.GetCap(), 0, limits.MaxNodeCap), checkText("org", req.GetOrg(), limits.Email),
			checkRange("the number of labels to remove", len(req.Unlabel), 0, limits.NodeLabels)),
	}
	overrule, badOverrule := overruling(req.MaxTier, req.Address, a.inputs)
	a.invalid = cmp.Or(a.invalid, badOverrule)
	for _, key := range req.Unlabel {
		a.invalid = cmp.Or(a.invalid, checkText("unlabel", key, limits.Name))
	}
	return p.onNode(ctx, who, req.Name, a, func(ctx context.Context, q *db.Queries, name string) error {
		if params.Name = name; req.GetOrg() != "" {
			org, err := findOrg(ctx, q, *req.Org)
			if params.OrgID = &org.ID; err != nil {
				return err
			}
		}
		_, err := q.UpdateNode(ctx, params)
		if err == nil {
			err = overrule(ctx, q, name)
		}
		switch refusal := violation(err); {
		case refusal.ConstraintName == dedication:
			return fault.New(fault.InUse, "%s", refusal.Message).Because("Those that are paused count too.").Remedy("Drain the node, terminate them, or wait until they have ended.")
		case refusal.ConstraintName == "nodes_labels_check":
			return fault.New(fault.LimitExceeded, "a node can have %d labels", limits.NodeLabels).Remedy("Remove some, as with --unlabel.")
		case err != nil || req.Cap == nil:
			return err
		}
		return q.SetNodeCap(ctx, db.SetNodeCapParams{Name: name, Cap: *req.Cap})
	})
}

// CordonNode closes a node to new sandboxes.
func (p *Plane) CordonNode(ctx context.Context, who Actor, req *hutchv1.CordonNodeRequest) (*hutchv1.Node, error) {
	return p.onNode(ctx, who, req.Name, action{name: "operator.cordon_node"}, func(ctx context.Context, q *db.Queries, name string) error {
		return q.CordonNode(ctx, name)
	})
}

// UncordonNode opens it again. A sandbox that is paused for a move goes back to it.
func (p *Plane) UncordonNode(ctx context.Context, who Actor, req *hutchv1.UncordonNodeRequest) (*hutchv1.Node, error) {
	return p.onNode(ctx, who, req.Name, action{name: "operator.uncordon_node"}, func(ctx context.Context, q *db.Queries, name string) error {
		return cmp.Or(q.UncordonNode(ctx, name), q.HastenMoves(ctx, name))
	})
}

// DrainNode cordons a node, and leaves its sandboxes for the replicas to move.
func (p *Plane) DrainNode(ctx context.Context, who Actor, req *hutchv1.DrainNodeRequest) (*hutchv1.Node, error) {
	a := action{name: "operator.drain_node", inputs: details{"allow_restart": req.AllowRestart}}
	return p.onNode(ctx, who, req.Name, a, func(ctx context.Context, q *db.Queries, name string) error {
		return cmp.Or(q.DrainNode(ctx, db.DrainNodeParams{Name: name, Restarts: req.AllowRestart}), q.HastenMoves(ctx, name))
	})
}

// onNode performs an operator's action, which makes change unless that is nil, and returns the node as it is then.
func (p *Plane) onNode(ctx context.Context, who Actor, name string, a action, change func(context.Context, *db.Queries, string) error) (res *hutchv1.Node, _ error) {
	name = normalName(name)
	one := db.PageNodesParams{Name: name, PageSize: 1}
	absent := fault.New(fault.NodeNotFound, "there is no node %.70q", name)
	if a.inputs == nil {
		a.inputs = details{}
	}
	a.needs, a.inputs["name"], a.invalid = Operate, clip(name), cmp.Or(checkRequired("the node", name, limits.Name), a.invalid)
	if change != nil {
		a.transact = func(ctx context.Context, q *db.Queries) error {
			if rows, err := q.PageNodes(ctx, one); len(rows) == 0 {
				return cmp.Or[error](err, absent)
			}
			return change(ctx, q, name)
		}
	}
	a.act = func(ctx context.Context, _ details) error {
		if change != nil {
			_, _ = p.nodes(ctx) // Else this replica learns of it with the others.
		}
		nodes, err := p.describeNodes(ctx, one)
		if len(nodes) == 0 || err != nil {
			return cmp.Or[error](err, absent)
		} else if res = nodes[0]; res.OrgId != "" {
			elsewhere, err := p.SandboxesOnSharedNodes(ctx, res.OrgId)
			if res.SandboxesOnSharedNodes = int32(elsewhere); err != nil {
				return err
			}
		}
		if res.Drain.GetStuck() == 0 {
			return nil
		}
		stuck, err := p.queries.ListStuckMoves(ctx, db.ListStuckMovesParams{Node: name, Most: limits.StuckShown})
		for _, m := range stuck {
			res.Drain.StuckSandboxes = append(res.Drain.StuckSandboxes, &hutchv1.StuckSandbox{SandboxId: m.SandboxID, OrgId: m.OrgID, Reason: m.Obstacle})
		}
		return err
	}
	err := p.perform(ctx, who, a)
	return answer(res, err)
}

// askedAtOnce bounds the calls of a process that doesn't watch the nodes, such as `hutch admin`.
const askedAtOnce = 128

func (p *Plane) describeNodes(ctx context.Context, params db.PageNodesParams) ([]*hutchv1.Node, error) {
	ctx, cancel := detached(ctx)
	defer cancel()
	rows, err := db.New(planned{p.pool}).PageNodes(ctx, params)
	nodes, listed := make([]*hutchv1.Node, len(rows)), false
	var group errgroup.Group
	group.SetLimit(askedAtOnce)
	for i, row := range rows {
		nodes[i] = nodeMessage(row)
		node, unknown := p.fleet.Node(row.Node.Name)
		if unknown != nil && !listed {
			_, _ = p.nodes(ctx)
			node, unknown = p.fleet.Node(row.Node.Name)
			listed = true
		}
		if unknown != nil {
			continue
		}
		group.Go(func() error {
			if !node.Asked() || params.Name != "" && node.Up() {
				_ = node.Answers(ctx)
			}
			_, status := p.fleet.Describe(node)
			nodes[i].Status = nodeStatusMessage(status)
			return nil
		})
	}
	_ = group.Wait()
	return nodes, err
}

func nodeMessage(row db.PageNodesRow) *hutchv1.Node {
	n := row.Node
	res := &hutchv1.Node{
		Name: n.Name, Address: n.Address, OrgId: valueOr(n.OrgID, ""), OrgName: row.OrgName, Cap: valueOr(n.Cap, 0), Sandboxes: int32(row.Sandboxes),
		CordonedAt: timestamp(n.CordonedAt), CreatedAt: timestamppb.New(n.CreatedAt),
		MaxTier: n.MaxTier, RevokedAt: timestamp(n.RevokedAt), CertificateExpiresAt: timestamp(n.CertificateExpiresAt),
		HeardAt: timestamp(n.HeardAt), LostAt: timestamp(n.LostAt),
	}
	if _ = json.Unmarshal(n.Labels, &res.Labels); n.DrainStartedAt != nil {
		left := row.Sandboxes + row.OnTheirWay
		res.Drain = &hutchv1.Drain{
			StartedAt: timestamp(n.DrainStartedAt), AllowRestart: n.DrainRestarts, Done: left+row.Snapshots == 0,
			SandboxesLeft: int32(left), SnapshotsLeft: int32(row.Snapshots), Stuck: int32(row.Stuck),
		}
	}
	return res
}

func nodeStatusMessage(s *nodev1.GetStatusResponse) *hutchv1.NodeStatus {
	if s == nil {
		return nil
	}
	return &hutchv1.NodeStatus{
		Version: s.Version, Runtime: s.Runtime, Tier: s.Tier, Cpus: s.Cpus, MemoryMib: s.MemoryMib, MaxSandboxes: s.MaxSandboxes,
		CommittedVcpu: s.CommittedVcpu, CommittedMemoryMib: s.CommittedMemoryMib, ShortOfMemory: s.ShortOfMemory, ShortOfDisk: s.ShortOfRoom,
		Cores: s.Cores.GetAll(), FreeCores: s.Cores.GetFree(),
	}
}
