package controlplane

import (
	"cmp"
	"context"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/joining"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// RevokeNode shuts a node out. Each replica cuts its connections to it as it next lists the nodes.
func (p *Plane) RevokeNode(ctx context.Context, who Actor, req *hutchv1.RevokeNodeRequest) (*hutchv1.RevokeNodeResponse, error) {
	res := &hutchv1.RevokeNodeResponse{}
	return answer(res, p.shutOut(ctx, who, "operator.revoke_node", req.Name, func(_ context.Context, _ *db.Queries, _ string, held int64) error {
		res.Sandboxes = int32(held)
		return nil
	}))
}

// RemoveNode revokes a node that holds nothing, and frees its name.
func (p *Plane) RemoveNode(ctx context.Context, who Actor, req *hutchv1.RemoveNodeRequest) (*hutchv1.RemoveNodeResponse, error) {
	return answer(&hutchv1.RemoveNodeResponse{}, p.shutOut(ctx, who, "operator.remove_node", req.Name, func(ctx context.Context, q *db.Queries, name string, held int64) error {
		if held > 0 {
			return fault.New(fault.InUse, "node %s still holds sandboxes (%d)", name, held).Because("They run there, or their pauses are not yet in the store.").
				Remedy("Drain it first. Those of a node that is gone must be restored or terminated.")
		}
		err := q.RemoveNode(ctx, name)
		if violation(err).ConstraintName == dedication {
			return fault.New(fault.InUse, "node %s has paused sandboxes of the org that it is dedicated to", name).
				Because("Without it, they could resume on a shared node.").Remedy("Revoke it instead, and remove it once they have resumed elsewhere or ended.")
		}
		return err
	}))
}

// shutOut revokes a node, unless also refuses.
func (p *Plane) shutOut(ctx context.Context, who Actor, what, wanted string, also func(ctx context.Context, q *db.Queries, name string, held int64) error) error {
	name, badName := optional("the name", cmp.Or(normalName(wanted), "-"), joining.ParseName)
	var address string
	return p.perform(ctx, who, action{
		name: what, needs: Operate, inputs: details{"name": name}, invalid: badName,
		transact: func(ctx context.Context, q *db.Queries) (err error) {
			// Tokens before the node, as in a join.
			if err := q.WithdrawJoinTokensFor(ctx, name); err != nil {
				return err
			} else if address, err = q.LockNodeToRevoke(ctx, name); err != nil {
				return whenAbsent(err, fault.New(fault.NodeNotFound, "there is no node %s", name))
			} else if err := q.RevokeNode(ctx, db.RevokeNodeParams{Name: name, Enrolment: ids.New()}); err != nil {
				return err
			}
			held, err := q.CountHeldSandboxes(ctx, name)
			if err != nil {
				return err
			}
			return also(ctx, q, name, held)
		},
		act: func(ctx context.Context, results details) error {
			results["address"] = address
			_, _ = p.nodes(ctx) // So that it holds here at once.
			return nil
		},
	})
}

// overruling returns the step that gives a node a ceiling and an address, and adds those to inputs. Either may be empty.
func overruling(maxTier, address string, inputs details) (func(ctx context.Context, q *db.Queries, name string) error, error) {
	address, err := optional("the address", address, joining.ParseAddress)
	if address != "" {
		inputs["address"] = address
	}
	if maxTier = normalName(maxTier); maxTier != "" {
		inputs["max_tier"], err = maxTier, cmp.Or(err, checkCeiling(maxTier))
	}
	return func(ctx context.Context, q *db.Queries, name string) error {
		if maxTier+address == "" {
			return nil
		}
		_, err := q.OverruleNode(ctx, db.OverruleNodeParams{Name: name, MaxTier: maxTier, Address: address})
		return whenAbsent(err, invalid("node %s has been revoked", name).Remedy("A token from `hutch admin join-token --name %s --replace` brings it back.", name))
	}, err
}
