package controlplane

import (
	"context"
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/plan"
	"hutch.dev/hutch/internal/pulse"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Only an agent reads or writes a volume. While no sandbox writes one, calls on its files share a helper: a sandbox like
// any other, which has no network and runs no command. Each call restarts its timeout. Once it is terminating it takes
// no new call, and is saved when the open ones have ended or been cut off.

const (
	// helperCallLease is how long a call whose replica has died keeps its helper from being saved.
	helperCallLease = 15 * time.Second
	// wantLease is how long a create or a delete keeps helpers from a volume that it has cleared.
	wantLease = 3 * time.Second
	// volumePoll is how late a wait for a volume may learn that it is over.
	volumePoll = 20 * time.Millisecond
)

type hideHelpersKey struct{}

// WithoutHelpers has a list of sandboxes leave out the volumes' helpers.
func WithoutHelpers(ctx context.Context) context.Context {
	return context.WithValue(ctx, hideHelpersKey{}, true)
}

func hidesHelpers(ctx context.Context) bool { return ctx.Value(hideHelpersKey{}) != nil }

func isHelper(row db.Sandbox) bool {
	e, _ := extrasOf(row.Extras)
	return e.HelperOf != ""
}

// volumeHolder is a sandbox that has a volume.
type volumeHolder struct {
	mount
	row    db.Sandbox
	helper bool
}

// holdersOf returns one writer, or any number of readers.
func (p *Plane) holdersOf(ctx context.Context, orgID, volumeID string) (holders []volumeHolder, err error) {
	ctx, cancel := detached(ctx)
	defer cancel()
	rows, err := p.queries.ListVolumeHolders(ctx, db.ListVolumeHoldersParams{OrgID: orgID, ID: volumeID})
	for _, row := range rows {
		mounts := mountsOf(row)
		holders = append(holders, volumeHolder{mounts[slices.IndexFunc(mounts, func(m mount) bool { return m.ID == volumeID })], row, isHelper(row)})
	}
	return holders, err
}

// enter returns a sandbox that the call can go through. A helper is kept until done.
func (c *volumeCall) enter(ctx context.Context) (h volumeHolder, done func(), err error) {
	// So that a burst of first calls starts one helper. Between replicas, the volume's lock decides.
	began := time.Now()
	turn, err := c.enteringVolume.Take(ctx, c.id)
	if err != nil {
		return h, nil, err
	}
	defer turn()
	c.wait += volumeWait(time.Since(began))
	for {
		if h, done, err = c.tryEntering(ctx); done != nil || err != nil {
			return h, done, err
		} else if err := c.wait.pause(ctx, c.volume.Name); err != nil {
			return h, nil, err
		}
	}
}

// volumeWait is how long a request has waited for others. Its own loading and saving of a volume don't count.
type volumeWait time.Duration

func (w *volumeWait) pause(ctx context.Context, name string) error {
	if *w += volumeWait(volumePoll); *w > volumeWait(limits.VolumeWait) {
		return fault.New(fault.SandboxBusy, "the volume %q is still changing hands", name).
			Because("A sandbox is starting with it, or saving it, or a long call on its files goes on.")
	}
	select {
	case <-time.After(volumePoll):
		return nil
	case <-ctx.Done():
		return fault.New(fault.Canceled, "the call was cut short while it waited for the volume %q", name)
	}
}

// tryEntering returns no done if it is to be tried again.
func (c *volumeCall) tryEntering(ctx context.Context) (h volumeHolder, done func(), err error) {
	holders, err := c.holdersOf(ctx, c.who.orgID, c.id)
	if err != nil {
		return h, nil, err
	}
	writes := c.needs == FilesWrite
	if i := slices.IndexFunc(holders, func(h volumeHolder) bool { return h.ReadOnly && !h.helper }); i >= 0 && writes {
		return h, nil, volumeInUse(c.volume.Name, db.ListVolumeUsersRow{SandboxID: holders[i].row.ID})
	}
	i := slices.IndexFunc(holders, func(h volumeHolder) bool { return h.helper || h.writable() })
	if i < 0 {
		return h, nil, c.startHelper(ctx, !writes)
	}
	switch h = holders[i]; {
	case h.row.State == stateStarting:
		return h, nil, nil
	case !live(h.row):
		return h, nil, c.hasten(ctx, h)
	case h.helper && (h.row.State != stateRunning || h.row.SuspendedAt != nil || h.ReadOnly && writes):
		return h, nil, c.dismiss(ctx, h)
	case h.helper && h.writable() && time.Since(h.row.CreatedAt) > limits.HelperAge && !c.stillHelps(ctx, h.row):
		return h, nil, c.dismiss(ctx, h) // Or a trickle of calls would keep its writes on one node.
	case h.helper:
		done, err = c.openHelperCall(ctx, h)
		return h, done, err
	case h.row.StaysPaused && !moving(h.row) && (h.row.State == statePaused || h.row.State == statePausing):
		return h, nil, fault.New(fault.InUse, "sandbox %s has the volume %q, and is paused", h.row.ID, h.Name).
			Because("What it wrote is in its pause, and it doesn't resume by itself.").Remedy("Resume it, or terminate it.")
	case h.row.State == stateResuming:
		return h, nil, nil
	}
	return h, func() {}, nil
}

// startHelper creates one as the caller, unless another sandbox comes first.
func (c *volumeCall) startHelper(ctx context.Context, readOnly bool) error {
	if wanted, err := c.queries.IsVolumeWanted(ctx, db.IsVolumeWantedParams{OrgID: c.who.orgID, ID: c.id}); wanted || err != nil {
		return err
	}
	bs := c.who.bounds()
	req := &hutchv1.CreateSandboxRequest{
		MemoryMib: new(bs.fit(limits.HelperMemoryMiB, limits.MinMemoryMiB, plan.SandboxMemoryMiB, plan.MemoryMiB)), DiskMib: new(int32(limits.MinDiskMiB)),
		TimeoutSeconds: new(bs.fit(limits.HelperIdleSeconds, 1, plan.SandboxSeconds)), OnTimeout: onTimeoutTerminate,
		Network: rulesMessage(netpolicy.Rules{Mode: netpolicy.None}), Metadata: map[string]string{"hutch.volume": c.volume.Name},
		Volumes: []*hutchv1.VolumeMount{{Volume: c.volume.Name, ReadOnly: readOnly}},
	}
	// It counts toward the rate of creates, although it is part of another action.
	_, err := c.createFrom(context.WithValue(ctx, countingKey{}, patient), c.who, req, &Extras{HelperOf: c.id})
	if err == nil || fault.Is(err, fault.InUse) {
		return nil
	}
	e := fault.From(err)
	return e.Because("A call on the files of a volume that no sandbox writes starts one. %s", e.Cause)
}

// checkWanted keeps a helper from a volume that another waits for, or that only has the name of its own. Another sandbox has then got it.
func (c *creation) checkWanted(ctx context.Context, q *db.Queries, v db.Volume) error {
	if e := c.origin.extras; e == nil || e.HelperOf == "" {
		return q.UnwantVolume(ctx, db.UnwantVolumeParams{OrgID: v.OrgID, ID: v.ID})
	} else if e.HelperOf != v.ID {
		return noVolume(v.Name)
	} else if wanted, err := q.IsVolumeWanted(ctx, db.IsVolumeWantedParams{OrgID: v.OrgID, ID: v.ID}); !wanted {
		return err
	}
	return fault.New(fault.InUse, "another sandbox is about to have the volume %q", v.Name)
}

// openHelperCall returns no done if the helper has begun to end.
func (c *volumeCall) openHelperCall(ctx context.Context, h volumeHolder) (done func(), err error) {
	id, helper := ids.New(), h.row
	store := func(statement func(context.Context) error) error {
		ctx, cancel := detached(ctx)
		defer cancel()
		return statement(ctx)
	}
	var opened int64
	err = store(func(ctx context.Context) (err error) {
		opened, err = c.queries.OpenHelperCall(ctx, db.OpenHelperCallParams{ID: id, OrgID: helper.OrgID, SandboxID: helper.ID, Seconds: helperCallLease.Seconds()})
		return err
	})
	if opened == 0 {
		return nil, err
	}
	release := func(ctx context.Context) error {
		return c.queries.CloseHelperCall(ctx, db.CloseHelperCallParams{OrgID: helper.OrgID, ID: id})
	}
	var endingSince time.Time
	stop := pulse.Every(helperCallLease/5, func() {
		_ = store(func(ctx context.Context) error {
			if now := helper; endingSince.IsZero() && h.writable() && c.reread(ctx, &now) == nil && !live(now) {
				endingSince = time.Now()
			}
			if endingSince.IsZero() || time.Since(endingSince) < limits.HelperGrace {
				return c.queries.RenewHelperCall(ctx, db.RenewHelperCallParams{OrgID: helper.OrgID, ID: id, Seconds: helperCallLease.Seconds()})
			}
			c.cutOff(fault.New(fault.SandboxBusy, "the call was cut off, as the volume %q is changing hands", h.Name).Because("A change may have been made, or not."))
			return release(ctx) // Now, as a call that is blocked on its client is slow to return.
		})
	})
	return func() {
		stop()
		_ = store(release) // Else it lapses.
	}, nil
}

// stillHelps reports whether a sandbox is a helper that may have calls open.
func (p *Plane) stillHelps(ctx context.Context, row db.Sandbox) bool {
	if row.Discard || len(mountsOf(row)) == 0 || !isHelper(row) {
		return false
	}
	open, err := p.queries.HasHelperCalls(ctx, db.HasHelperCallsParams{OrgID: row.OrgID, SandboxID: row.ID})
	return open || err != nil
}

// dismiss begins a helper's end.
func (p *Plane) dismiss(ctx context.Context, h volumeHolder) error {
	row := h.row
	return p.endAsSystem(ctx, system(row.OrgID, row.Project), row.ID, endRequested, func(ctx context.Context, q *db.Queries) (db.Sandbox, error) {
		return q.MarkSandboxTerminating(ctx, db.MarkSandboxTerminatingParams{OrgID: row.OrgID, Project: row.Project, ID: row.ID, Reason: endRequested})
	})
}

// hasten does for a sandbox that is ending what the reconciler would do later.
func (p *Plane) hasten(ctx context.Context, h volumeHolder) error {
	// A caller who hangs up doesn't leave the save to be begun again.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(p.working, cancel)()
	if row := p.finish(ctx, h.row); mustSave(row) && row.SaveError != "" {
		return fault.New(fault.InUse, "sandbox %s has not yet saved the volume %q", row.ID, h.Name).Because("%s", row.SaveError).Remedy("Try again shortly.")
	} else if row.LostAt != nil {
		return fault.New(fault.InUse, "sandbox %s has the volume %q, and is lost", row.ID, h.Name).
			Because("Its node may yet return, and save it.").Remedy("Try again after %s.", moment(*row.RestorableAt))
	}
	return nil
}

// leaving is true of a sandbox that is on its way out, unless it is a helper.
func (h volumeHolder) leaving() bool { return !h.helper && !live(h.row) }

// vacate keeps new helpers from the volumes for a moment, and returns them once no holder is in the way. Of those that
// are, it has a helper saved and ended, and waits for any other. The rest are left for the caller to find.
func (p *Plane) vacate(ctx context.Context, who Actor, mounts []mount, inTheWay func(volumeHolder) bool) ([]db.WantVolumesRow, error) {
	params := db.WantVolumesParams{OrgID: who.orgID, Project: who.project, Seconds: wantLease.Seconds()}
	for _, m := range mounts {
		params.Names = append(params.Names, m.Name)
	}
	want := func() ([]db.WantVolumesRow, error) {
		ctx, cancel := detached(ctx)
		defer cancel()
		return p.queries.WantVolumes(ctx, params)
	}
	volumes, err := want()
	if err != nil {
		return nil, err
	}
	defer pulse.Every(wantLease/3, func() { _, _ = want() })()
	var wait volumeWait
	for _, v := range volumes {
		shares := slices.ContainsFunc(mounts, func(m mount) bool { return m.Name == v.Name && m.ReadOnly })
		for {
			holders, err := p.holdersOf(ctx, who.orgID, v.ID)
			i := slices.IndexFunc(holders, func(h volumeHolder) bool { return inTheWay(h) && (h.writable() || !shares) })
			if err != nil {
				return nil, err
			} else if i < 0 {
				break
			}
			switch h := holders[i]; {
			case !live(h.row) && h.row.State != stateRunning:
				err = p.hasten(ctx, h)
			case h.helper && h.row.State != stateStarting:
				err = p.dismiss(ctx, h)
			}
			if err == nil {
				err = wait.pause(ctx, v.Name)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return volumes, nil
}

// discardHelpers begins the end of a volume's helpers, with nothing saved and no call waited for.
func discardHelpers(ctx context.Context, q *db.Queries, orgID, volumeID string) (helpers []db.Sandbox, err error) {
	rows, err := q.ListVolumeHolders(ctx, db.ListVolumeHoldersParams{OrgID: orgID, ID: volumeID})
	for _, row := range rows {
		if err == nil && isHelper(row) {
			row, err = q.MarkSandboxTerminating(ctx, db.MarkSandboxTerminatingParams{OrgID: orgID, Project: row.Project, ID: row.ID, Reason: endRequested, Discard: true})
			helpers = append(helpers, row)
		}
	}
	return helpers, err
}
