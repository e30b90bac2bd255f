package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
)

type record struct{ db.InsertRecordParams }

func newRecord(ctx context.Context, who Actor, a action) record {
	r := record{db.InsertRecordParams{
		OrgID: who.orgID, Project: who.project, RequestID: cmp.Or(RequestID(ctx), ids.New()), At: time.Now(),
		AccountID: who.accountID, Delegation: who.delegation(), Action: a.name, Outcome: "intent", Details: []byte("{}"),
	}}
	if r.ActorKind, r.ActorID = who.principal(); ids.Valid(a.sandbox) {
		r.SandboxID = a.sandbox
	}
	if a.ofOrg {
		r.Project = ""
	}
	return r
}

func (r record) outcome(err error, results details) db.InsertRecordParams {
	r.At, r.Outcome = time.Now(), "ok"
	if err != nil {
		r.Outcome = string(fault.From(err).Code)
	}
	r.Details, _ = json.Marshal(results)
	return r.InsertRecordParams
}

// clip cuts text that a caller chose to a size fit for a record.
func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), 4*limits.KiB)], "") }

// recordingStore sends an action's statement and its record as one batch: one transaction, and one round trip.
type recordingStore struct {
	pool     *pgxpool.Pool
	record   db.InsertRecordParams
	recorded bool
}

// send returns the statement's results, and the function that finishes the transaction.
func (s *recordingStore) send(ctx context.Context, sql string, args []any) (pgx.BatchResults, func() error) {
	if s.recorded {
		panic("an action's intent is one statement")
	}
	batch := &pgx.Batch{}
	batch.Queue(sql, args...)
	queueRecord(ctx, batch, s.record)
	results := s.pool.SendBatch(ctx, batch)
	return results, func() error {
		err := results.Close()
		s.recorded = err == nil
		return err
	}
}

func (s *recordingStore) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	results, commit := s.send(ctx, sql, args)
	tag, err := results.Exec()
	return tag, cmp.Or(commit(), err)
}

func (s *recordingStore) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	results, commit := s.send(ctx, sql, args)
	return committingRow{results.QueryRow(), commit}
}

func (s *recordingStore) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	results, commit := s.send(ctx, sql, args)
	rows, err := results.Query()
	if err != nil {
		return nil, errors.Join(err, commit())
	}
	return committingRows{rows, commit}, nil
}

// transact commits several statements and the record together.
func (s *recordingStore) transact(ctx context.Context, statements func(context.Context, *db.Queries) error) error {
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if err := statements(ctx, db.New(tx)); err != nil {
			return err
		}
		return db.New(tx).InsertRecord(ctx, s.record)
	})
	s.recorded = err == nil
	return err
}

// ensureRecorded stores the record alone if there was no statement, or that failed.
func (s *recordingStore) ensureRecorded(ctx context.Context) error {
	if s.recorded {
		return nil
	}
	return db.New(s.pool).InsertRecord(ctx, s.record)
}

type committingRow struct {
	pgx.Row
	commit func() error
}

func (r committingRow) Scan(into ...any) error {
	err := r.Row.Scan(into...)
	return cmp.Or(r.commit(), err)
}

type committingRows struct {
	pgx.Rows
	commit func() error
}

// Close drops the error: rows are only read, and ensureRecorded makes up for a failed commit.
func (r committingRows) Close() {
	r.Rows.Close()
	_ = r.commit()
}

// queueRecord adds sqlc's statement to a batch.
func queueRecord(ctx context.Context, batch *pgx.Batch, r db.InsertRecordParams) {
	_ = db.New(queuer{batch: batch}).InsertRecord(ctx, r)
}

type queuer struct {
	db.DBTX
	batch *pgx.Batch
}

func (q queuer) Exec(_ context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	q.batch.Queue(sql, args...)
	return pgconn.CommandTag{}, nil
}
