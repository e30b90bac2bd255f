package billing

import (
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/billing"
	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/controlplane/store"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/tier"
)

func TestARestoreSendsNoUsageTwice(t *testing.T) {
	s := newShop(t)
	o, dir := s.subscriber(), t.TempDir()
	o.use(dollar)
	Must(s.plane.Backup(t.Context(), dir, false))
	takenAt := s.now()
	s.wait(time.Hour)
	s.work()
	Equal(t, "cents that the original sent", s.stripe.Metered(o.id), 100)

	// Without its books, a restore leaves them as they were.
	for _, mended := range []bool{true, false} {
		s.database += "r"
		Must(admin.Exec(t.Context(), "CREATE DATABASE "+s.database))
		config := controlplane.Config{
			DatabaseURL: urlOf(server.AppURL, s.database), OwnerURL: urlOf(server.URL, s.database), Keys: keys, MinTier: tier.Kernel, Log: slog.Default(),
			Store: store.Directory(t.TempDir()),
		}
		if mended {
			config.Billing = func(c controlplane.Config, pool *pgxpool.Pool, office controlplane.Office) controlplane.Billing {
				return billing.New(billing.Config{Pool: pool, Office: office, Plans: c.Plans, Log: c.Log, Now: s.now})
			}
		}
		done := Must(controlplane.RestoreBackup(t.Context(), config, dir, controlplane.RestoreOptions{}))
		s.db = Must(pgxpool.New(t.Context(), config.OwnerURL))
		t.Cleanup(s.db.Close)
		// The backup's time is the real clock's, and the books have their own.
		Must(s.db.Exec(t.Context(), `UPDATE meter_events SET at = $1, tried_at = $1 WHERE at = $2`, takenAt, done.TakenAt))
		s.start(true)
		s.wait(2 * time.Hour)
		s.work()
		if mended {
			Equal(t, "in doubt, and sent", []int64{done.DoubtfulNanos, s.stripe.Metered(o.id)}, []int64{dollar, 100})
			s.balanced()
		} else {
			Equal(t, "cents without that care", s.stripe.Metered(o.id), 200)
		}
	}
}
