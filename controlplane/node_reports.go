package controlplane

import (
	"context"
	"io"
	"slices"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/policy"
)

// A node may lie. Queries hold it to its own sandboxes, and these checks to what a node can have to say about them.

// seenOnNode keeps a node from putting words like member.remove into a trail, or before an approver.
func seenOnNode(actions []policy.Action) bool {
	return !slices.ContainsFunc(actions, func(a policy.Action) bool { return !policy.Catalogue[a.Name].OnNode })
}

// mostFlowBytes is more than a connection can carry, and leaves room to add many up.
const mostFlowBytes = 1 << 50

func implausible(r netrecord.Record) bool {
	return !ids.Valid(r.ID) || !seenOnNode(r.Actions) || r.Verdict != "" && !slices.Contains(Verdicts, r.Verdict) ||
		!slices.Contains([]string{netrecord.DNS, netrecord.TCP, netrecord.UDP, netrecord.HTTP}, r.Protocol) ||
		min(r.BytesSent, r.BytesReceived) < 0 || max(r.BytesSent, r.BytesReceived) > mostFlowBytes
}

// hostedScopes leaves out those whose orgs have never had a sandbox on the node. It is told nothing of these, and gets no share of their pools.
func (p *Plane) hostedScopes(ctx context.Context, node *fleet.Node, scopes []db.ListScopeOrgsRow) (hosted []db.ListScopeOrgsRow, _ error) {
	for _, s := range scopes {
		if !node.Hosts(s.Scope) {
			has, err := p.queries.HasHostedOrg(ctx, db.HasHostedOrgParams{Node: node.Name, OrgID: s.OrgID})
			if err != nil {
				return nil, err
			} else if node.SetHosts(s.Scope, has); !has {
				continue
			}
		}
		hosted = append(hosted, s)
	}
	return hosted, nil
}

// snapshotRoom returns how large a snapshot of a sandbox can be. More would fill the store at its org's cost.
func (p *Plane) snapshotRoom(ctx context.Context, snapshot db.Snapshot) (*int64, error) {
	mib, err := p.queries.GetSandboxRoom(ctx, db.GetSandboxRoomParams{OrgID: snapshot.OrgID, ID: snapshot.SandboxID})
	return new((2*mib + limits.SnapshotSlackMiB) * limits.MiB), err
}

type boundedWriter struct {
	io.Writer
	room *int64
}

func (w boundedWriter) Write(p []byte) (int, error) {
	if *w.room -= int64(len(p)); *w.room < 0 {
		return 0, fault.New(fault.SaveFailed, "the node sends a larger snapshot than the sandbox can have").Because("It is faulty.").Remedy("Tell the operator.")
	}
	return w.Writer.Write(p)
}
