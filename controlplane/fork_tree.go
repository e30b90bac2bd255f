package controlplane

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// ForkTree returns a sandbox and its relatives, oldest first, with only their ids, parents, states and times.
// Cut means that there may be more of them.
func (p *Plane) ForkTree(ctx context.Context, who Actor, id string) (family []*hutchv1.Sandbox, cut bool, err error) {
	var row db.Sandbox
	found := map[string]*hutchv1.Sandbox{}
	add := func(r db.ListDescendantsRow) {
		found[r.ID] = &hutchv1.Sandbox{Id: r.ID, ParentId: r.ParentID, State: r.State, CreatedAt: timestamppb.New(r.CreatedAt)}
	}
	a := action{name: "sandbox.list", needs: SandboxRead, sandbox: id, act: func(ctx context.Context, _ details) error {
		ctx, cancel := detached(ctx)
		defer cancel()
		line, err := p.queries.ListAncestors(ctx, db.ListAncestorsParams{OrgID: who.orgID, Project: who.project, ID: id, Most: limits.ForkTree})
		if err != nil || len(line) == 0 {
			return err
		}
		for _, r := range line {
			add(db.ListDescendantsRow(r))
		}
		root := line[len(line)-1]
		cut = root.ParentID != ""
		for _, from := range slices.Compact([]string{id, root.ID}) {
			rows, err := p.queries.ListDescendants(ctx, db.ListDescendantsParams{OrgID: who.orgID, Project: who.project, ID: from, Most: limits.ForkTree + 1})
			if err != nil {
				return err
			}
			cut = cut || len(rows) > limits.ForkTree
			for _, r := range rows[:min(len(rows), limits.ForkTree)] {
				add(r)
			}
		}
		return nil
	}}
	if err := p.perform(ctx, who, p.repeatable(ctx, onSandbox(a, &row, getSandbox(who, id)))); err != nil {
		return nil, false, err
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *hutchv1.Sandbox) int {
		return cmp.Or(a.CreatedAt.AsTime().Compare(b.CreatedAt.AsTime()), cmp.Compare(a.Id, b.Id))
	}), cut, nil
}
