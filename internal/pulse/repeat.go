package pulse

import (
	"context"
	"log/slog"
	"time"

	"hutch.dev/hutch/internal/metrics"
)

// Repeat runs job now and after each pause, and logs when it begins to fail and when it recovers.
func Repeat(ctx context.Context, log *slog.Logger, pause time.Duration, what string, job func() error) {
	RepeatAs(ctx, log, pause, what, what, job)
}

// RepeatAs is Repeat for one of many like jobs, which are counted as one task.
func RepeatAs(ctx context.Context, log *slog.Logger, pause time.Duration, task, what string, job func() error) {
	failing := false
	for {
		err := job()
		if ctx.Err() != nil {
			return
		}
		if metrics.Task(task, err); err != nil && !failing {
			log.Warn("can't "+what, "error", err)
		} else if err == nil && failing {
			log.Info("can again " + what)
		}
		failing = err != nil
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}
