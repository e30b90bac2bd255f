package controlplane

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/controlplane/db"
)

const (
	outcomeQueue = 8192
	// outcomeDelay gathers a batch, and keeps its commit out of the way of the caller's next request.
	outcomeDelay = 100 * time.Millisecond
)

// outcomeWriter stores outcomes behind the callers' backs. If a replica is killed, its last outcomes are lost,
// and their intents stand alone.
type outcomeWriter struct {
	pool  *pgxpool.Pool
	log   *slog.Logger
	queue chan db.InsertRecordParams
	// flushes are closed once all that was queued before them has been tried.
	flushes chan chan struct{}
	closing chan struct{}
	done    chan struct{}
}

func newOutcomeWriter(pool *pgxpool.Pool, log *slog.Logger) *outcomeWriter {
	w := &outcomeWriter{pool, log, make(chan db.InsertRecordParams, outcomeQueue), make(chan chan struct{}), make(chan struct{}), make(chan struct{})}
	go w.run()
	return w
}

// add waits if the queue is full, which slows callers to the database's pace.
func (w *outcomeWriter) add(r db.InsertRecordParams) {
	select {
	case w.queue <- r:
	case <-time.After(storePatience):
		w.log.Error("an outcome was not recorded", "request", r.RequestID)
	}
}

// flush stores the outcomes that are waiting, for a caller who is about to read them.
func (w *outcomeWriter) flush(ctx context.Context) {
	flushed := make(chan struct{})
	select {
	case w.flushes <- flushed:
	case <-ctx.Done():
	}
	select {
	case <-flushed:
	case <-ctx.Done():
	}
}

func (w *outcomeWriter) close() {
	close(w.closing)
	<-w.done
}

func (w *outcomeWriter) run() {
	defer close(w.done)
	var pending []db.InsertRecordParams
	for closing := false; !closing; {
		var flushed chan struct{}
		if len(pending) == 0 {
			select {
			case r := <-w.queue:
				pending = append(pending, r)
			case flushed = <-w.flushes:
			case <-w.closing:
			}
		}
		if flushed == nil {
			select {
			case <-time.After(outcomeDelay):
			case flushed = <-w.flushes:
			case <-w.closing:
				closing = true
			}
		}
		for len(w.queue) > 0 && (closing || len(pending) < outcomeQueue) {
			pending = append(pending, <-w.queue)
		}
		if err := w.store(pending); err != nil {
			w.log.Error("record outcomes", "count", len(pending), "error", err)
		} else {
			pending = nil
		}
		if flushed != nil {
			close(flushed)
		}
	}
}

func (w *outcomeWriter) store(records []db.InsertRecordParams) error {
	if len(records) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), storePatience)
	defer cancel()
	batch := &pgx.Batch{}
	for _, r := range records {
		queueRecord(ctx, batch, r)
	}
	return w.pool.SendBatch(ctx, batch).Close()
}
