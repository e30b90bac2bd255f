package controlplane

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// A create that waits has a ticket in the database. That is granted quota in its org's order, and then a place on a node
// by the orgs' shares. Any replica does either for any ticket, and calls those of its own creates that have both.

// lineTick is how soon room that has become free is given out.
const lineTick = 100 * time.Millisecond

// line is this replica's part.
type line struct {
	changed chan struct{}

	mu sync.Mutex
	// own are by org, and then by ticket.
	own   map[string]map[string]chan string
	count int
	// spokenFor are the nodes whose next free place is for a ticket, sorted.
	spokenFor []string
}

func lineFull(who string, most int) error {
	return fault.New(fault.QuotaExceeded, "%s %d creates waiting already", who, most).At("waiting_creates", roomRetry).
		Because("That is the longest line.").Remedy("Keep fewer waiting at once.")
}

// enter returns where the name of the ticket's node will be sent.
func (l *line) enter(orgID, id string) (called <-chan string, leave func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.own[orgID]) >= limits.WaitingCreates {
		return nil, nil, lineFull("the org has", limits.WaitingCreates)
	} else if l.count >= limits.WaitingAtReplica && len(l.own[orgID]) >= limits.ShortLine || l.count >= 2*limits.WaitingAtReplica {
		return nil, nil, lineFull("the replica has", l.count)
	} else if l.own[orgID] == nil {
		l.own[orgID] = map[string]chan string{}
	}
	l.own[orgID][id] = make(chan string, 1)
	l.count++
	return l.own[orgID][id], func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.count--
		if delete(l.own[orgID], id); len(l.own[orgID]) == 0 {
			delete(l.own, orgID)
		}
	}, nil
}

func (l *line) wake() {
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

func (l *line) orgs() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.own))
}

func (l *line) nodesSpokenFor() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.spokenFor
}

// call tells this replica's creates of their nodes, and notes which nodes have no more room than tickets want.
func (l *line) call(tickets []db.ListGrantedTicketsRow, free map[string]int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wanted := map[string]bool{}
	for _, t := range tickets {
		if t.Node != "" {
			t.Nodes = []string{t.Node}
			select {
			case l.own[t.OrgID][t.ID] <- t.Node:
			default:
			}
		}
		for _, node := range t.Nodes {
			if free[node] <= 0 {
				wanted[node] = true
			}
		}
	}
	l.spokenFor = slices.Sorted(maps.Keys(wanted))
}

// runLine goes slowly while nobody waits anywhere.
func (p *Plane) runLine(ctx context.Context) {
	pause, swept := time.Duration(0), time.Now()
	p.every(ctx, 0, "serve the creates that wait", func() error {
		select {
		case <-time.After(pause):
		case <-p.line.changed:
		case <-ctx.Done():
			return nil
		}
		orgs, began := p.line.orgs(), time.Now()
		err := briefly(ctx, func(ctx context.Context) error { return p.serveLine(ctx, orgs) })
		if pause = tick; len(orgs)+len(p.line.nodesSpokenFor()) > 0 {
			pause = min(max(lineTick, 4*time.Since(began)), lookEvery) // Counting all places of a large fleet takes a while.
		}
		if err == nil && time.Since(swept) > time.Minute {
			swept, err = time.Now(), p.queries.DeleteLapsedTickets(ctx)
		}
		return err
	})
}

func (p *Plane) serveLine(ctx context.Context, orgs []string) error {
	for _, orgID := range orgs {
		if err := p.queries.ServeLine(ctx, orgID); err != nil {
			return err
		}
	}
	tickets, err := p.queries.ListGrantedTickets(ctx)
	var free map[string]int64
	if len(tickets) > 0 {
		err = p.inTransaction(ctx, func(q *db.Queries) (err error) {
			tickets, free, err = givePlaces(ctx, q, p.fleet)
			return err
		})
	}
	if err == nil {
		p.line.call(tickets, free)
	}
	return err
}
