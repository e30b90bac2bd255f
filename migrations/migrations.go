// Package migrations holds the database's schema as forward-only SQL.
package migrations

import (
	"context"
	"embed"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

//go:embed *.sql
var files embed.FS

// Apply brings the database up to date. Replicas that start together take turns.
func Apply(ctx context.Context, pool *pgxpool.Pool) error { return ApplyUpTo(ctx, pool, math.MaxInt64) }

// ApplyUpTo stops at the migration of the given number, so that a test can fill an older schema.
func ApplyUpTo(ctx context.Context, pool *pgxpool.Pool, version int64) error {
	conn := stdlib.OpenDBFromPool(pool)
	defer conn.Close()
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 300))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, conn, files, goose.WithSessionLocker(locker))
	if err != nil {
		return err
	}
	if _, err := provider.UpTo(ctx, version); err != nil {
		return fmt.Errorf("migrate the database: %w", err)
	}
	return nil
}
