package controlplane

import (
	"context"
	"net"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
)

const (
	// wakePatience has room for a download from the store.
	wakePatience = 15 * time.Minute
	// wakeAgain is how soon visitors may repeat a wake that has failed, as each leaves records.
	wakeAgain = 5 * time.Second
)

// waking is how a visitor's attempt has ended.
type waking struct {
	row db.Sandbox
	err error
}

// DialPreview connects to the port that a visitor has been admitted to. It wakes the sandbox, if that allows it.
func (p *Plane) DialPreview(ctx context.Context, a *Admission) (conn net.Conn, err error) {
	row := a.Route.sandbox
	if row.StaysPaused {
		ctx = WithoutWaking(ctx)
	}
	if row.State != stateRunning {
		err = p.wakeForVisitor(ctx, a.who, &row)
	}
	if err == nil {
		err = p.whileAwake(ctx, a.who, "preview.open", &row, func(node *fleet.Node) (bool, error) {
			return true, p.withTemplate(ctx, node, row, func() (err error) {
				conn, err = node.Dial(ctx, row.ID, a.Route.Port)
				return err
			})
		})
	}
	switch {
	case fault.Is(err, fault.SandboxPaused):
		err = fault.New(fault.SandboxPaused, "this preview's sandbox is paused").Because("It doesn't wake for visitors.").Remedy("Ask whoever runs it to resume it.")
	case fault.Is(err, fault.SandboxNotRunning) && !live(row):
		err = noPreview()
	case fault.Is(err, fault.Suspended):
		err = suspendedPreview()
	case fault.Is(err, fault.LimitExceeded):
		err = fault.New(fault.PreviewBusy, "this sandbox has too many connections open")
	case fault.Is(err, fault.QuotaExceeded), fault.Is(err, fault.PlanForbids): // The org's plan is none of a visitor's business.
		err = fault.New(fault.PreviewBusy, "this preview's sandbox is paused, and can't be woken now").
			Because("Its owner has no room to run it.").Remedy("Try again later, or ask whoever runs it.")
	case fault.Is(err, fault.PortClosed): // Not in the agent's words, which are the guest's.
		err = fault.New(fault.PortClosed, "nothing listens on port %d", a.Route.Port)
	}
	return conn, err
}

// wakeForVisitor makes one attempt for all of a page's requests. It goes on if they don't wait.
func (p *Plane) wakeForVisitor(ctx context.Context, who Actor, row *db.Sandbox) error {
	_, id := who.principal()
	key, before, done := wakeKey{row.ID, id, row.Epoch}, *row, make(chan waking, 1)
	go func() {
		if w, err := p.previews.wakes.get(ctx, key, func(ctx context.Context) (waking, time.Time, error) { return p.attemptWake(ctx, who, before) }); err == nil {
			done <- w
		}
	}()
	select {
	case w := <-done:
		*row = w.row
		return w.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// attemptWake has its failure in its result, so that it is remembered.
func (p *Plane) attemptWake(ctx context.Context, who Actor, row db.Sandbox) (waking, time.Time, error) {
	err := p.reread(ctx, &row)
	if err == nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), wakePatience)
		defer cancel()
		err = p.whileAwake(ctx, who, "preview.open", &row, func(*fleet.Node) (bool, error) { return true, nil })
	}
	if fault.Is(err, fault.SandboxPaused) { // Not remembered: whoever resumes it comes back at once.
		return waking{row, err}, time.Now(), nil
	} else if err != nil {
		return waking{row, err}, time.Now().Add(wakeAgain), nil
	}
	return waking{row, err}, time.Now().Add(previewTrust), nil
}

type wakeKey struct {
	sandbox, visitor string
	epoch            int64
}
