package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/console"
	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/gateway"
	"hutch.dev/hutch/gateway/e2b"
	"hutch.dev/hutch/internal/httpserve"
	"hutch.dev/hutch/internal/observe"
	"hutch.dev/hutch/internal/sdnotify"
	"hutch.dev/hutch/internal/tier"
)

const (
	databaseVariable = "HUTCH_DATABASE_URL"
	ownerVariable    = "HUTCH_DATABASE_OWNER_URL"
	keysHelp         = "the file that 'hutch init' or 'hutch admin create-keys' wrote"
	publicURLHelp    = "where people reach Hutch, if that is by a name or through a proxy"
)

var allParts = []string{"gateway", "console", "controlplane"}

// replica is what one process serves of an installation.
type replica struct {
	plane     *controlplane.Plane
	parts     []string
	publicURL string
	previews  previewFlags
	tls       tlsFlags
	observe   observeFlags
	security  securityFlag
}

func serveCommand() service {
	var r replica
	var keys, address, minTier string
	var orgConnections uint16
	var out outboundFlags
	var wrap wrapFlag
	var storage storeFlags
	var mail mailFlags
	var entry entryFlags
	var bills billingFlags
	var leases leaseFlags
	var hops hopFlags
	var config controlplane.Config
	// check makes config. It opens no listener and no connection.
	check := func(ctx context.Context) error {
		network := out.connect()
		config = controlplane.Config{
			DatabaseURL: secretOf(databaseVariable), OwnerURL: secretOf(ownerVariable), MinTier: minTier, Outbound: out.network,
			PublicURL: r.tls.publicURL(r.publicURL, listenerAt(address)), OrgConnections: int(orgConnections),
		}
		return errors.Join(
			network, r.check(), checkAddress("listen", address), of("min-tier", tier.Check(minTier)), checkDatabaseURLs(config), checkKeys(ctx, config, keys, wrap),
			mail.apply(&config, false), entry.apply(&config, false), bills.apply(&config), r.previews.apply(&config, false),
			storage.apply(ctx, &config, defaultStore), r.tls.prepare(config), leases.apply(&config),
			hops.apply(&config, address, r.tls.on(), storage.store), r.security.check(),
			unless(len(r.parts) > 0, "--only is empty, and takes %s", strings.Join(allParts, ", ")),
		)
	}
	cmd := &cobra.Command{
		Use: "serve", Args: cobra.NoArgs,
		Short: "Run a replica of the gateway, the console and the control plane",
		RunE: untilSignal(func(ctx context.Context) error {
			stop, err := r.observe.start(ctx, out.network)
			if err != nil {
				return err
			}
			defer stop()
			listener, err := listen(ctx, address)
			if err != nil {
				return err
			}
			defer listener.Close()
			// Only now is the port known, if any would do.
			if r.publicURL = r.tls.publicURL(r.publicURL, listener.Addr()); r.publicURL != config.PublicURL {
				config.PublicURL = r.publicURL
				if err := r.tls.prepare(config); err != nil {
					return err
				}
			}
			if r.plane, err = openPlane(ctx, config, keys, wrap); err != nil {
				return err
			}
			defer r.plane.Close()
			return r.run(ctx, listener, func() error { return r.announce(ctx) })
		}),
	}
	out.addTo(cmd)
	wrap.addTo(cmd)
	mail.addTo(cmd)
	entry.addTo(cmd)
	bills.addTo(cmd)
	leases.addTo(cmd)
	r.previews.addTo(cmd, false)
	r.tls.addTo(cmd)
	r.observe.addTo(cmd, replicaPatience)
	hops.addTo(cmd)
	r.security.addTo(cmd)
	storage.addTo(cmd, defaultStore)
	storage.addMirrors(cmd)
	flags := cmd.Flags()
	flags.StringVar(&keys, "keys", "", keysHelp)
	flags.StringVar(&address, "listen", "127.0.0.1:8080", "the address to serve HTTP on, or HTTPS")
	flags.StringVar(&r.publicURL, "public-url", "", publicURLHelp)
	flags.StringVar(&minTier, "min-tier", tier.HardwareKVM, "the weakest isolation allowed: "+strings.Join(tier.All, ", "))
	flags.Uint16Var(&orgConnections, "org-connections", 0, "how many of the replica's database connections one org's agents can hold (default: half)")
	flags.StringSliceVar(&r.parts, "only", allParts, "the parts to run; controlplane enforces timeouts and repairs")
	return asService(cmd, check, "keys")
}

func (r *replica) check() (err error) {
	for _, part := range r.parts {
		err = errors.Join(err, unless(slices.Contains(allParts, part), "there is no part %q: --only takes %s", part, strings.Join(allParts, ", ")))
	}
	if u, bad := url.Parse(r.publicURL); r.publicURL != "" && (bad != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		err = errors.Join(err, fmt.Errorf("--public-url is %q, which is not of the form https://HOST", r.publicURL))
	}
	return errors.Join(err, r.observe.check())
}

// openPlane completes config with the keys.
func openPlane(ctx context.Context, config controlplane.Config, keysPath string, wrap wrapFlag) (_ *controlplane.Plane, err error) {
	if config.DatabaseURL == "" {
		return nil, errors.New("set " + databaseVariable + " to a PostgreSQL URL, or run `hutch dev`, which brings its own")
	}
	if config.Keys, err = keyring.Load(keysPath); err != nil {
		return nil, err
	}
	if config.Wrappers, err = wrap.parse(ctx, config); err != nil {
		return nil, err
	}
	config.Log, config.MinTLS = log, minTLS()
	return controlplane.Open(ctx, config)
}

// run serves until ctx ends, and then for as long as the shutdown takes. It calls ready once sandboxes can be placed.
func (r *replica) run(ctx context.Context, listener net.Listener, ready func() error) error {
	router := chi.NewRouter()
	router.Use(observe.Routes(""))
	router.Get("/healthz", gateway.Health(r.plane, log))
	router.Get("/readyz", r.observe.health.Ready)
	r.security.mount(router)
	if slices.Contains(r.parts, "gateway") {
		gateway.Mount(router, r.plane, log)
		e2b.Mount(router, r.plane, log)
	}
	if slices.Contains(r.parts, "console") {
		warnOfMissingLibraries()
		console.Mount(router, console.Config{Plane: r.plane, PublicURL: r.publicURL, Log: log})
	}
	restricted, err := r.plane.RoleIsRestricted(ctx)
	if err := errors.Join(err, r.plane.CheckVault(ctx), r.plane.Survey(ctx)); err != nil {
		return err
	} else if err := r.plane.HoldKeys(ctx); err != nil {
		return err
	}
	if !restricted {
		log.Warn("the database role could change audit records, which only triggers guard: give " + databaseVariable +
			" a role that owns nothing, and the owner's URL to " + ownerVariable + " or `hutch admin migrate`")
	}
	serving, release := r.observe.serving(ctx)
	defer release()
	group, serving := errgroup.WithContext(serving)
	// The calls that finish after that still need the replica's view of the nodes.
	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	served := make(chan struct{})
	r.observe.TrustedProxies = r.previews.TrustedProxies
	r.observe.health.Add(r.plane)
	r.observe.health.Started()
	group.Go(func() error {
		defer close(served)
		return r.tls.serve(serving, r.plane, &r.observe.health, listener, r.observe.AtReplica(r.withPreviews(serving, router)))
	})
	group.Go(func() error {
		r.plane.Run(working, slices.Contains(r.parts, "controlplane"))
		return nil
	})
	group.Go(func() error {
		defer stopWorking()
		<-serving.Done()
		patience, cancel := httpserve.Patience(serving)
		defer cancel()
		r.plane.WindDown(patience, served)
		return nil
	})
	group.Go(func() error { return r.plane.FollowKeys(working) })
	group.Go(func() error {
		if err := ready(); ctx.Err() == nil { // Else the signal has cut it short, which must not end the delay.
			return err
		}
		return nil
	})
	return group.Wait()
}

// announce prints where to go: to sign up as the operator, while there is none.
func (r *replica) announce(ctx context.Context) error {
	defer tell(sdnotify.Ready)
	fmt.Println("Hutch is running at", r.publicURL)
	if !slices.Contains(r.parts, "console") {
		return nil
	}
	token, err := r.plane.SetupToken(ctx)
	if token.Reveal() != "" {
		fmt.Printf("\nSign up as its operator with this link, which works once:\n\n  %s/signup?token=%s\n\n", r.publicURL, token.Reveal())
	}
	return err
}
