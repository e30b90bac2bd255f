package faults

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/migrations"
)

// lasting lists what the previous release may rely on. A table's file changes when it is rewritten, which locks it for long.
const lasting = `
	SELECT format('column %s.%s %s', relname, attname, format_type(atttypid, atttypmod)) FROM columns
	UNION ALL SELECT format('null in %s.%s', relname, attname) FROM columns WHERE NOT attnotnull
	UNION ALL SELECT format('default of %s.%s', relname, attname) FROM columns WHERE atthasdef
	UNION ALL SELECT format('file %s of %s', relfilenode, relname) FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'
	UNION ALL SELECT format('function %s returning %s', oid::regprocedure, pg_get_function_result(oid)) FROM pg_proc WHERE pronamespace = 'public'::regnamespace
	UNION ALL SELECT format('constraint %s of %s', conname, conrelid::regclass) FROM pg_constraint WHERE connamespace = 'public'::regnamespace
	UNION ALL SELECT 'unique ' || pg_get_indexdef(indexrelid) FROM pg_index JOIN pg_class c ON c.oid = indrelid WHERE indisunique AND relnamespace = 'public'::regnamespace`

// demands lists what a write to a table must meet, by the table.
const demands = `
	SELECT format('%s needs a value for %s', relname, attname) FROM columns WHERE attnotnull AND NOT atthasdef AND attidentity = ''
	UNION ALL SELECT format('%s needs to be unique by %s', relname, indexrelid::regclass) FROM pg_index JOIN pg_class c ON c.oid = indrelid
		WHERE indisunique AND relnamespace = 'public'::regnamespace
			AND NOT EXISTS (SELECT FROM pg_attribute a WHERE attrelid = indrelid AND attnum = ANY (indkey) AND NOT attnotnull AND NOT atthasdef
				AND format('column %s.%s %s', relname, attname, format_type(atttypid, atttypmod)) <> ALL ($1))`

const withColumns = `WITH columns AS (SELECT relname, a.* FROM pg_attribute a JOIN pg_class c ON c.oid = attrelid
	WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'v') AND attnum > 0 AND NOT attisdropped)`

// release is what one release sees of a database.
type release struct {
	lasting, demands []string
	// statements has the types that each takes and returns, or its error.
	statements map[string]string
}

func survey(conn *pgx.Conn, statements []string, known []string) release {
	r := release{lasting: Must(column(conn, withColumns+lasting)), statements: map[string]string{}}
	if known == nil {
		known = r.lasting
	}
	r.demands = Must(column(conn, withColumns+demands, known))
	ctx := context.Background()
	for _, sql := range statements {
		Must(conn.Exec(ctx, "SAVEPOINT s"))
		described, err := conn.PgConn().Prepare(ctx, "", sql, nil)
		if r.statements[sql] = fmt.Sprint("error: ", err); err == nil {
			r.statements[sql] = fmt.Sprint(described.ParamOIDs)
			for _, field := range described.Fields {
				r.statements[sql] += fmt.Sprint(" ", field.DataTypeOID)
			}
		}
		Must(conn.Exec(ctx, "ROLLBACK TO s; RELEASE s"))
	}
	return r
}

// brokenBy returns what would fail r's replicas once change has been made.
func (r release) brokenBy(conn *pgx.Conn, change string) (problems []string) {
	ctx := context.Background()
	Must(conn.Exec(ctx, "BEGIN;"+change))
	defer func() { Must(conn.Exec(ctx, "ROLLBACK")) }()
	now := survey(conn, slices.Collect(maps.Keys(r.statements)), r.lasting)
	for _, item := range r.lasting {
		if !slices.Contains(now.lasting, item) {
			problems = append(problems, "gone: "+item)
		}
	}
	for _, demand := range now.demands {
		table, _, _ := strings.Cut(demand, " ")
		if !slices.Contains(r.demands, demand) && slices.ContainsFunc(r.lasting, func(item string) bool { return strings.HasPrefix(item, "column "+table+".") }) {
			problems = append(problems, "new: "+demand)
		}
	}
	for sql, was := range r.statements {
		if name, _, _ := strings.Cut(sql, "\n"); now.statements[sql] != was {
			problems = append(problems, fmt.Sprintf("%s had %s, and has %s", name, was, now.statements[sql]))
		}
	}
	return problems
}

// previousStatements are all that sqlc has generated for that release.
func previousStatements(t *testing.T) (all []string) {
	if !hasPrevious() {
		fmt.Printf("NOT TESTED: the statements of the previous release, as this clone lacks commit %s. Run `git fetch --unshallow`.\n", previousCommit)
		return nil
	}
	Equal(t, "released migrations that have changed", Must(shell(`git -C ../.. diff --name-only --diff-filter=a "$1" -- 'migrations/*.sql'`, previousCommit)), "")
	all = regexp.MustCompile("-- name: [^`]*").FindAllString(Must(shell(`git -C ../.. grep -h '' "$1" -- '*.sql.go'`, previousCommit)), -1)
	if len(all) < 100 {
		t.Errorf("found only %d statements", len(all))
	}
	return all
}

func TestMigrationsAreSafeBesideThePreviousRelease(t *testing.T) {
	ctx, dir := t.Context(), Must(os.MkdirTemp(testhost.Dir(), "migrations-"))
	defer os.RemoveAll(dir)
	server := Must(postgres.Start(ctx, dir))
	defer func() { OK(t, server.Stop()) }()
	pool := Must(pgxpool.New(ctx, server.URL))
	defer pool.Close()
	conn := Must(pgx.Connect(ctx, server.URL))
	defer conn.Close(ctx)

	OK(t, migrations.ApplyUpTo(ctx, pool, previousSchema))
	Must(conn.Exec(ctx, "BEGIN"))
	previous := survey(conn, previousStatements(t), nil)
	Must(conn.Exec(ctx, "ROLLBACK"))
	for sql, types := range previous.statements {
		if strings.HasPrefix(types, "error") {
			t.Errorf("on its own schema, %.60s has the %s", sql, types)
		}
	}
	// After each, as an old replica meets them all.
	for _, path := range Must(filepath.Glob("../../migrations/*.sql")) {
		name := filepath.Base(path)
		if version := Must(strconv.ParseInt(name[:5], 10, 64)); version > previousSchema {
			OK(t, migrations.ApplyUpTo(ctx, pool, version))
			Equal(t, name, strings.Join(append(previous.brokenBy(conn, ""), longLocks(string(Must(os.ReadFile(path))))...), "\n"), "")
		}
	}

	finds(t, previous.brokenBy(conn, `ALTER TABLE sandboxes RENAME save_error TO e; ALTER TABLE volumes ADD kind text NOT NULL; ALTER TABLE volumes ALTER saved_at SET NOT NULL;
		ALTER TABLE revisions ADD r float8 DEFAULT random(); CREATE UNIQUE INDEX one ON workspaces (head); DROP FUNCTION audit_shred`),
		"gone: column sandboxes.save_error", "new: volumes needs a value for kind", "gone: null in volumes.saved_at", "of revisions", "unique by one", "gone: function audit_shred")
	if len(previous.statements) > 0 {
		finds(t, previous.brokenBy(conn, "ALTER TABLE store_trash RENAME due TO at"), "BeginWrite")
	}
	Equal(t, "long locks", len(longLocks("CREATE INDEX i ON sandboxes (id); ALTER TABLE records ADD CHECK (true); CREATE INDEX CONCURRENTLY ON sandboxes (id);")), 2)
}

var (
	large     = `(sandboxes|records|audit_chain|usage_windows|connections)\b`
	comments  = regexp.MustCompile(`--.*`)
	functions = regexp.MustCompile(`(?s)\$\$.*?\$\$`)
	readsAll  = regexp.MustCompile(`(?is)^\s*(CREATE (UNIQUE )?INDEX .*?\bON ` + large + `|(UPDATE|DELETE FROM) ` + large + `|ALTER TABLE ` + large + `.*\b(CHECK|REFERENCES|UNIQUE|SET NOT NULL)\b)`)
	lockless  = regexp.MustCompile(`(?i)CONCURRENTLY|NOT VALID`)
)

// longLocks finds statements that hold up writes to a large table while they read all of it.
func longLocks(migration string) (problems []string) {
	for statement := range strings.SplitSeq(functions.ReplaceAllString(comments.ReplaceAllString(migration, ""), ""), ";") {
		if readsAll.MatchString(statement) && !lockless.MatchString(statement) {
			problems = append(problems, "a long lock: "+strings.TrimSpace(statement))
		}
	}
	return problems
}
