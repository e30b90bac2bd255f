package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"hutch.dev/hutch/internal/metrics"
	"hutch.dev/hutch/internal/tracing"
)

var (
	operations = metrics.Seconds("store_duration_seconds", "How long requests to the store took. A get counts until its first byte.", "operation")
	failures   = metrics.Counter("store_failures_total", "Requests to the store that failed.", "operation")
)

// metered counts and traces what a backend does.
type metered struct{ Backend }

// Metered returns b with that added, and keeps a nil one nil.
func Metered(b Backend) Backend {
	if b == nil {
		return nil
	}
	for _, operation := range []string{"put", "get", "delete"} {
		operations.WithLabelValues(operation)
		failures.WithLabelValues(operation)
	}
	return metered{b}
}

func timed(ctx context.Context, operation string, do func() error) error {
	_, span := tracing.Call(ctx, "store "+operation)
	began := time.Now()
	err := do()
	span.End(err)
	operations.WithLabelValues(operation).Observe(time.Since(began).Seconds())
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) && (operation != "get" || !errors.Is(err, fs.ErrNotExist)) {
		failures.WithLabelValues(operation).Inc()
	}
	return err
}

func (m metered) Put(ctx context.Context, location string, data []byte) error {
	return timed(ctx, "put", func() error { return m.Backend.Put(ctx, location, data) })
}

func (m metered) Get(ctx context.Context, location string) (body io.ReadCloser, err error) {
	err = timed(ctx, "get", func() error {
		body, err = m.Backend.Get(ctx, location)
		return err
	})
	return body, err
}

func (m metered) Delete(ctx context.Context, location string) error {
	return timed(ctx, "delete", func() error { return m.Backend.Delete(ctx, location) })
}
