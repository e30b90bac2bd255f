package billing

import (
	"context"
	"time"

	"hutch.dev/hutch/billing/db"
	"hutch.dev/hutch/internal/money"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

const (
	// clockError is how wrong a node's clock may be before its windows are taken for made up.
	clockError = 24 * time.Hour
	// leeway allows for a clock that is set back, and for the time that a sandbox takes to stop.
	leeway = time.Minute
)

// possible returns what of a report can be true, as a node could make up any number of windows. Those of a sandbox
// that start in one hour of the clock add up to no more than an hour, or than its life. The caller has locked their orgs' usage.
func possible(ctx context.Context, q *db.Queries, reported []*nodev1.UsageWindow, stored []db.UsageWindow, now time.Time) (windows []*nodev1.UsageWindow, _ error) {
	const hourMs = int64(time.Hour / time.Millisecond)
	hourOf := func(id string, start int64) windowKey { return windowKey{id, start / hourMs * hourMs} }
	type amount struct{ running, egress int64 }
	var wanted db.SumUsageHoursParams
	for _, w := range reported {
		wanted.SandboxIds, wanted.Hours = append(wanted.SandboxIds, w.SandboxId), append(wanted.Hours, time.UnixMilli(hourOf("", w.StartUnixMs).start))
	}
	rows, err := q.SumUsageHours(ctx, wanted)
	left, has := map[windowKey]amount{}, map[windowKey]amount{}
	for _, row := range rows {
		end := now
		if row.EndingAt != nil && row.EndingAt.Before(now) {
			end = *row.EndingAt
		}
		if row.Hour.After(row.CreatedAt.Add(-clockError)) && row.Hour.Before(end.Add(clockError)) {
			most := (min(time.Hour, max(0, end.Sub(row.CreatedAt))) + leeway).Milliseconds()
			left[windowKey{row.ID, row.Hour.UnixMilli()}] = amount{max(0, most-row.RunningMs), max(0, mostEgress/hourMs*most-row.EgressBytes)}
		}
	}
	for _, w := range stored {
		has[windowKey{w.SandboxID, w.StartedAt.UnixMilli()}] = amount{w.RunningMs, w.EgressBytes}
	}
	for _, w := range reported {
		key, hour := windowKey{w.SandboxId, w.StartUnixMs}, hourOf(w.SandboxId, w.StartUnixMs)
		room, alive := left[hour]
		if !alive {
			continue
		}
		was, is := has[key], &nodev1.UsageWindow{SandboxId: w.SandboxId, StartUnixMs: w.StartUnixMs, RunningMs: w.RunningMs, CpuMs: w.CpuMs, EgressBytes: w.EgressBytes}
		if most := was.running + room.running; w.RunningMs > most {
			is.RunningMs, is.CpuMs, is.EgressBytes = most, money.Share(max(0, w.CpuMs), most, w.RunningMs), money.Share(max(0, w.EgressBytes), most, w.RunningMs)
		}
		is.EgressBytes = min(is.EgressBytes, was.egress+room.egress)
		has[key] = amount{max(was.running, is.RunningMs), max(was.egress, is.EgressBytes)}
		left[hour] = amount{room.running + was.running - has[key].running, room.egress + was.egress - has[key].egress}
		windows = append(windows, is)
	}
	return windows, err
}
