package billing

import (
	"time"

	"hutch.dev/hutch/billing/db"
)

// used is what a node has reported of a window, or a part of that.
type used struct{ running, cpu, egress int64 }

// outages are the times for which a node was lost, by its own clock.
type outages []db.ListOutagesRow

func (all outages) shift(by time.Duration) {
	for i, o := range all {
		all[i].BeganAt, all[i].EndedAt = o.BeganAt.Add(by), o.EndedAt.Add(by)
	}
}

// waive returns the part of a window's growth that is not billed. The node doesn't say when it counted CPU and bytes,
// so none of those are billed if any of the time was lost.
func (all outages) waive(start time.Time, before, after used) (lost used) {
	for _, o := range all {
		lost.running += max(0, min(after.running, o.EndedAt.Sub(start).Milliseconds())-max(before.running, o.BeganAt.Sub(start).Milliseconds()))
	}
	if lost.running = min(lost.running, after.running-before.running); lost.running > 0 {
		lost.cpu, lost.egress = after.cpu-before.cpu, after.egress-before.egress
	}
	return lost
}

func lostOf(w db.UsageWindow) (lost used) {
	if w.LostMs != nil && w.LostCpuMs != nil && w.LostEgressBytes != nil {
		lost = used{*w.LostMs, *w.LostCpuMs, *w.LostEgressBytes}
	}
	return lost
}
