package controlplane

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Billing keeps usage and money. The control plane decides who may ask it what, and records that.
type Billing interface {
	Meter
	Books
	// Run does its background work until ctx ends. Any number of replicas may.
	Run(ctx context.Context)
	// Restored mends books that are as they were at takenAt, and returns the usage that it takes for sent.
	Restored(ctx context.Context, tx pgx.Tx, takenAt time.Time) (nanos int64, err error)
}
