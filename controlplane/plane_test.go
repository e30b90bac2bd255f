package controlplane

import (
	"log/slog"
	"path/filepath"
	"testing"

	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/tier"
)

// failer returns what ends the test if a call has failed.
func failer(t *testing.T) func(any, error) {
	return func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
}

// openPlane returns one on a database of its own. It doesn't run.
func openPlane(t *testing.T) *Plane {
	dir, ok := t.TempDir(), failer(t)
	database, err := postgres.Start(t.Context(), filepath.Join(dir, "postgres"))
	ok(nil, err)
	t.Cleanup(func() { ok(nil, database.Stop()) })
	ok(nil, keyring.Create(filepath.Join(dir, "keys")))
	keys, err := keyring.Load(filepath.Join(dir, "keys"))
	ok(nil, err)
	p, err := Open(t.Context(), Config{DatabaseURL: database.AppURL, OwnerURL: database.URL, Keys: keys, MinTier: tier.HardwareKVM, Log: slog.Default()})
	ok(nil, err)
	t.Cleanup(p.Close)
	return p
}
