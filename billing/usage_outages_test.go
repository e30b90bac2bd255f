package billing

import (
	"math/rand/v2"
	"testing"
	"time"

	"hutch.dev/hutch/billing/db"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// A sandbox uses a millisecond of CPU and sends a byte in each that it runs. Reports come in any order, and more than once.
func TestNoTimeOfAnOutageIsBilled(t *testing.T) {
	random, start := rand.New(rand.NewPCG(1, 2)), time.Unix(3600, 0)
	at := func(ms int64) time.Time { return start.Add(time.Duration(ms) * time.Millisecond) }
	for range 500 {
		var all outages
		var lost, most int64
		for i := range random.Int64N(4) {
			from, length := i*1000+random.Int64N(500), random.Int64N(500)
			all, lost = append(all, db.ListOutagesRow{BeganAt: at(from), EndedAt: at(from + length)}), lost+length
		}
		w := db.UsageWindow{StartedAt: start, Vcpu: 1, Prices: make([]int64, len(windowMeters)), Costs: make([]int64, len(windowMeters))}
		for _, ms := range []int64{random.Int64N(4000), random.Int64N(4000), 3500, 4000, random.Int64N(4000), 4000} {
			before := w
			grow(&w, &nodev1.UsageWindow{RunningMs: ms, CpuMs: ms, EgressBytes: ms}, at(9000), all, growth{})
			if w.RunningMs < before.RunningMs || w.CpuMs < before.CpuMs || ms <= most && quantities(w) != quantities(before) {
				t.Fatalf("%+v became %+v by a report of %d ms", before, w, ms)
			}
			most = max(most, ms)
		}
		if w.RunningMs != 4000-lost || w.CpuMs > w.RunningMs || w.EgressBytes != w.CpuMs || lost == 0 && w.CpuMs != 4000 {
			t.Fatalf("with %d ms lost, it is billed %+v", lost, w)
		}
	}
}
