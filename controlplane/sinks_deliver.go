package controlplane

import (
	"context"
	"errors"
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/sink"
	"hutch.dev/hutch/controlplane/trail"
)

// One batch looks at so many pages of the chain at most.
const sinkPage, sinkPages = 1000, 20

// delivery is one replica's turn at one sink. Its row runs ahead of the database's until it is saved.
type delivery struct {
	*Plane
	row         db.Sink
	sink        *sink.Sink
	queryPlaces chan struct{}

	// entries are the records that the sink wants, from its cursor up to scanned.
	entries []sink.Entry
	scanned int64
}

// errSinkWaits ends a turn whose failure has been saved.
var errSinkWaits = errors.New("the sink waits for its next attempt")

func (d *delivery) deliver(ctx context.Context) error {
	err := d.query(ctx, func(ctx context.Context) (err error) {
		d.sink, err = d.openSink(ctx, d.row)
		return err
	})
	if err != nil {
		return err
	}
	defer d.sink.Client.CloseIdleConnections()
	for began := time.Now(); time.Since(began) < sinkTurn; {
		batch, backlog, err := d.plan(ctx)
		if err != nil || batch.Through <= d.row.Cursor {
			return err
		}
		wait := time.Duration(0)
		if len(batch.Messages) > 0 {
			wait = d.sink.Pace(backlog)
		}
		if err = d.send(ctx, batch, wait); errors.Is(err, errSinkWaits) {
			return nil
		} else if err != nil || wait > 0 || !backlog {
			return err
		}
	}
	return nil
}

// plan returns the batch that is under way, or else the next, and whether records are waiting after it.
func (d *delivery) plan(ctx context.Context) (batch sink.Batch, backlog bool, err error) {
	resumes := d.row.BatchEnd > d.row.Cursor
	goesOnAt, more, err := d.read(ctx, resumes)
	if d.scanned == d.row.Cursor && goesOnAt > 0 {
		d.row.BatchSent = 0
		return d.sink.Gap(d.scanned+1, goesOnAt-1), true, err
	}
	entries, through := d.entries, d.scanned
	if resumes && d.row.BatchEnd < through {
		through = d.row.BatchEnd
		entries = slices.DeleteFunc(slices.Clone(entries), func(e sink.Entry) bool { return e.Seq > through })
	}
	d.sink.RefusedSize, d.sink.RefusedSeq = int(d.row.RefusedSize), d.row.RefusedSeq
	batch = d.sink.Plan(entries, through)
	return batch, more || batch.Through < d.scanned, err
}

// read tops up the entries. If it comes to records that are gone, it stops, and returns the number of the next that isn't.
func (d *delivery) read(ctx context.Context, resumes bool) (goesOnAt int64, more bool, err error) {
	size := 0
	for _, e := range d.entries {
		size += len(e.Line)
	}
	for pages := 0; resumes && d.scanned < d.row.BatchEnd || pages < sinkPages && size < d.sink.BatchBytes(); pages++ {
		var page []trail.Entry
		err := d.query(ctx, func(ctx context.Context) (err error) {
			page, err = d.trail.Read(ctx, d.row.OrgID, d.scanned, sinkPage)
			return err
		})
		if err != nil || len(page) == 0 {
			return 0, false, err
		}
		for _, e := range page {
			if e.Seq != d.scanned+1 {
				return e.Seq, true, nil
			} else if d.scanned = e.Seq; d.sink.Wants(e.Record) {
				d.entries, size = append(d.entries, sink.Entry(e)), size+len(e.Line)
			}
		}
	}
	return 0, true, nil
}

// send saves where a batch ends before any of it is sent, so that another attempt, by any replica, has the same messages.
func (d *delivery) send(ctx context.Context, batch sink.Batch, wait time.Duration) error {
	if d.row.BatchEnd != batch.Through && len(batch.Messages) > 0 {
		d.row.BatchEnd, d.row.BatchSent = batch.Through, 0
		if err := d.save(ctx, 0); err != nil {
			return err
		}
	}
	for int(d.row.BatchSent) < len(batch.Messages) {
		if err := d.sendOne(ctx, batch.Messages[d.row.BatchSent]); err != nil {
			return err
		} else if d.row.BatchSent++; int(d.row.BatchSent) == len(batch.Messages) {
			break
		} else if err := d.save(ctx, 0); err != nil {
			return err
		}
	}
	d.row.Cursor, d.row.BatchEnd, d.row.BatchSent, d.row.Failures, d.row.Problem = batch.Through, 0, 0, 0, ""
	d.entries = slices.DeleteFunc(d.entries, func(e sink.Entry) bool { return e.Seq <= batch.Through })
	d.scanned = max(d.scanned, batch.Through)
	return d.save(ctx, wait)
}

func (d *delivery) sendOne(ctx context.Context, m sink.Message) error {
	d.sink.Failures = int(d.row.Failures)
	line, failure := d.attempt(ctx, d.sink, m)
	if failure != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	if err := d.query(context.WithoutCancel(ctx), func(ctx context.Context) error { return d.queries.LogSinkDelivery(ctx, line) }); err != nil {
		return err
	} else if failure == nil {
		if d.row.DeliveredAt = &line.At; line.Content == sink.Notice {
			d.row.Missed += line.LastSeq - line.FirstSeq + 1
		}
		return nil
	}
	var err error
	if failure.TooBig {
		// The next batch is smaller, or a notice.
		d.row.RefusedSize, d.row.BatchEnd, d.row.BatchSent = int32(m.Size()), 0, 0
		if m.Len() == 1 {
			_, d.row.RefusedSeq = m.Range()
		}
		err = d.save(ctx, 0)
	} else {
		err = d.fail(ctx, failure)
	}
	if err != nil {
		return err
	}
	return errSinkWaits
}

func (d *delivery) fail(ctx context.Context, failure *sink.Failure) error {
	d.row.Failures, d.row.Problem = d.row.Failures+1, failure.Error()
	return d.save(ctx, failure.Wait(int(d.row.Failures)))
}

// save is fenced by the lease and the version. It goes ahead when a replica stops, which spares the receiver a duplicate.
func (d *delivery) save(ctx context.Context, wait time.Duration) error {
	r := d.row
	return d.query(context.WithoutCancel(ctx), func(ctx context.Context) error {
		saved, err := d.queries.SaveSinkProgress(ctx, db.SaveSinkProgressParams{
			OrgID: r.OrgID, ID: r.ID, Lease: r.Lease, Version: r.Version, Cursor: r.Cursor, BatchEnd: r.BatchEnd, BatchSent: r.BatchSent,
			RefusedSize: r.RefusedSize, RefusedSeq: r.RefusedSeq, Missed: r.Missed, Failures: r.Failures, Problem: r.Problem, DeliveredAt: r.DeliveredAt, Wait: wait.Seconds(),
		})
		if err == nil && saved == 0 {
			err = errSinkLost
		}
		return err
	})
}
