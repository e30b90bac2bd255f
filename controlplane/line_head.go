package controlplane

import (
	"context"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
)

// Work that has begun goes before the creates that wait. Else a batch's own line would take all room that becomes free,
// and neither a job that has been paused as idle nor a build could go on until it was empty.

// headTick is how often a resume looks at its ticket, and blindTry how often it tries without a grant, as another may have done it.
const headTick, blindTry = 200 * time.Millisecond, 2 * time.Second

// resumeAtHead is for a resume that has been refused. If its org has a line, it waits at the head of that, and tries again.
func (p *Plane) resumeAtHead(ctx context.Context, row db.Sandbox, c claim, refusal error, try func() error) error {
	lacks := func(err error) bool { return fault.Is(err, fault.QuotaExceeded) && passes(err) }
	if !lacks(refusal) || c.hopeless() != nil {
		return refusal
	} else if waiting, err := p.queries.CountTickets(ctx, row.OrgID); err != nil || waiting == 0 {
		return refusal
	}
	return p.waitAtHead(ctx, row, c, []string{}, lacks, refusal, func(string) error { return try() })
}

// resumeInTurn is for a resume whose nodes are all spoken for. It waits for a place on one, before its org's creates.
func (p *Plane) resumeInTurn(ctx context.Context, row db.Sandbox, nodes []string, refusal error, try func(given string) error) error {
	o, err := p.orgPolicy(ctx, row.OrgID, latest)
	if err != nil {
		return err
	}
	lacks := func(err error) bool { return fault.Is(err, fault.NoCapacity) }
	return p.waitAtHead(ctx, row, o.boundsOn(row.Project, row.CreatedBy).claimToResume(row), nodes, lacks, refusal, try)
}

// waitAtHead tries whenever its ticket has been granted quota and, if it names nodes, been given one.
func (p *Plane) waitAtHead(ctx context.Context, row db.Sandbox, c claim, nodes []string, lacks func(error) bool, refusal error, try func(given string) error) error {
	_, leave, err := p.line.enter(row.OrgID, ids.New())
	if err != nil {
		return refusal
	}
	defer leave()
	defer p.dropTicket(ctx, row.ID)
	ticket := db.PutTicketParams{
		ID: row.ID, OrgID: row.OrgID, Project: row.Project, KeyID: row.CreatedBy, Vcpu: row.Vcpu, MemoryMib: row.MemoryMib,
		Totals: c.encodeTotals(), Nodes: nodes, Begun: true, JoinedAt: new(time.Now()), Seconds: ticketLife.Seconds(),
	}
	for tried := time.Now(); lacks(refusal) && time.Since(*ticket.JoinedAt) < limits.HeadSeconds*time.Second; {
		var place db.PutTicketRow
		if err := briefly(ctx, func(ctx context.Context) (err error) {
			place, err = p.queries.PutTicket(ctx, ticket)
			return err
		}); err != nil {
			return err
		}
		if ticket.Anew = place.Granted && (len(nodes) == 0 || place.Node != ""); ticket.Anew || time.Since(tried) > blindTry {
			tried, refusal = time.Now(), try(place.Node)
			continue
		}
		select {
		case <-time.After(headTick):
		case <-p.running.Done():
			return refusal
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return refusal
}

// waitOfBuild is how long a build's next sandbox waits. Without a line it is refused at once, as any other.
func (p *Plane) waitOfBuild(ctx context.Context, orgID string) (seconds int32, err error) {
	waiting, err := p.queries.CountTickets(ctx, orgID)
	if waiting > 0 || len(p.line.nodesSpokenFor()) > 0 {
		seconds = limits.HeadSeconds
	}
	return seconds, err
}

// dropTicket leaves one that it can't reach to lapse.
func (p *Plane) dropTicket(ctx context.Context, id string) {
	_ = briefly(ctx, func(ctx context.Context) error { return p.queries.DeleteTicket(ctx, id) })
}
