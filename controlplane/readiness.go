package controlplane

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// probeTrust is how long an answer stands, as strangers can ask.
	probeTrust    = time.Second / 2
	probePatience = 2 * time.Second
)

// monitor has connections of its own, made when they are first needed: a replica whose pool is busy is not unready for that,
// and it is then that an operator needs its figures.
type monitor struct {
	pool *pgxpool.Pool

	probing  sync.Mutex
	probed   time.Time
	answered bool

	figures figureCache
}

func newMonitorPool(ctx context.Context, main *pgxpool.Config) (*pgxpool.Pool, error) {
	config := main.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns, config.ConnConfig.Tracer = 2, 0, 0, nil
	config.ConnConfig.ConnectTimeout = probePatience
	return pgxpool.NewWithConfig(ctx, config)
}

func (m *monitor) databaseAnswers(ctx context.Context) bool {
	m.probing.Lock()
	defer m.probing.Unlock()
	if time.Since(m.probed) > probeTrust {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probePatience)
		defer cancel()
		m.answered, m.probed = m.pool.Ping(ctx) == nil, time.Now()
	}
	return m.answered
}

// Unready says why the replica should get no requests. Nodes don't count: without them, the operator still needs the console.
func (p *Plane) Unready(ctx context.Context) []string {
	if !p.monitor.databaseAnswers(ctx) {
		return []string{"database: it doesn't answer"}
	}
	return nil
}
