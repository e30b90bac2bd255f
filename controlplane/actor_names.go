package controlplane

import (
	"context"
	"fmt"

	"hutch.dev/hutch/controlplane/db"
)

// nameActors says who is behind credentials and sandboxes, by id, to someone who may see the org's people.
func (p *Plane) nameActors(ctx context.Context, who Actor, ids ...string) (map[string]string, error) {
	if !who.Can(MembersRead) || len(ids) == 0 {
		return nil, nil
	}
	rows, err := p.queries.NameActors(ctx, db.NameActorsParams{OrgID: who.orgID, Ids: ids})
	names := map[string]string{}
	for _, r := range rows {
		if names[r.ID] = applier(r.Email); r.Kind != KindSession {
			names[r.ID] = fmt.Sprintf("the %s %q of %s", r.Kind, r.Name, names[r.ID])
		}
	}
	return names, err
}
