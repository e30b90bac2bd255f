package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"hutch.dev/hutch/internal/testhost"
)

func (b *bench) kernel(ctx context.Context) error {
	p := pace{5, *samples, 150 * time.Millisecond}
	bwrap, bwrapErr := bubblewrap()
	runc, runcErr := container(b.dir, "runc")
	if err := errors.Join(bwrapErr, runcErr); err != nil {
		return err
	}
	// Memory goes first, while the kernel has no earlier sandboxes' remains to free.
	if err := b.with(ctx, "4", b.crowd); err != nil {
		return err
	}
	if err := b.against(ctx, p, true, "bubblewrap", bwrap, 1); err != nil {
		return err
	}
	return b.against(ctx, p, false, "runc", runc, 1)
}

func (b *bench) gvisor(ctx context.Context) error {
	runsc, err := container(b.dir, "runsc", bareRunsc...)
	if err != nil {
		return err
	}
	if err := b.with(ctx, "4", b.crowd); err != nil {
		return err
	}
	p := pace{5, *samples, 600 * time.Millisecond}
	if err := b.against(ctx, p, true, "runsc", runsc, 0.1); err != nil {
		return err
	}
	p.samples, p.rest = (p.samples+4)/5, 150*time.Millisecond
	return b.against(ctx, p, false, "runsc", runsc, 0)
}

// against races creates with a baseline. The target is a share of its time, or zero for none.
func (b *bench) against(ctx context.Context, p pace, pooled bool, name string, baseline contender, share float64) error {
	poolSize, label := "0", "create, first command: pool empty"
	if pooled {
		poolSize, label = "4", "create, first command: from the pool"
	}
	return b.with(ctx, poolSize, func(ctx context.Context, in *installation) error {
		results, err := in.creates(ctx, p, pooled, baseline)
		if err == nil {
			b.compare(label, name, results, share)
		}
		return err
	})
}

// poolGoal is for a Firecracker sandbox from the pool, on real KVM.
const poolGoal = 25 * time.Millisecond

// firecracker measures what the host allows: an emulated one gives only a ratio.
func (b *bench) firecracker(ctx context.Context) error {
	if err := b.restoreAgainstBoot(ctx); err != nil || testhost.InLab() {
		return err
	}
	return b.with(ctx, "4", func(ctx context.Context, in *installation) error {
		results, err := in.creates(ctx, pace{5, *samples, 300 * time.Millisecond}, true)
		if err == nil {
			b.report("create, first command: from the pool", results[0].String(), "", fmt.Sprint(poolGoal, " or less"), results[0].median() <= poolGoal)
		}
		return err
	})
}

// restoreAgainstBoot takes for its baseline the first command of a halted sandbox, which boots from its files.
func (b *bench) restoreAgainstBoot(ctx context.Context) error {
	p := pace{1, *boots, testhost.Slow(150 * time.Millisecond)}
	var halted []string
	err := b.with(ctx, "0", func(ctx context.Context, in *installation) error {
		for range p.warmUps + p.samples {
			sb, err := in.createAndRun(ctx)
			if err != nil {
				return err
			}
			halted = append(halted, sb.ID)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return b.with(ctx, "0", func(ctx context.Context, in *installation) error {
		results, err := in.creates(ctx, p, false, func(ctx context.Context) (func() error, error) {
			sb := in.client.Sandbox(halted[0])
			halted = halted[1:]
			return func() error { return sb.Terminate(ctx) }, runIn(ctx, sb)
		})
		if err != nil {
			return err
		}
		b.compare("create, first command: pool empty", "boot", results, 0)
		machines, err := machineTimes(in.server.Output(), p.samples)
		if err == nil {
			b.compare("of that, the restore", "boot", machines, 0.1)
		}
		return err
	})
}

var startLine = regexp.MustCompile(`"started a machine" restored=(true|false) jail=\S+ machine=(\S+)`)

// machineTimes returns the last n restores and boots in a node's log. Each lasts from the moment that the jailed VMM
// takes calls until the guest has confirmed its renewal.
func machineTimes(log string, n int) ([]timings, error) {
	byKind := map[string]timings{}
	for _, match := range startLine.FindAllStringSubmatch(log, -1) {
		took, err := time.ParseDuration(match[2])
		if err != nil {
			return nil, err
		}
		byKind[match[1]] = append(byKind[match[1]], took)
	}
	results := []timings{byKind["true"], byKind["false"]}
	for i, all := range results {
		if len(all) < n {
			return nil, fmt.Errorf("the node logged only %d restores and %d boots", len(results[0]), len(results[1]))
		}
		results[i] = slices.Sorted(slices.Values(all[len(all)-n:]))
	}
	return results, nil
}
