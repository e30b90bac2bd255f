package controlplane

import (
	"context"
	"errors"
	"sync"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/sink"
	"hutch.dev/hutch/internal/limits"
)

const (
	// sinksAtOnce is how many healthy sinks a replica delivers to, and also how many failing ones: far more than an org has.
	sinksAtOnce = 8 * limits.Sinks
	// sinkQueries is how many of the pool's connections all of those use together.
	sinkQueries = 2
	// sinkLease is how long a sink waits for a replica that has died.
	sinkLease = 15 * time.Second
	// sinkTurn is how long a replica keeps a sink before it goes to the back of the line.
	sinkTurn = 10 * time.Second
)

// errSinkLost means that another replica has the sink, or that someone has changed it.
var errSinkLost = errors.New("the sink's lease has ended")

// runSinks delivers until ctx ends. While there is nothing to deliver, it makes one query a tick.
func (p *Plane) runSinks(ctx context.Context) {
	var turns sync.WaitGroup
	defer turns.Wait()
	healthy, failing, queries := make(chan struct{}, sinksAtOnce), make(chan struct{}, sinksAtOnce), make(chan struct{}, sinkQueries)
	p.every(ctx, tick, "find sinks with records to deliver", func() error {
		asked := time.Now()
		// Not ctx: a sink that was claimed and never released would wait for its lease.
		claiming, cancel := context.WithTimeout(context.WithoutCancel(ctx), sinkLease)
		defer cancel()
		rows, err := p.queries.ClaimSinks(claiming, db.ClaimSinksParams{
			Healthy: int32(sinksAtOnce - len(healthy)), Failing: int32(sinksAtOnce - len(failing)), Seconds: sinkLease.Seconds(),
		})
		for _, row := range rows {
			places := healthy
			if row.Failures > 0 {
				places = failing
			}
			places <- struct{}{}
			turns.Go(func() {
				defer func() { <-places }()
				(&delivery{Plane: p, row: row, queryPlaces: queries, scanned: row.Cursor}).run(ctx, asked)
			})
		}
		return err
	})
}

// run is one turn, under the lease that was asked for at that time.
func (d *delivery) run(ctx context.Context, asked time.Time) {
	turn, end := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	keeper.Go(func() {
		defer end()
		d.keepLease(turn, asked, d.row.Lease, d.row.Version)
	})
	if err := d.deliver(turn); err != nil && turn.Err() == nil && !errors.Is(err, errSinkLost) {
		_ = d.fail(turn, sink.Fail("Hutch can't deliver to it now; the operator's log says why", nil))
		d.config.Log.Warn("can't deliver to a sink", "org", d.row.OrgID, "sink", d.row.Name, "error", err)
	}
	end()
	keeper.Wait()
	_ = d.query(context.WithoutCancel(ctx), func(ctx context.Context) error {
		return d.queries.ReleaseSink(ctx, db.ReleaseSinkParams{OrgID: d.row.OrgID, ID: d.row.ID, Lease: d.row.Lease})
	})
}

// keepLease returns when the lease is lost, or well before it could have lapsed, so that two replicas don't send at once.
func (d *delivery) keepLease(ctx context.Context, renewed time.Time, lease, version int64) {
	for {
		select {
		case <-time.After(time.Until(renewed.Add(sinkLease / 5))):
		case <-ctx.Done():
			return
		}
		renewing, cancel := context.WithDeadline(context.WithoutCancel(ctx), renewed.Add(sinkLease*4/5))
		renewed = time.Now()
		kept, err := d.queries.RenewSinkLease(renewing, db.RenewSinkLeaseParams{OrgID: d.row.OrgID, ID: d.row.ID, Lease: lease, Version: version, Seconds: sinkLease.Seconds()})
		if cancel(); err != nil || kept == 0 {
			return
		}
	}
}

// query waits for one of the sinks' places at the database. Once begun, it is not cancelled, which would cost its connection.
func (d *delivery) query(ctx context.Context, statements func(context.Context) error) error {
	select {
	case d.queryPlaces <- struct{}{}:
		defer func() { <-d.queryPlaces }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storePatience)
	defer cancel()
	return statements(ctx)
}
