package faults

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestAReplicaThatVanishesKeepsNoLock(t *testing.T) {
	Slow(t)
	r := newTrial(t)
	defer r.rescue()
	needStore(r)
	l := newWorkload(startCluster(r, testhost.Bin()))
	w, first := l.extra, l.replicas[0]
	w.grant()
	sessions := func(state string) int {
		return len(l.database.query("SELECT 'one' FROM pg_stat_activity WHERE client_addr = $1 AND "+state, first.address))
	}
	// The replica gets the lock on the org's books only once it can no longer say what to do with it.
	check(l.database.with(func(conn *pgx.Conn) error {
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		Must(conn.Exec(ctx, "BEGIN; SELECT FROM billing_accounts FOR UPDATE"))
		go w.org.at(0).GrantCredit(ctx, w.org.id, hutch.Cent, "", "") //nolint:errcheck // It never ends.
		l.await("the replica waits for the lock", func() bool { return sessions("wait_event_type = 'Lock'") > 0 })
		l.cut(both(first.address, l.database.address)...)
		return Err(conn.Exec(ctx, "COMMIT"))
	}))
	l.await("the replica has the lock", func() bool { return sessions("state = 'idle in transaction'") > 0 })
	w.grant()
}
