package controlplane

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/migrations"
)

// Migrate brings the database up to date as its owner, and lets the role of appURL run Hutch without changing the audit trail.
func Migrate(ctx context.Context, ownerURL, appURL string) error {
	return MigrateOver(ctx, ownerURL, appURL, 0)
}

// MigrateOver is Migrate with a Config's MinTLS.
func MigrateOver(ctx context.Context, ownerURL, appURL string, minTLS uint16) error {
	// Their errors may quote a password.
	app, appErr := pgxpool.ParseConfig(appURL)
	ownerConfig, err := pgxpool.ParseConfig(ownerURL)
	if appErr != nil {
		return errors.New("the database URL is not a PostgreSQL connection string")
	} else if err != nil {
		return errors.New("the database owner's URL is not a PostgreSQL connection string")
	}
	holdToTLS(ownerConfig, minTLS)
	owner, err := pgxpool.NewWithConfig(ctx, ownerConfig)
	if err != nil {
		return err
	}
	defer owner.Close()
	if err := migrations.Apply(ctx, owner); err != nil {
		return err
	}
	return migrations.Grant(ctx, owner, app.ConnConfig.User)
}

func holdToTLS(config *pgxpool.Config, version uint16) {
	for _, try := range append([]*pgconn.FallbackConfig{{TLSConfig: config.ConnConfig.TLSConfig}}, config.ConnConfig.Fallbacks...) {
		if try.TLSConfig != nil {
			try.TLSConfig.MinVersion = max(try.TLSConfig.MinVersion, version)
		}
	}
}

func (p *Plane) migrate(ctx context.Context) error {
	if p.config.OwnerURL != "" {
		return MigrateOver(ctx, p.config.OwnerURL, p.config.DatabaseURL, p.config.MinTLS)
	}
	err := migrations.Apply(ctx, p.pool)
	const insufficientPrivilege = "42501"
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == insufficientPrivilege {
		return fmt.Errorf("%w: run `hutch admin migrate` with HUTCH_DATABASE_OWNER_URL set", err)
	}
	return err
}

// RoleIsRestricted reports whether this replica's database role is unable to change the audit trail.
func (p *Plane) RoleIsRestricted(ctx context.Context) (bool, error) {
	return migrations.Restricted(ctx, p.pool)
}
