package controlplane

import (
	"context"
	"sync"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/metrics"
)

const (
	// figuresTrust is how long those from the database stand, however often they are scraped.
	figuresTrust = 10 * time.Second
	// With a probe's, figuresPatience is within the 10 s that Prometheus waits by default.
	figuresPatience = 5 * time.Second
	// mostCountedRecords keeps a backlog from making its own measure slow.
	mostCountedRecords = 100_000
)

// figures are the whole installation's.
type figures struct {
	sandboxes []db.CountLiveSandboxesRow
	nodes     []db.ListNodeConditionsRow
	line      []db.MeasureLineRow
	sinks     []db.MeasureSinksRow
	backlogs  db.MeasureBacklogsRow
}

type figureCache struct {
	mu   sync.Mutex
	at   time.Time
	last *figures
}

func readFigures(ctx context.Context, q *db.Queries) (_ *figures, err error) {
	var f figures
	if f.sandboxes, err = q.CountLiveSandboxes(ctx); err != nil {
		return nil, err
	} else if f.nodes, err = q.ListNodeConditions(ctx); err != nil {
		return nil, err
	} else if f.line, err = q.MeasureLine(ctx); err != nil {
		return nil, err
	} else if f.sinks, err = q.MeasureSinks(ctx); err != nil {
		return nil, err
	} else if f.backlogs, err = q.MeasureBacklogs(ctx, mostCountedRecords); err != nil {
		return nil, err
	}
	return &f, nil
}

// figures returns nil if they can't be read: old ones would pass for the present.
func (p *Plane) figures(ctx context.Context) *figures {
	c := &p.monitor.figures
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.at) > figuresTrust {
		ctx, cancel := context.WithTimeout(ctx, figuresPatience)
		defer cancel()
		fresh, err := readFigures(ctx, db.New(p.monitor.pool))
		if metrics.Task("read the figures for metrics", err); err != nil && (c.last != nil || c.at.IsZero()) {
			p.config.Log.Warn("can't read the figures for metrics", "error", err)
		}
		c.at, c.last = time.Now(), fresh
	}
	return c.last
}

// Measure adds the replica's figures to a scrape, and the installation's while the database answers.
func (p *Plane) Measure(s metrics.Sheet) {
	ctx, pool := context.Background(), p.pool.Stat()
	const connections = "The replica's connections to the database."
	s.Gauge("database_connections", connections, float64(pool.AcquiredConns()), "state", "busy")
	s.Gauge("database_connections", connections, float64(pool.IdleConns()), "state", "idle")
	s.Gauge("database_connections_max", "How many it may have.", float64(pool.MaxConns()))
	s.Counter("database_wait_seconds_total", "Time spent waiting for one.", pool.EmptyAcquireWaitTime().Seconds())
	s.Gauge("audit_queued_outcomes", "Outcomes that the replica has yet to store.", float64(len(p.outcomes.queue)))
	expiry, lifetime := p.config.Keys.Authority.Validity()
	s.Certificate("authority", expiry, lifetime)

	up := p.monitor.databaseAnswers(ctx)
	if s.Flag("database_up", "Whether the database answers the replica.", up); !up {
		return
	} else if f := p.figures(ctx); f != nil {
		f.measureSandboxes(s)
		f.measureBacklogs(s)
		p.measureNodes(s, f.nodes)
	}
}

func (f *figures) measureSandboxes(s metrics.Sheet) {
	counts, vcpu, memoryMiB := map[string]int64{}, int64(0), int64(0)
	for _, row := range f.sandboxes {
		if counts[row.State] = row.Sandboxes; row.State != statePaused && row.State != "lost" {
			vcpu, memoryMiB = vcpu+row.Vcpu, memoryMiB+row.MemoryMib
		}
	}
	for _, state := range []string{stateStarting, stateRunning, statePausing, statePaused, stateResuming, stateTerminating, "lost"} {
		s.Gauge("sandboxes", "Sandboxes that have not ended.", float64(counts[state]), "state", state)
	}
	s.Gauge("sandbox_vcpus", "The vCPUs of those that are neither paused nor lost.", float64(vcpu))
	s.Gauge("sandbox_memory_bytes", "The memory that those may use.", float64(memoryMiB*limits.MiB))

	line := map[bool]db.MeasureLineRow{}
	for _, row := range f.line {
		line[row.Granted] = row
	}
	for awaits, row := range map[string]db.MeasureLineRow{"quota": line[false], "node": line[true]} {
		s.Gauge("line_creates", "Creates, resumes and builds that wait for room in their org's quota, or on a node.", float64(row.Creates), "awaits", awaits)
		s.Gauge("line_wait_seconds", "How long the first of them has.", row.Seconds, "awaits", awaits)
	}
}

func (f *figures) measureBacklogs(s metrics.Sheet) {
	b := f.backlogs
	s.Gauge("drain_stuck_sandboxes", "Sandboxes that a drain has tried to move, and could not.", float64(b.StuckMoves))
	s.Gauge("builds_open", "Builds under way.", float64(b.Builds))
	s.Gauge("audit_unsealed_records", "Records that are not in their chains yet, up to 100,000.", float64(b.Records))
	s.Gauge("audit_seal_lag_seconds", "The age of the oldest of those.", max(0, b.RecordSeconds))
	s.Gauge("billing_unsettled_orgs", "Orgs whose newest usage has not been held against their credit and caps.", float64(b.UnsettledOrgs))
	s.Gauge("billing_differences", "Differences between Hutch's books and Stripe's.", float64(b.Differences))
	s.Gauge("stripe_pending_events", "Meter events that Stripe has not taken.", float64(b.MeterEvents))
	s.Gauge("stripe_lag_seconds", "The age of the oldest of those.", max(0, b.MeterSeconds))
	s.Gauge("stripe_failing_orgs", "Orgs whose last exchange with Stripe failed.", float64(b.FailingOrgs))
	sinks := map[bool]db.MeasureSinksRow{}
	for _, row := range f.sinks {
		sinks[row.Failing] = row
	}
	for state, row := range map[string]db.MeasureSinksRow{"healthy": sinks[false], "failing": sinks[true]} {
		s.Gauge("sinks_behind", "Sinks with records to deliver.", float64(row.Sinks), "state", state)
		s.Gauge("sink_lag_seconds", "The age of the oldest record that one of them is to get next.", max(0, row.Seconds), "state", state)
	}
}

// measureNodes takes from the replica's own view which answer, and how full they are.
func (p *Plane) measureNodes(s metrics.Sheet, rows []db.ListNodeConditionsRow) {
	counts, capacities := map[string]int{}, p.fleet.Capacities()
	var places, free int64
	var firstExpiry *time.Time
	for _, row := range rows {
		condition := row.Condition
		if node, err := p.fleet.Node(row.Name); condition == "" && (err != nil || !node.Up()) {
			condition = "silent"
		} else if condition == "" {
			_, status := p.fleet.Describe(node)
			condition, places, free = "up", places+capacities[row.Name], free+max(0, capacities[row.Name]-int64(len(status.GetSandboxes())))
		}
		counts[condition]++
		if at := row.CertificateExpiresAt; at != nil && condition != "revoked" && (firstExpiry == nil || at.Before(*firstExpiry)) {
			firstExpiry = at
		}
	}
	for _, condition := range []string{"up", "silent", "cordoned", "lost", "revoked"} {
		s.Gauge("nodes", "Nodes, each under the last of up, silent, cordoned, lost and revoked that it is.", float64(counts[condition]), "condition", condition)
	}
	s.Gauge("places", "How many sandboxes the nodes that are up may have.", float64(places))
	s.Gauge("places_free", "How many more they would take.", float64(free))
	if firstExpiry != nil {
		s.Certificate("node", *firstExpiry, p.config.certificateLifetime())
	}
}
