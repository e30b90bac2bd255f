// Package controlplane makes every decision and keeps all durable state.
//
// Its exported methods are the actions. Each takes the Actor that Authenticate returned and goes through perform,
// whichever protocol or page it came from. A replica holds no state of its own but short-lived caches.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/controlplane/rates"
	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/controlplane/trail"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/internal/keyed"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/plan"
	"hutch.dev/hutch/internal/tier"
)

// DefaultProject is the project that every org starts with.
const DefaultProject = "default"

// Config configures a replica.
type Config struct {
	DatabaseURL string
	// OwnerURL, if set, is used only at the start: to migrate, and to grant DatabaseURL's role what it needs.
	OwnerURL string
	// MinTLS is the oldest version that the database may speak, where a URL asks for TLS.
	MinTLS uint16
	Keys   *keyring.Keyring
	// MinTier is the weakest isolation that a sandbox may have.
	MinTier string
	Log     *slog.Logger
	// CertificateLifetime is that of its own, and of those that it gives nodes. The default is a day.
	CertificateLifetime time.Duration
	// Wrappers wrap the orgs' keys. The first wraps new ones, and any unwraps. The last resort is one derived from Keys.
	Wrappers []vault.Wrapper
	// Outbound reaches OAuth providers and registries. The default is the host's own settings.
	Outbound *outbound.Network
	// PublicURL is where people reach the console.
	PublicURL string
	// PreviewURL has the domain under which previews are served, if they are.
	PreviewURL string
	// StarterGrants are private ranges that are open to the starter org, besides any that are stored.
	StarterGrants []netip.Prefix
	// Store is where templates are kept. Without one, only those that are built in work.
	Store store.Backend
	// BuildBuiltin, if the replica is on its one node's host, builds a built-in template there.
	BuildBuiltin func(ctx context.Context, name string) error
	// Mirrors are asked before the registries that they stand for.
	Mirrors []image.Mirror
	Mail    MailConfig
	Entry   EntryConfig
	Leases  LeaseConfig
	// OrgConnections is how many of the database's connections one org's agents can hold. The default is half.
	OrgConnections int
	// Plans are by default those of the replica that started last.
	Plans *plan.Config
	// EndPayments lets Plans be without payments although the installation has had them. By mistake, that would give usage away.
	EndPayments bool
	// Billing makes the replica's. Without it, usage waits on the nodes for a replica that has one.
	Billing func(Config, *pgxpool.Pool, Office) Billing

	// restoring opens a database whose restore is not finished.
	restoring bool
}

// Plane is one replica of the control plane.
type Plane struct {
	config      Config
	pool        *pgxpool.Pool
	queries     *db.Queries
	fleet       *fleet.Fleet
	listing     sync.Mutex
	actors      actorCache
	outcomes    *outcomeWriter
	trail       *trail.Trail
	vault       *vault.Vault
	policies    policyCache
	governance  governance
	previews    previewState
	billing     Billing
	line        line
	earlyClaims earlyClaims
	letters     chan letter
	starterOrg  string
	keyHolder   keyHolder

	rates    *rates.Limiter
	refusals refusalCounts

	store  *store.Store
	puller *image.Puller
	images imageCache
	// loads are layers and snapshots on their way to nodes. builds and uploads are by org.
	loads           keyed.Flights[string, struct{}]
	builds, uploads keyed.Turns[string]
	detachedBuilds  sync.WaitGroup
	// usageReports and usageExports are by org.
	usageReports, usageExports keyed.Turns[string]
	// reserving has the creates of orgs that have totals, by org.
	reserving keyed.Turns[string]
	// enteringVolume has, by volume, the calls that look for a sandbox to go through.
	enteringVolume keyed.Turns[string]
	// steps are pauses and resumes under way.
	steps keyed.Flights[string, db.Sandbox]
	// forwards and sshConnections are by sandbox.
	forwards, sshConnections keyed.Counts[string]
	// signerSearch finds the sandbox of a signed URL.
	signerSearch signerSearch
	// spreadVersion is the last of the suspensions that this replica has passed on at once.
	spreadVersion atomic.Int64
	monitor       monitor
	// working ends when Run does. running, which is for what only waits, may end earlier: see WindDown.
	working, running  context.Context
	stop, stopWaiting context.CancelFunc
}

// Open connects to the database, migrates it and, the first time, makes the starter org.
func Open(ctx context.Context, config Config) (*Plane, error) {
	if err := tier.Check(config.MinTier); err != nil {
		return nil, err
	}
	domain, err := ParsePreviewDomain(config.PreviewURL, config.PublicURL)
	if err != nil {
		return nil, fmt.Errorf("the preview URL: %w", err)
	}
	identity := config.Keys.Authority.Replica(config.certificateLifetime())
	if config.Outbound == nil {
		if config.Outbound, err = outbound.New(outbound.Config{}); err != nil {
			return nil, err
		}
	}
	poolConfig, err := pgxpool.ParseConfig(config.DatabaseURL)
	if err != nil {
		return nil, errors.New("the database URL is not a PostgreSQL connection string") // err may quote its password.
	}
	if !strings.Contains(config.DatabaseURL, "pool_max_conns") {
		poolConfig.MaxConns = max(poolConfig.MaxConns, 16)
	}
	// By this, a rotation of the keys tells this release's connections from an older one's.
	if params := poolConfig.ConnConfig.RuntimeParams; params["application_name"] == "" {
		params["application_name"] = "hutch"
	}
	holdToTLS(poolConfig, config.MinTLS)
	dividePool(poolConfig, config.OrgConnections)
	traceStatements(poolConfig)
	poolConfig.AfterConnect = boundSilence
	pool, err := pgxpool.NewWithConfig(ctx, poolConfig)
	if err != nil {
		return nil, err
	}
	p := &Plane{config: config, pool: pool, queries: db.New(pool), fleet: fleet.New(identity), trail: trail.New(pool, config.Keys)}
	if err = p.migrate(ctx); err == nil {
		err = p.install(ctx)
	}
	if err == nil {
		err = p.sharePlans(ctx)
	}
	if err == nil {
		p.monitor.pool, err = newMonitorPool(ctx, poolConfig)
	}
	if err != nil {
		pool.Close()
		return nil, err
	}
	if config.Billing != nil {
		p.billing = config.Billing(p.config, pool, Office{p})
	}
	p.previews.domain = domain
	p.line.changed, p.line.own = make(chan struct{}, 1), map[string]map[string]chan string{}
	p.rates = rates.New(p.leaseTokens)
	p.vault = vault.New(p.queries, append(slices.Clone(config.Wrappers), vault.FromKeyring(config.Keys)))
	p.store, p.puller = store.New(store.Metered(config.Store), pool, p.vault), image.NewPuller(config.Outbound, config.Mirrors)
	p.builds.Width, p.uploads.Width, p.governance.reading.Width, p.governance.admitting.Width = limits.Builds, limits.Uploads, limits.Uploads, 2
	p.signerSearch.turns.Width = searchesAtOnce
	p.working, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	p.running, p.stopWaiting = context.WithCancel(p.working)
	p.outcomes, p.letters = newOutcomeWriter(pool, config.Log), make(chan letter, limits.PendingMail)
	return p, nil
}

// Ping reports whether the database answers.
func (p *Plane) Ping(ctx context.Context) error { return p.pool.Ping(ctx) }

// Close writes the last records and disconnects. No action may be under way.
func (p *Plane) Close() {
	p.stop()
	p.detachedBuilds.Wait()
	p.rates.Close()
	p.recordRefusals()
	p.outcomes.close()
	p.fleet.Close()
	p.monitor.pool.Close()
	p.pool.Close()
}
