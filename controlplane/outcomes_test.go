package controlplane

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/migrations"
)

// deafConn loses the answer to a commit, while armed is set.
type deafConn struct {
	net.Conn
	armed *atomic.Bool
}

func (c deafConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if bytes.Contains(p[:n], []byte("COMMIT")) && c.armed.Swap(false) {
		return 0, net.ErrClosed
	}
	return n, err
}

func TestOutcomesAreStoredOnceThoughACommitSeemsToFail(t *testing.T) {
	ctx := t.Context()
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	database, err := postgres.Start(ctx, filepath.Join(t.TempDir(), "postgres"))
	ok(err)
	defer func() { ok(database.Stop()) }()
	config, err := pgxpool.ParseConfig(database.URL)
	ok(err)
	var armed atomic.Bool
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return deafConn{conn, &armed}, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	ok(err)
	defer pool.Close()
	ok(migrations.Apply(ctx, pool))

	w := newOutcomeWriter(pool, slog.New(slog.DiscardHandler))
	armed.Store(true)
	for _, name := range []string{"first", "second"} {
		w.add(newRecord(ctx, system("o", ""), action{name: name}).outcome(nil, details{}))
		w.flush(ctx)
	}
	w.close()
	var stored string
	if ok(pool.QueryRow(ctx, "SELECT string_agg(action, ' ' ORDER BY seq) FROM records").Scan(&stored)); stored != "first second" || armed.Load() {
		t.Errorf("stored %q, and no answer was lost: %v", stored, armed.Load())
	}
}
