package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	warmUps = 5
	// rest comes before every sample of every contender: the pool refills, and the last sample's teardown ends.
	rest = 150 * time.Millisecond
)

// contender does the job once, and returns what cleans up after it, if anything.
type contender func(context.Context) (cleanup func() error, err error)

type timings []time.Duration

func (t timings) median() time.Duration { return t[len(t)/2] }

func (t timings) String() string {
	ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }
	return fmt.Sprintf("%.1f ms (p95 %.1f)", ms(t.median()), ms(t[len(t)*95/100]))
}

// race times two contenders in turn, so that a noisy moment hits both.
func race(ctx context.Context, contenders [2]contender) (results [2]timings, err error) {
	for round := range warmUps + *samples {
		for i, contend := range contenders {
			time.Sleep(rest)
			began := time.Now()
			cleanup, err := contend(ctx)
			if took := time.Since(began); round >= warmUps {
				results[i] = append(results[i], took)
			}
			if err == nil && cleanup != nil {
				err = cleanup()
			}
			if err != nil {
				return results, err
			}
		}
	}
	slices.Sort(results[0])
	slices.Sort(results[1])
	return results, nil
}

func (b *bench) fromPool(ctx context.Context, in *installation) error {
	baseline, err := bubblewrap()
	if err != nil {
		return err
	}
	return b.compare(ctx, in, "from the pool", true, "bubblewrap", baseline)
}

func (b *bench) poolEmpty(ctx context.Context, in *installation) error {
	baseline, err := runc(b.dir)
	if err != nil {
		return err
	}
	return b.compare(ctx, in, "pool empty", false, "runc", baseline)
}

func (b *bench) compare(ctx context.Context, in *installation, label string, pooled bool, name string, baseline contender) error {
	var created []string
	results, err := race(ctx, [2]contender{func(ctx context.Context) (func() error, error) {
		sb, err := in.createAndRun(ctx)
		return func() error {
			created = append(created, sb.ID)
			return sb.Terminate(ctx)
		}, err
	}, baseline})
	if err != nil {
		return err
	}
	if err := in.checkPooled(ctx, created[warmUps:], pooled); err != nil {
		return err
	}
	ratio := float64(results[0].median()) / float64(results[1].median())
	b.report("create, first command: "+label, results[0].String(), name+" "+results[1].String(), fmt.Sprintf("1 x or less: %.2f x", ratio), ratio <= 1)
	return nil
}

// checkPooled asks the records whether the samples measured what they claim to.
func (in *installation) checkPooled(ctx context.Context, ids []string, pooled bool) error {
	conn, err := in.Database(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var matching int
	err = conn.QueryRow(ctx, `SELECT count(*) FROM records
		WHERE action = 'sandbox.create' AND sandbox_id = ANY($1) AND (details->>'from_pool')::boolean = $2`, ids, pooled).Scan(&matching)
	if err == nil && matching != len(ids) {
		return fmt.Errorf("only %d of %d sandboxes have from_pool = %t", matching, len(ids), pooled)
	}
	return err
}
