package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/klauspost/compress/zstd"
)

// versionTable is goose's. A restore makes its own, by migrating.
const versionTable = "goose_db_version"

// passing are the tables that only say what running processes are doing, and would be wrong anywhere else.
var passing = []string{"acme_locks", "helper_calls", "key_holders", "rate_buckets", "rule_changes", "store_leases", "store_trash", "tickets_in_line"}

// prepare fixes how values are spelt, and lifts the timeouts that an operator may have set for replicas.
func prepare(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `SET client_encoding = 'UTF8'; SET datestyle = 'ISO, MDY'; SET intervalstyle = postgres; SET extra_float_digits = 3; SET timezone = 'UTC';
		SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0; SET tcp_user_timeout = 0; SET synchronous_commit = on;
		SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'transaction_timeout'`)
	return err
}

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// listTables leaves out those of extensions, and the columns that PostgreSQL works out.
func listTables(ctx context.Context, q querier) ([]Table, error) {
	rows, _ := q.Query(ctx, `SELECT c.relname::text,
			ARRAY(SELECT a.attname::text FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = '' ORDER BY a.attnum)
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = current_schema() AND c.relkind = 'r'
			AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e') ORDER BY 1`)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (t Table, err error) {
		err = row.Scan(&t.Name, &t.Columns)
		return t, err
	})
}

func leftOut(t Table) bool { return t.Name == versionTable || slices.Contains(passing, t.Name) }

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

func (t Table) withColumns() string {
	columns := make([]string, len(t.Columns))
	for i, name := range t.Columns {
		columns[i] = quote(name)
	}
	return fmt.Sprintf("%s (%s)", quote(t.Name), strings.Join(columns, ", "))
}

func schemaVersion(ctx context.Context, q querier) (version int64, err error) {
	err = q.QueryRow(ctx, `SELECT coalesce(max(version_id), 0) FROM `+versionTable).Scan(&version)
	return version, err
}

// dump writes every table as tx sees it.
func (d *directory) dump(ctx context.Context, tx pgx.Tx, m *Manifest) (err error) {
	if m.Schema, err = schemaVersion(ctx, tx); err != nil {
		return err
	} else if m.Tables, err = listTables(ctx, tx); err != nil {
		return err
	}
	m.Tables = slices.DeleteFunc(m.Tables, leftOut)
	packer, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	for i := range m.Tables {
		t := &m.Tables[i]
		t.SHA256, err = d.write(m.fileOf(*t), func(file io.Writer) error {
			packer.Reset(file)
			done, err := tx.Conn().PgConn().CopyTo(ctx, packer, "COPY "+t.withColumns()+" TO STDOUT")
			t.Rows = done.RowsAffected()
			return errors.Join(err, packer.Close())
		})
		if err != nil {
			return fmt.Errorf("copy the table %s: %w", t.Name, err)
		}
	}
	// Sequences are in no snapshot, and so are at least as far as any row.
	rows, _ := tx.Query(ctx, `SELECT sequencename::text, last_value FROM pg_sequences
		WHERE schemaname = current_schema() AND last_value IS NOT NULL AND NOT starts_with(sequencename, $1)`, versionTable)
	var name string
	var value int64
	m.Sequences = map[string]int64{}
	_, err = pgx.ForEachRow(rows, []any{&name, &value}, func() error {
		m.Sequences[name] = value
		return nil
	})
	return err
}

// load fills a schema of the backup's version. It needs the tables' owner, and no superuser. It returns the tables that are not Hutch's, which it leaves out.
func (d *directory) load(ctx context.Context, tx pgx.Tx, m *Manifest) (foreign []string, _ error) {
	there, err := listTables(ctx, tx)
	if err != nil {
		return nil, err
	}
	var tables []Table
	var names []string
	for _, t := range m.Tables {
		if slices.ContainsFunc(there, func(other Table) bool { return other.Name == t.Name }) {
			tables, names = append(tables, t), append(names, quote(t.Name))
		} else {
			foreign = append(foreign, t.Name)
		}
	}
	// Keys come back in the order in which they were made, which is that in which they act.
	var before, after string
	err = tx.QueryRow(ctx, `SELECT string_agg(format('ALTER TABLE %s DROP CONSTRAINT %I;', c.conrelid::regclass, c.conname), ''),
			string_agg(format('ALTER TABLE %s ADD CONSTRAINT %I %s;', c.conrelid::regclass, c.conname, pg_get_constraintdef(c.oid)), '' ORDER BY c.oid)
		FROM pg_constraint c WHERE c.contype = 'f' AND c.confrelid = ANY ($1::text[]::regclass[])`, names).Scan(&before, &after)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		before += fmt.Sprintf("ALTER TABLE %[1]s DISABLE TRIGGER USER; DELETE FROM %[1]s;", name)
		after += fmt.Sprintf("ALTER TABLE %[1]s ENABLE TRIGGER USER; ANALYZE %[1]s;", name)
	}
	if _, err := tx.Exec(ctx, before); err != nil {
		return nil, err
	}
	for _, t := range tables {
		if err := d.loadTable(ctx, tx, m.fileOf(t), t); err != nil {
			return nil, fmt.Errorf("fill the table %s: %w", t.Name, err)
		}
	}
	for name, value := range m.Sequences {
		if _, err := tx.Exec(ctx, `SELECT setval(to_regclass($1), $2)`, quote(name), value); err != nil {
			return nil, err
		}
	}
	_, err = tx.Exec(ctx, after)
	return foreign, err
}

func (d *directory) loadTable(ctx context.Context, tx pgx.Tx, name string, t Table) error {
	file, err := d.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer text.Close()
	done, err := tx.Conn().PgConn().CopyFrom(ctx, text, "COPY "+t.withColumns()+" FROM STDIN")
	if err == nil && done.RowsAffected() != t.Rows {
		return fmt.Errorf("it has %d rows, and had %d", done.RowsAffected(), t.Rows)
	}
	return err
}
