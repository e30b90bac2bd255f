package billing

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/billing/db"
	"hutch.dev/hutch/internal/money"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

const (
	// stopTime is how long a node is given to stop a sandbox. Any longer is not the tenant's to pay for.
	stopTime = 5 * time.Second
	// mostEgress is more than a window can have: 100 Gbit/s for an hour.
	mostEgress = 45e12
)

// windowMeters are in the order of a window's prices and costs.
var windowMeters = [...]meter{vcpuMeter, cpuMeter, memoryMeter, egressMeter}

func quantities(w db.UsageWindow) [len(windowMeters)]int64 {
	return [...]int64{w.RunningMs * int64(w.Vcpu), w.CpuMs, w.RunningMs * int64(w.MemoryMib), w.EgressBytes}
}

type windowKey struct {
	sandboxID string
	start     int64
}

// Record stores a node's report. It can be repeated, and reports can come in any order.
// The node is believed only about time, CPU and bytes, and only of its own sandboxes.
func (s *Service) Record(ctx context.Context, node string, report *nodev1.UsageReport) error {
	now := s.Now()
	var wanted db.ListUsageWindowsParams
	for _, w := range report.Windows {
		wanted.SandboxIds, wanted.Starts = append(wanted.SandboxIds, w.SandboxId), append(wanted.Starts, time.UnixMilli(w.StartUnixMs))
	}
	rows, err := s.queries.ListMeteredSandboxes(ctx, db.ListMeteredSandboxesParams{Node: node, Ids: wanted.SandboxIds})
	if err != nil || len(rows) == 0 {
		return err
	}
	sandboxes, orgs, ahead := map[string]db.ListMeteredSandboxesRow{}, []string(nil), min(report.Now.AsTime().Sub(now), clockError)
	for _, row := range rows {
		row.Until = row.Until.Add(ahead + stopTime) // By the node's clock.
		sandboxes[row.ID], orgs = row, append(orgs, row.OrgID)
	}
	former, err := s.queries.ListFormerPlans(ctx, db.ListFormerPlansParams{OrgIds: orgs, Since: slices.MinFunc(wanted.Starts, time.Time.Compare)})
	if err != nil {
		return err
	}
	var lost outages
	if lost, err = s.queries.ListOutages(ctx, db.ListOutagesParams{Node: node, Since: slices.MinFunc(wanted.Starts, time.Time.Compare).Add(-ahead)}); err != nil {
		return err
	}
	lost.shift(ahead)
	return pgx.BeginFunc(ctx, s.Pool, func(tx pgx.Tx) error {
		q := db.New(tx)
		if _, err := q.LockUsage(ctx, orgs); err != nil {
			return err
		}
		stored, err := q.ListUsageWindows(ctx, wanted)
		if err != nil {
			return err
		}
		windows, changed, grown := map[windowKey]db.UsageWindow{}, map[windowKey]db.UsageWindow{}, growth{}
		for _, w := range stored {
			windows[windowKey{w.SandboxID, w.StartedAt.UnixMilli()}] = w
		}
		believed, err := possible(ctx, q, report.Windows, stored, now)
		if err != nil {
			return err
		}
		for _, reported := range believed {
			key := windowKey{reported.SandboxId, reported.StartUnixMs}
			sandbox, own := sandboxes[key.sandboxID]
			w, known := windows[key]
			if !known {
				w = s.newWindow(sandbox, former, time.UnixMilli(key.start))
			}
			// It has come back to this node, and the window is of the copy that it had left there.
			if left := sandbox.LeftAt; left != nil && w.StartedAt.Before(left.Add(ahead)) && left.Add(ahead+stopTime).Before(sandbox.Until) {
				sandbox.Until = left.Add(ahead + stopTime)
			}
			// One that is no longer kept may have been counted.
			if own && w.StartedAt.After(keptSince(now)) && grow(&w, reported, sandbox.Until, lost, grown) {
				windows[key], changed[key] = w, w
			}
		}
		if err := q.PutUsageWindows(ctx, jsonArray(slices.Collect(maps.Values(changed)))); err != nil {
			return err
		}
		return grown.store(ctx, q)
	})
}

func (s *Service) newWindow(sandbox db.ListMeteredSandboxesRow, former []db.FormerPlan, start time.Time) db.UsageWindow {
	if i := slices.IndexFunc(former, func(p db.FormerPlan) bool { return p.OrgID == sandbox.OrgID && p.Until.After(start) }); i >= 0 {
		sandbox.Plan = former[i].Plan
	}
	t, billable := s.terms(sandbox.Plan, start)
	billable = billable && (sandbox.PaymentsSince == nil || !start.Before(*sandbox.PaymentsSince))
	return db.UsageWindow{
		OrgID: sandbox.OrgID, StartedAt: start, SandboxID: sandbox.ID, Project: sandbox.Project, KeyID: sandbox.CreatedBy,
		Vcpu: sandbox.Vcpu, MemoryMib: sandbox.MemoryMib, Billable: billable, Costs: make([]int64, len(windowMeters)),
		Prices: []int64{int64(t.VCPUSecond), int64(t.CPUSecond), int64(t.MemoryGiBSecond), int64(t.EgressGiB)},
	}
}

// grow raises w's quantities to the reported ones, as far as those were before until and in no outage, and reports whether any has changed.
func grow(w *db.UsageWindow, reported *nodev1.UsageWindow, until time.Time, all outages, grown growth) bool {
	running, cpu, egress := max(0, reported.RunningMs), max(0, reported.CpuMs), max(0, reported.EgressBytes)
	if most := max(0, min(time.Hour, until.Sub(w.StartedAt)).Milliseconds()); running > most {
		running, cpu, egress = most, money.Share(cpu, most, running), money.Share(egress, most, running)
	}
	before, lost := quantities(*w), lostOf(*w)
	was := used{w.RunningMs + lost.running, w.CpuMs + lost.cpu, w.EgressBytes + lost.egress}
	now := used{max(was.running, running), max(was.cpu, min(cpu, running*int64(w.Vcpu))), max(was.egress, min(egress, mostEgress))}
	waived := all.waive(w.StartedAt, was, now)
	if lost = (used{lost.running + waived.running, lost.cpu + waived.cpu, lost.egress + waived.egress}); lost != (used{}) {
		w.LostMs, w.LostCpuMs, w.LostEgressBytes = &lost.running, &lost.cpu, &lost.egress
	}
	w.RunningMs, w.CpuMs, w.EgressBytes = now.running-lost.running, now.cpu-lost.cpu, now.egress-lost.egress
	w.EndedAt = w.StartedAt.Add(time.Duration(now.running) * time.Millisecond)
	after := quantities(*w)
	for i, m := range windowMeters {
		cost := m.cost(w.Prices[i], after[i])
		grown.add(dayKey{w.OrgID, dayOf(w.StartedAt), w.Project, w.KeyID, m.name}, after[i]-before[i], cost-w.Costs[i], w.Billable)
		w.Costs[i] = cost
	}
	return now != was
}
