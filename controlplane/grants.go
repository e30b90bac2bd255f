package controlplane

import (
	"context"
	"errors"
	"fmt"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/outbound"
)

// The calls here are for whoever runs the process, like those of install.go.

// Grant opens a private range to an org or, unless Project is empty, to one of its projects.
type Grant = db.PrivateGrant

// AddGrant stores a grant. Running replicas send it to the nodes within a second.
func (p *Plane) AddGrant(ctx context.Context, g Grant) error {
	if outbound.Classify(g.Prefix.Addr()) == outbound.Loopback && !g.Prefix.IsSingleIP() {
		return errors.New("a node's own addresses are granted one by one, as in 127.0.0.1")
	}
	return p.changeGrant(ctx, "network.grant", g, func(ctx context.Context, q *db.Queries) error {
		_, err := q.InsertGrant(ctx, db.InsertGrantParams(g))
		return whenAbsent(err, fmt.Errorf("there is no org with the id %q, or it has no such project: its console shows its id under Placement", g.OrgID))
	})
}

// RemoveGrant undoes AddGrant.
func (p *Plane) RemoveGrant(ctx context.Context, g Grant) error {
	return p.changeGrant(ctx, "network.ungrant", g, func(ctx context.Context, q *db.Queries) error {
		_, err := q.DeleteGrant(ctx, db.DeleteGrantParams(g))
		return whenAbsent(err, errors.New("there is no such grant: `hutch admin ls-grants` lists them"))
	})
}

func (p *Plane) changeGrant(ctx context.Context, name string, g Grant, store func(context.Context, *db.Queries) error) error {
	who, _, err := p.Operator(ctx)
	if err != nil {
		return err
	}
	return p.perform(ctx, who, action{name: name, needs: OrgManage, inputs: details{"org_id": g.OrgID, "project": g.Project, "range": g.Prefix}, intend: store})
}

// Grants returns all that are stored.
func (p *Plane) Grants(ctx context.Context) ([]Grant, error) { return p.queries.ListGrants(ctx) }
