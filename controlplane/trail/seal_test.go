package trail

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/migrations"
)

// These don't run in parallel, as Seal and Retain act on every org.

func (o org) head() int64 { return must(o.Head(o.t.Context(), o.id)) }

// turn is one of the sealer's. It fails for the orgs that other tests have tampered with.
func (o org) turn() bool {
	more, err := o.Seal(o.t.Context())
	if err != nil && !errors.Is(err, ErrTampered) {
		o.t.Error(err)
	}
	return more
}

func TestRecordsFromBeforeTheChainAreSealed(t *testing.T) {
	o := org{New(app, keys), t, oldOrg}
	o.turn()
	contains(t, string(o.scan(Filter{})[0].Line), `{"v":1,"org":"old","seq":1,"at":"2026-01-02T03:04:05.678Z","kind":"intent","project":"default","request":"r",`+
		`"actor":{"type":"agent","kind":"key","id":"k","delegation":["person:p","key:k"]},"action":"process.exec","sandbox":"s",`+
		`"details":{"command":"a\u0000 <\u00e9\ud83d\ude00>"},"prev":"`+audit.Origin)
	equal(t, "the chain", o.verify(), "1 to 3, signed to 3")
}

func TestRacingReplicasSealEachRecordOnce(t *testing.T) {
	o := newOrg(t)
	var writers, replicas sync.WaitGroup
	var written atomic.Bool
	for i := range 3 {
		writers.Go(func() {
			for range 10 {
				must(app.Exec(t.Context(), insert, o.id, 50, 0))
			}
		})
		replicas.Go(func() {
			for replica := (org{New(app, keys), t, o.id}); !written.Load(); replica.turn() {
				if i == 0 {
					must(0, replica.Flush(t.Context(), o.id))
				}
			}
		})
	}
	writers.Wait()
	written.Store(true)
	replicas.Wait()
	contains(t, o.verify(), "1 to 150")
	equal(t, "intents", len(o.scan(Filter{Kind: audit.Intent})), 1500)
	equal(t, "by an index, all at few moments", len(o.scan(Filter{Action: "files.*"})), 1500)
}

func TestNothingWaitsForAFloodOrALongTransaction(t *testing.T) {
	flooded, quiet, held := newOrg(t), newOrg(t), newOrg(t)
	long := must(app.Begin(t.Context()))
	defer func() { _ = long.Rollback(t.Context()) }()
	must(long.Exec(t.Context(), insert, quiet.id, 1, 0))
	must(long.Exec(t.Context(), `SELECT pg_advisory_xact_lock(hashtextextended('audit ' || $1, 0))`, held.id))
	for id, count := range map[string]int{flooded.id: 2*batchRecords + 1, quiet.id: 1, held.id: 1} {
		must(app.Exec(t.Context(), insert, id, count, 0))
	}
	equal(t, "more after one turn, and the heads", fmt.Sprint(quiet.turn(), flooded.head(), quiet.head(), held.head()), "true 1000 1 0")
	must(0, long.Commit(t.Context()))
	quiet.turn()
	equal(t, "with the record that was numbered first and committed last", fmt.Sprint(quiet.turn(), flooded.head(), quiet.head(), held.head()), "false 2001 2 1")
}

func TestACheckpointFollowsActivityAlone(t *testing.T) {
	o := newOrg(t)
	o.add(2, 0)
	for range 2 {
		o.meddle(`UPDATE audit_heads SET unsigned_since = unsigned_since - interval '5 seconds' WHERE org_id = $1`)
		o.turn()
		equal(t, "the head", o.head(), 3)
	}
	equal(t, "the one that is asked for", must(o.Checkpoint(t.Context(), o.id)).Seq, 3)
}

func TestAChangeInTheDatabaseIsFoundAndNeverSigned(t *testing.T) {
	for sql, want := range map[string]string{
		`UPDATE audit_chain SET line = replace(line, 'files.read', 'files.list') WHERE org_id = $1 AND seq = 2`: "record 2 was modified",
		`DELETE FROM audit_chain WHERE org_id = $1 AND seq = 2`:                                                 "record 2 is missing",
		`DELETE FROM audit_chain WHERE org_id = $1 AND seq <= 2`:                                                "record 1 is missing",
		`DELETE FROM audit_chain WHERE org_id = $1 AND seq = 3`:                                                 "record 3 is missing",
	} {
		o := newOrg(t)
		o.add(3, 0)
		o.meddle(sql)
		contains(t, o.verify(), want)
	}
	for _, sql := range []string{
		`UPDATE audit_heads SET hash = repeat('1', 64) WHERE org_id = $1`,
		`UPDATE audit_heads SET first_seq = 3 WHERE org_id = $1`,
		`WITH gone AS (DELETE FROM audit_chain WHERE org_id = $1) DELETE FROM audit_heads WHERE org_id = $1`,
	} {
		o := newOrg(t)
		o.add(3, 0)
		equal(t, "tampered with before", must(o.Status(t.Context(), o.id)).Tampered, false)
		o.meddle(sql)
		must(app.Exec(t.Context(), insert, o.id, 1, 0))
		_, err := o.Checkpoint(t.Context(), o.id)
		var queued int
		must(0, app.QueryRow(t.Context(), `SELECT count(*) FROM records WHERE org_id = $1`, o.id).Scan(&queued))
		equal(t, sql, fmt.Sprint(errors.Is(err, ErrTampered), must(o.Status(t.Context(), o.id)).Tampered, queued), "true true 1")
		o.meddle(`DELETE FROM records WHERE org_id = $1`)
	}
}

func TestTheApplicationsRoleCannotChangeTheTrail(t *testing.T) {
	o, ctx := newOrg(t), t.Context()
	o.add(3, 400)
	must(app.Exec(ctx, insert, o.id, 1, 400))
	equal(t, "restricted", fmt.Sprint(must(migrations.Restricted(ctx, app)), must(migrations.Restricted(ctx, owner))), "true false")
	// try says how a statement ends, and undoes it.
	try := func(as string, sql string) error {
		tx := must(owner.Begin(ctx))
		defer func() { _ = tx.Rollback(ctx) }()
		_, err := tx.Exec(ctx, as+sql)
		return err
	}
	const unguarded = `SET LOCAL hutch.sealing = on; `
	for _, table := range []string{"records", "audit_chain", "audit_heads", "audit_retention"} {
		for _, sql := range []string{"UPDATE %s SET org_id = org_id", "DELETE FROM %s", "TRUNCATE %s"} {
			sql = fmt.Sprintf(sql, table)
			contains(t, try(`SET LOCAL ROLE hutch_app; `+unguarded, sql), "permission denied")
			contains(t, try("", sql), "append-only")
			equal(t, "the owner, past the trigger", try(unguarded, sql), nil)
		}
	}
	for sql, want := range map[string]string{
		`DROP TABLE audit_chain`: "must be owner", `ALTER TABLE records DISABLE TRIGGER guard`: "must be owner", `DROP FUNCTION guard_audit CASCADE`: "must be owner",
		`INSERT INTO audit_chain SELECT * FROM audit_chain`: "permission denied", `DELETE FROM goose_db_version`: "permission denied",
		`SELECT audit_append('` + o.id + `', 3, array_agg(seq), '{}', '', '') FROM records WHERE org_id = '` + o.id + `'`: "a line of its own",
		`SELECT audit_sign('` + o.id + `', 1, '{}', '', '')`:                                                              "does not end at record 1",
		`SELECT audit_set_retention('` + o.id + `', 0)`:                                                                   "check constraint",
	} {
		_, err := app.Exec(ctx, sql)
		contains(t, err, want)
	}
	// Neither the functions themselves nor tables that stand in for theirs get round the week's warning.
	must(app.Exec(ctx, fmt.Sprintf(`CREATE TEMP TABLE audit_heads ON COMMIT DROP AS SELECT '%[1]s' AS org_id, 99 AS first_seq;
		SELECT audit_sweep('%[1]s'), audit_warn('%[1]s'), audit_prune('%[1]s'), audit_sweep('%[1]s')`, o.id)))
	equal(t, "the chain, with the warning", o.verify(), "1 to 6, signed to 6")

	table := "later_" + ids.New()
	must(owner.Exec(ctx, "CREATE TABLE "+table+" (id serial)"))
	must(0, errors.Join(migrations.Grant(ctx, owner, "hutch_app"), migrations.Apply(ctx, app)))
	must(app.Exec(ctx, "INSERT INTO "+table+" DEFAULT VALUES"))
}
