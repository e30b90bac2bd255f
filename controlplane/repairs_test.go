package controlplane

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"

	"hutch.dev/hutch/internal/keyed"
	"hutch.dev/hutch/internal/limits"
)

func TestAFloodOfRepairsIsBounded(t *testing.T) {
	var group sync.WaitGroup
	var ran atomic.Int64
	r := &repairs{log: slog.New(slog.DiscardHandler), group: &group, slots: make(chan struct{}, 1), byOrg: keyed.Turns[string]{Width: 1}}
	flood := func(count int) int64 {
		stuck := make(chan struct{})
		for i := range count {
			r.startSized(t.Context(), "org", fmt.Sprint(i), limits.MiB, func() error {
				<-stuck
				ran.Add(1)
				return nil
			})
		}
		close(stuck)
		group.Wait()
		return ran.Swap(0)
	}
	if many, few := flood(10_000), flood(10); many > limits.NodeRepairs/limits.MiB || few != 10 {
		t.Errorf("%d of a flood have waited, and then %d of ten", many, few)
	}
}
