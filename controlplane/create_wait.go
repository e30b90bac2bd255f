package controlplane

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/plan"
)

const (
	// ticketLife is how long a ticket outlives its replica, and renewEvery how often it is put off.
	ticketLife, renewEvery = 15 * time.Second, 4 * time.Second
	// lookEvery is how soon a create that waits learns of other limits and other nodes.
	lookEvery = time.Second
)

// waiting is a create in line. It has been judged and recorded, and has no sandbox yet.
type waiting struct {
	*creation
	who    Actor
	action action
	// store reserves and stores the sandbox, and replan works its limits and its bundle out again.
	store  func(context.Context, *db.Queries) error
	replan func(context.Context, Actor) error

	ticket  db.PutTicketParams
	renewed time.Time
}

// inLine returns the action with its reservation moved into its act, so that it is judged and recorded once however long it waits.
func (c *creation) inLine(who Actor, a action, replan func(context.Context, Actor) error) action {
	w := &waiting{creation: c, who: who, action: a, store: a.intend, replan: replan}
	if a.transact != nil {
		w.store = a.transact
	}
	a.intend, a.transact, a.act = nil, nil, w.act
	return a
}

// act is the action's. Its context ends when the caller hangs up, and with the caller's right to create.
func (w *waiting) act(ctx context.Context, results details) error {
	began := time.Now()
	w.deadline = began.Add(w.wait)
	err := w.reserve(ctx)
	if results["waited_ms"] = time.Since(began).Milliseconds(); err != nil {
		return err
	}
	return w.start(ctx, results)
}

func (w *waiting) reserve(ctx context.Context) error {
	called, leave, err := w.line.enter(w.params.OrgID, w.params.ID)
	if err != nil {
		return err
	}
	defer leave()
	defer w.dropTicket(ctx, w.params.ID)
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	over := time.NewTimer(time.Until(w.deadline))
	defer over.Stop()
	for anew := true; ; {
		if err := briefly(ctx, func(ctx context.Context) error { return w.stay(ctx, anew) }); err != nil || w.row.ID != "" {
			return err
		}
		select {
		case <-look.C:
			anew = false
		case node := <-called:
			// What it was granted may have gone meanwhile, with a lower limit or with that node.
			if err := w.try(ctx, node); !passes(err) {
				return err
			}
			anew = true
		case <-over.C:
			err := w.try(ctx, "")
			if e := fault.From(err); err != nil && passes(err) {
				return e.Because("It has waited for %v. %s", w.wait, e.Cause)
			}
			return err
		case <-w.running.Done():
			return fault.New(fault.Internal, "the replica stopped while the create waited").Remedy("Create it again.")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// briefly runs statements that a caller who hangs up must not interrupt.
func briefly(ctx context.Context, statements func(context.Context) error) error {
	ctx, cancel := detached(ctx)
	defer cancel()
	return statements(ctx)
}

// passes reports whether waiting can help. Storage is freed by nobody but its owner.
func passes(err error) bool {
	return fault.Is(err, fault.NoCapacity) || fault.Is(err, fault.NodeUnavailable) || fault.Is(err, fault.QuotaExceeded) && fault.From(err).Limit != plan.StorageMiB
}

// stay keeps the ticket current. It finds the sandbox instead if the request is a repeat.
func (w *waiting) stay(ctx context.Context, anew bool) error {
	first, due := w.renewed.IsZero(), time.Since(w.renewed) >= renewEvery
	if due && w.params.IdempotencyKey != nil {
		if err := w.findFirstTry(ctx, w.queries, nil); err != nil || w.row.ID != "" {
			return err
		}
	}
	changed, err := w.refresh(ctx)
	if err == nil && first {
		err = w.foresee(ctx)
	}
	if err = cmp.Or(err, w.room.hopeless()); err != nil {
		return err
	}
	nodes, err := w.choices()
	if len(nodes) == 0 && !passes(err) {
		return w.floor.explain(err)
	} else if !anew && !changed && !due && slices.Equal(nodes, w.ticket.Nodes) {
		return nil
	}
	p := w.params
	w.ticket = db.PutTicketParams{
		ID: p.ID, OrgID: p.OrgID, Project: p.Project, KeyID: p.CreatedBy, Vcpu: p.Vcpu, MemoryMib: p.MemoryMib, Totals: w.room.encodeTotals(), Nodes: nodes,
		JoinedAt: w.ticket.JoinedAt, Seconds: ticketLife.Seconds(), Most: limits.WaitingCreates, Anew: anew, Begun: w.origin.build != nil,
	}
	place, err := w.queries.PutTicket(ctx, w.ticket)
	if w.ticket.JoinedAt, w.renewed = &place.JoinedAt, time.Now(); first {
		w.line.wake()
	}
	return whenAbsent(err, lineFull("the org has", limits.WaitingCreates))
}

// refresh takes in what has changed for the org since the create was judged, and reports whether anything has.
func (w *waiting) refresh(ctx context.Context) (changed bool, err error) {
	if w.who.digest == "" { // A build's, which ends with its credential.
		return false, nil
	}
	who, err := w.actor(ctx, w.who.digest, w.who.asked)
	if err = cmp.Or(err, w.recheck(ctx, w.who, w.action)); err != nil {
		return false, err
	}
	if raised := w.floorFor(who, w.params.Template, w.floor.tier); raised.tier != w.floor.tier {
		w.floor = raised
	}
	if who.policyEpoch <= w.epoch {
		return false, nil
	}
	return true, w.replan(ctx, who)
}

// choices returns the nodes that would do, full or not, by name. If many have plenty of room, it is a few of those.
func (w *waiting) choices() (nodes []string, err error) {
	nodes = []string{}
	need := w.need()
	need.Whichever, need.Skips = true, func(node string) bool {
		nodes = append(nodes, node)
		return false
	}
	if _, err = w.placeFor(need); err != nil {
		return []string{}, err
	}
	slices.Sort(nodes)
	return nodes, err
}

// try reserves the sandbox on the node that its ticket has been given, or else as any other create would.
func (w *waiting) try(ctx context.Context, node string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return briefly(ctx, func(ctx context.Context) error {
		if _, err := w.refresh(ctx); err != nil {
			return err
		}
		w.given = node
		if w.params.Starting {
			return w.inTransaction(ctx, func(q *db.Queries) error { return w.store(ctx, q) })
		}
		return w.store(ctx, w.queries)
	})
}
