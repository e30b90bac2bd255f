package trail

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/migrations"
)

var (
	// owner is the superuser's pool, and app the restricted role's.
	owner, app *pgxpool.Pool
	keys       *keyring.Keyring
)

// oldOrg has records from before there was a chain.
const oldOrg = "old"

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func TestMain(m *testing.M) {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "hutch-trail-"))
	database := must(postgres.Start(ctx, filepath.Join(dir, "postgres")))
	defer func() { must(0, errors.Join(database.Stop(), os.RemoveAll(dir))) }()
	owner, app = must(pgxpool.New(ctx, database.URL+"&pool_max_conns=8")), must(pgxpool.New(ctx, database.AppURL+"&pool_max_conns=16"))
	defer owner.Close()
	defer app.Close()
	must(0, migrations.ApplyUpTo(ctx, owner, 5))
	must(owner.Exec(ctx, `INSERT INTO records (org_id, project, request_id, at, actor_kind, actor_id, account_id, action, sandbox_id, outcome, details) VALUES
		($1, 'default', 'r', '2026-01-02 03:04:05.678Z', 'key', 'k', 'p', 'process.exec', 's', 'intent', '{"command": "a\u0000 <é😀>"}'),
		($1, 'default', 'r', '2026-01-02 03:04:06Z', 'key', 'k', 'p', 'process.exec', 's', 'ok', '{}')`, oldOrg))
	must(0, migrations.Apply(ctx, owner))
	must(0, migrations.Grant(ctx, owner, "hutch_app"))
	must(0, keyring.Create(filepath.Join(dir, "keys")))
	keys = must(keyring.Load(filepath.Join(dir, "keys")))
	m.Run()
}

const insert = `INSERT INTO records (org_id, project, request_id, at, actor_kind, actor_id, account_id, action, sandbox_id, outcome, details)
	SELECT $1, 'default', 'r' || n, now() - make_interval(days => $3), 'key', 'k', 'p', 'files.read', 's', 'intent', json_build_object('n', n) FROM generate_series(1, $2) n`

// org is one with a replica of its own.
type org struct {
	*Trail
	t  *testing.T
	id string
}

func newOrg(t *testing.T) org { return org{New(app, keys), t, ids.New()} }

// add seals records that are so many days old.
func (o org) add(count, days int) {
	must(app.Exec(o.t.Context(), insert, o.id, count, days))
	must(0, o.Flush(o.t.Context(), o.id))
}

func (o org) scan(f Filter) (all []Entry) {
	for e, err := range o.Scan(o.t.Context(), o.id, f) {
		all = append(all, must(e, err))
	}
	return all
}

// meddle runs a statement about the org as someone who has the database, and gets past its triggers.
func (o org) meddle(sql string) {
	tx := must(owner.Begin(o.t.Context()))
	must(tx.Exec(o.t.Context(), `SET LOCAL session_replication_role = replica`))
	must(tx.Exec(o.t.Context(), sql, o.id))
	must(0, tx.Commit(o.t.Context()))
}

// verify returns the extent of the org's export, or what is wrong with it.
func (o org) verify() string {
	v := audit.Verifier{Key: o.PublicKey()}
	must(0, o.Export(o.t.Context(), o.id, Filter{}, func(line []byte) error {
		v.Add(line)
		return nil
	}))
	r, err := v.Finish()
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d to %d, signed to %d", r.First, r.Last, r.Signed)
}

func contains(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("got %.1000q, want %q", fmt.Sprint(got), want)
	}
}

func equal[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
