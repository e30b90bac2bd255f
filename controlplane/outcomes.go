package controlplane

import (
	"cmp"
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
	// doubtful is how many of those were in a try that failed, which may have been committed all the same.
	var doubtful int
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
		err := w.store(pending[:doubtful], true)
		if err == nil {
			pending, doubtful = pending[doubtful:], 0
			err = w.store(pending, false)
		}
		if err == nil {
			pending = nil
		} else {
			doubtful = cmp.Or(doubtful, len(pending))
			w.log.Error("record outcomes", "count", len(pending), "error", err)
		}
		if flushed != nil {
			close(flushed)
		}
	}
}

// store stores all of a batch or none. A repeat waits for any earlier try to end, and does nothing if that was committed.
func (w *outcomeWriter) store(records []db.InsertRecordParams, repeat bool) error {
	if len(records) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), storePatience)
	defer cancel()
	first, batch := records[0], &pgx.Batch{}
	_ = db.New(queuer{batch: batch}).LockOutcomes(ctx, first.RequestID)
	for _, r := range records {
		queueRecord(ctx, batch, r)
	}
	// The commit is sent only once the lock is held, so a try that arrives late commits nothing.
	return pgx.BeginFunc(ctx, w.pool, func(tx pgx.Tx) error {
		if q := db.New(tx); repeat {
			if err := q.LockOutcomes(ctx, first.RequestID); err != nil {
				return err
			}
			stored, err := q.HasRecord(ctx, db.HasRecordParams{OrgID: first.OrgID, RequestID: first.RequestID, At: first.At, Action: first.Action, Outcome: first.Outcome})
			if stored || err != nil {
				return err
			}
		}
		return tx.SendBatch(ctx, batch).Close()
	})
}
