package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
)

// pace is how a latency is sampled.
type pace struct {
	warmUps, samples int
	// rest comes before every sample of every contender: the pool refills, and the last sample's teardown ends.
	rest time.Duration
}

// contender does the job once, and returns what cleans up after it, if anything.
type contender func(context.Context) (cleanup func() error, err error)

type timings []time.Duration

func (t timings) median() time.Duration { return t[len(t)/2] }

func (t timings) String() string {
	ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }
	return fmt.Sprintf("%.1f ms (p95 %.1f)", ms(t.median()), ms(t[len(t)*95/100]))
}

// race times contenders in turn, so that a noisy moment hits all.
func race(ctx context.Context, p pace, contenders ...contender) (results []timings, err error) {
	results = make([]timings, len(contenders))
	for round := range p.warmUps + p.samples {
		for i, contend := range contenders {
			time.Sleep(p.rest)
			began := time.Now()
			cleanup, err := contend(ctx)
			if took := time.Since(began); round >= p.warmUps {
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
	for _, result := range results {
		slices.Sort(result)
	}
	return results, nil
}

// creates races create and a first command with the baselines. Its own timings are first.
func (in *installation) creates(ctx context.Context, p pace, pooled bool, baselines ...contender) ([]timings, error) {
	var created []string
	results, err := race(ctx, p, append([]contender{func(ctx context.Context) (func() error, error) {
		sb, err := in.createAndRun(ctx)
		return func() error {
			created = append(created, sb.ID)
			return sb.Terminate(ctx)
		}, err
	}}, baselines...)...)
	if err != nil {
		return nil, err
	}
	return results, in.checkPooled(ctx, created[p.warmUps:], pooled)
}

// compare reports whether Hutch's time, the first, is at most a share of its baseline's.
func (b *bench) compare(label, name string, results []timings, share float64) {
	ratio := float64(results[0].median()) / float64(results[1].median())
	target := ""
	if share > 0 {
		target = fmt.Sprintf("%g x or less: %.3f x", share, ratio)
	}
	b.report(label, results[0].String(), name+" "+results[1].String(), target, ratio <= share)
}

// checkPooled asks the records whether the samples measured what they claim to.
func (in *installation) checkPooled(ctx context.Context, ids []string, pooled bool) error {
	conn, err := in.Database(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	time.Sleep(testhost.Slow(200 * time.Millisecond)) // Outcomes are written late.
	var matching int
	err = conn.QueryRow(ctx, `SELECT count(*) FROM `+harness.Records+`
		WHERE action = 'sandbox.create' AND sandbox_id = ANY($1) AND (details->>'from_pool')::boolean = $2`, ids, pooled).Scan(&matching)
	if err == nil && matching != len(ids) {
		return fmt.Errorf("only %d of %d sandboxes have from_pool = %t", matching, len(ids), pooled)
	}
	return err
}
