package controlplane

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/internal/tracing"
)

// sqlSpans makes a span of each round trip to the database. It has a statement's name, and neither its text nor its arguments.
type sqlSpans struct {
	pgxpool.AcquireTracer
	pgxpool.ReleaseTracer
}

// traceStatements comes after dividePool, whose tracer it keeps.
func traceStatements(config *pgxpool.Config) {
	lanes := config.ConnConfig.Tracer
	config.ConnConfig.Tracer = sqlSpans{lanes.(pgxpool.AcquireTracer), lanes.(pgxpool.ReleaseTracer)}
}

func (sqlSpans) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	return startSQL(ctx, data.SQL)
}

func (sqlSpans) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	if data.Batch.Len() == 0 {
		return startSQL(ctx, "")
	}
	return startSQL(ctx, data.Batch.QueuedQueries[0].SQL)
}

func (sqlSpans) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryEndData) {
	endSQL(ctx, data.Err)
}

func (sqlSpans) TraceBatchEnd(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchEndData) {
	endSQL(ctx, data.Err)
}

func (sqlSpans) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}

func startSQL(ctx context.Context, sql string) context.Context {
	if tracing.Current(ctx) == nil {
		return ctx
	}
	name := "statement"
	if rest, ok := strings.CutPrefix(sql, "-- name: "); ok { // As sqlc writes them.
		name, _, _ = strings.Cut(rest, " ")
	} else if sql == "begin" || sql == "commit" || sql == "rollback" {
		name = sql
	}
	ctx, span := tracing.Call(ctx, "db "+name)
	span.Set("db.system.name", "postgresql")
	return ctx
}

func endSQL(ctx context.Context, err error) {
	span := tracing.Current(ctx)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		span.Set("db.response.status_code", refusal.Code)
	} else if errors.Is(err, pgx.ErrNoRows) {
		err = nil
	}
	span.End(err)
}
