package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
)

// The exported calls here are for whoever runs the process, like those of install.go.

// collectEvery is how often a replica looks for garbage in the store.
const collectEvery = 10 * time.Minute

// Collect removes what nothing refers to or has used for grace, and pulled images and steps of builds that have
// gone unused for memoTime. It returns the bytes that this frees.
func (p *Plane) Collect(ctx context.Context, grace, memoTime time.Duration) (freed int64, err error) {
	who, _, err := p.Operator(ctx)
	if err != nil {
		return 0, err
	}
	err = p.perform(ctx, who, action{
		name: "store.collect", needs: OrgManage, inputs: details{"grace_seconds": grace.Seconds(), "cache_seconds": memoTime.Seconds()},
		act: func(ctx context.Context, results details) (err error) {
			freed, err = p.store.Collect(ctx, grace, memoTime)
			results["bytes"] = freed
			return err
		},
	})
	return freed, err
}

// Shred deletes an org's store key, and with it its templates, images, builds' steps, snapshots, workspaces and volumes. What the
// store and the nodes have of them is deleted afterwards, and is unreadable in the store from now on.
func (p *Plane) Shred(ctx context.Context, orgID string) error {
	who, _, err := p.Operator(ctx)
	if err != nil {
		return err
	}
	return p.perform(ctx, who, action{
		name: "store.shred", needs: OrgManage, inputs: details{"org_id": orgID},
		transact: func(ctx context.Context, q *db.Queries) error {
			scope, err := q.LockStoreKey(ctx, orgID)
			if err != nil {
				return whenAbsent(err, fmt.Errorf("no org with the id %q has anything in the store", orgID))
			}
			if count, err := q.CountSandboxesInStore(ctx, orgID); err != nil {
				return err
			} else if count > 0 {
				return fmt.Errorf("the org still has %d sandboxes that are paused, or have its templates, images, workspaces or volumes: terminate them first", count)
			}
			return shredStore(ctx, q, orgID, scope)
		},
	})
}

func shredStore(ctx context.Context, q *db.Queries, orgID, scope string) error {
	return cmp.Or(q.ShredWork(ctx, orgID), q.ShredReferences(ctx, scope), q.ShredKey(ctx, scope))
}

// dropShredded has a node remove what it caches under keys that are gone.
func (p *Plane) dropShredded(ctx context.Context, node *fleet.Node, scopes []string, r *repairs) error {
	if len(scopes) == 0 {
		return nil
	}
	kept, err := p.queries.FilterScopes(ctx, scopes)
	slices.Sort(kept)
	for _, scope := range scopes {
		if _, found := slices.BinarySearch(kept, scope); err == nil && !found {
			r.start(ctx, scope, func() error { return node.DropScope(ctx, scope) })
		}
	}
	return err
}
