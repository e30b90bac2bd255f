package controlplane

import (
	"context"
	"maps"
	"slices"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
)

// Orgs that wait for the same nodes have equal shares of them. So a place that is free goes to whichever has fewest there.

// givePlaces returns the granted tickets, and the places that are then left on their nodes. It goes by the database,
// which all replicas share.
func givePlaces(ctx context.Context, q *db.Queries, all *fleet.Fleet) (tickets []db.ListGrantedTicketsRow, free map[string]int64, err error) {
	if err := q.LockPlaces(ctx); err != nil {
		return nil, nil, err
	} else if tickets, err = q.ListGrantedTickets(ctx); err != nil {
		return nil, nil, err
	}
	wanted, orgs := map[string]bool{}, map[string]bool{}
	for _, t := range tickets {
		for _, node := range t.Nodes {
			wanted[node] = true
		}
		if t.Node == "" {
			orgs[t.OrgID] = true
		}
	}
	if len(wanted) == 0 {
		return tickets, nil, nil
	}
	nodes := slices.Collect(maps.Keys(wanted))
	free = all.Capacities(nodes...)
	taken, err := q.CountPlaces(ctx, db.CountPlacesParams{Nodes: nodes})
	for _, on := range taken {
		free[on.Node] -= on.Taken
	}
	var held []db.CountPlacesRow
	if err == nil && len(orgs) > 1 && slices.ContainsFunc(nodes, func(node string) bool { return free[node] > 0 }) {
		held, err = q.CountPlaces(ctx, db.CountPlacesParams{Nodes: nodes, Orgs: slices.Collect(maps.Keys(orgs))})
	}
	if err != nil {
		return nil, nil, err
	}
	return tickets, free, shareOut(tickets, free, held, func(id, node string) (bool, error) {
		given, err := q.GivePlace(ctx, db.GivePlaceParams{ID: id, Node: node})
		return given > 0, err
	})
}

// orgInLine is one org's tickets that have no node yet, by their indexes, and how many places it has on each node.
type orgInLine struct {
	tickets []int
	held    map[string]int64
}

// shareOut gives out what is free. Between orgs that have as many, and within one, it goes by the tickets' order.
func shareOut(tickets []db.ListGrantedTicketsRow, free map[string]int64, held []db.CountPlacesRow, give func(id, node string) (bool, error)) error {
	orgs := map[string]*orgInLine{}
	for i, t := range tickets {
		if t.Node == "" && len(t.Nodes) > 0 {
			if orgs[t.OrgID] == nil {
				orgs[t.OrgID] = &orgInLine{held: map[string]int64{}}
			}
			orgs[t.OrgID].tickets = append(orgs[t.OrgID].tickets, i)
		}
	}
	for _, on := range held {
		if o := orgs[on.OrgID]; o != nil {
			o.held[on.Node] = on.Taken
		}
	}
	hopeless := func(i int) bool {
		return !slices.ContainsFunc(tickets[i].Nodes, func(node string) bool { return free[node] > 0 })
	}
	for {
		var next *orgInLine
		var fewest int64
		for _, o := range orgs {
			for len(o.tickets) > 0 && hopeless(o.tickets[0]) {
				o.tickets = o.tickets[1:]
			}
			if len(o.tickets) == 0 {
				continue
			}
			var has int64
			for _, node := range tickets[o.tickets[0]].Nodes {
				has += o.held[node]
			}
			if next == nil || has < fewest || has == fewest && o.tickets[0] < next.tickets[0] {
				next, fewest = o, has
			}
		}
		if next == nil {
			return nil
		}
		t := &tickets[next.tickets[0]]
		node := slices.MaxFunc(t.Nodes, func(a, b string) int { return int(free[a] - free[b]) })
		next.tickets = next.tickets[1:]
		free[node]--
		next.held[node]++
		if given, err := give(t.ID, node); err != nil {
			return err
		} else if given {
			t.Node = node
		}
	}
}
