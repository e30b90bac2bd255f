package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/nodefleet/template"
)

// dev is a whole installation in one process.
type dev struct {
	nodeFlags
	dir, address string
	wrap         wrapFlag
	private      []string
	storage      storeFlags
	mail         mailFlags
	entry        entryFlags
	bills        billingFlags
	// front is its one replica.
	front replica
}

func devCommand() *cobra.Command {
	d := dev{front: replica{parts: allParts}}
	cmd := &cobra.Command{
		Use: "dev", Short: "Run everything on this machine, with a private PostgreSQL", Args: cobra.NoArgs,
		RunE: untilSignal(func(ctx context.Context) error { return d.run(ctx) }),
	}
	d.addTo(cmd, "", " (default: firecracker where it works, else kernel)")
	cmd.Flags().StringVar(&d.dir, "data-dir", "/var/lib/hutch/dev", "where the database, the keys and sandboxes' files are kept")
	cmd.Flags().StringVar(&d.address, "listen", "127.0.0.1:8080", "the address to serve the console and the API on")
	cmd.Flags().StringVar(&d.front.publicURL, "public-url", "", publicURLHelp)
	cmd.Flags().StringSliceVar(&d.private, "allow-private", nil, "a private range to open to the starter org, this machine's addresses in it too")
	d.wrap.addTo(cmd)
	d.mail.addTo(cmd)
	d.entry.addTo(cmd)
	d.bills.addTo(cmd)
	d.front.previews.addTo(cmd, true)
	d.front.tls.addTo(cmd)
	d.front.observe.addTo(cmd, devPatience)
	d.storage.addTo(cmd, "DATA-DIR/"+devStore)
	d.storage.addMirrors(cmd)
	return cmd
}

func (d *dev) path(name string) string { return filepath.Join(d.dir, name) }

func (d *dev) run(ctx context.Context) (err error) {
	if os.Geteuid() != 0 {
		return errors.New("sandboxes need root, to make cgroups, loop devices and mounts: run `sudo hutch dev`, or `./task dev` in a clone")
	}
	config := controlplane.Config{BuildBuiltin: func(ctx context.Context, name string) error {
		_, err := template.DefaultCache.Ensure(ctx, name, os.Stderr)
		return err
	}}
	for _, text := range d.private {
		grant, err := outbound.ParseGrant(text)
		if err != nil {
			return fmt.Errorf("--allow-private: %w", err)
		}
		config.StarterGrants = append(config.StarterGrants, grant)
	}
	d.outbound.GrantsCoverNodes = true
	if err := errors.Join(d.check(), d.front.check()); err != nil {
		return err
	}
	_, noAgent := findAgent()
	if err := errors.Join(noAgent, checkPackages(d.path("postgres"))); err != nil {
		return err
	}
	config.Outbound = d.network
	if err := errors.Join(d.mail.apply(&config, true), d.entry.apply(&config, true), d.bills.apply(&config), d.storage.apply(ctx, &config, d.path(devStore))); err != nil {
		return err
	}
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	lock, err := safefile.Lock(ctx, d.path("lock"), 2*time.Second)
	if errors.Is(err, safefile.ErrLocked) {
		return fmt.Errorf("another `hutch dev` is using %s: stop it, or choose another --data-dir", d.dir)
	} else if err != nil {
		return err
	}
	defer lock.Close()
	// Scripts take this file's presence to mean that Hutch is ready.
	if err := os.RemoveAll(d.path(devEnv)); err != nil {
		return err
	}
	stop, err := d.front.observe.start(ctx, d.network)
	if err != nil {
		return err
	}
	defer stop()
	listener, err := listen(ctx, d.address)
	if err != nil {
		return err
	}
	defer listener.Close()
	r := &d.front
	r.publicURL = r.tls.publicURL(r.publicURL, listener.Addr())
	config.PublicURL = r.publicURL
	if err := r.previews.apply(&config, true); err != nil {
		return err
	} else if err := r.tls.prepare(config); err != nil {
		return err
	}

	database, err := postgres.Start(ctx, d.path("postgres"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, database.Stop()) }()
	if err := keyring.Create(d.path("keys.json")); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	if err := preparePython(ctx, template.DefaultCache); err != nil {
		return err
	}
	n, why, err := d.openBest(ctx, d.path("node"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.Halt(), n.Close()) }()
	config.DatabaseURL, config.OwnerURL = database.AppURL, database.URL
	config.MinTier = n.Info().Tier
	if r.plane, err = openPlane(ctx, config, d.path("keys.json"), d.wrap); err != nil {
		return err
	}
	defer r.plane.Close()

	nodeListener, err := listen(ctx, "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer nodeListener.Close()
	identity, err := r.plane.AddNode(ctx, "dev", nodeListener.Addr().String())
	if err != nil {
		return err
	}

	// The node stops last, so that requests under way can finish.
	nodeCtx, stopNode := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	r.observe.health.Add(n)
	requests := r.observe.Requests
	group.Go(func() error { return serveNode(nodeCtx, n, nodeListener, identity, requests) })
	group.Go(func() error {
		defer stopNode()
		return r.run(ctx, listener, func() error { return d.ready(ctx, r, strings.TrimSpace(describe(n.Info())+"\n"+why)) })
	})
	group.Go(func() error {
		select {
		case <-database.Exited():
			return fmt.Errorf("PostgreSQL has stopped: see %s", d.path("postgres/log"))
		case <-ctx.Done():
			return nil
		}
	})
	return group.Wait()
}

func (d *dev) ready(ctx context.Context, r *replica, runtime string) error {
	if err := r.announce(ctx); err != nil {
		return err
	}
	fmt.Printf("%s\nScripts can use the key in %s. Ctrl-C stops Hutch, and keeps sandboxes' files.\n", runtime, d.path(devEnv))
	return d.writeEnvFiles(ctx, r)
}

// preparePython builds that template at a host's first start, which has a network, and when an upgrade has outdated it.
// Clients don't wait as long as a create would take that had to.
func preparePython(ctx context.Context, cache template.Cache) error {
	_, noBase := cache.Find(template.Base)
	if _, noPython := cache.Find(template.Python); noBase == nil && noPython != nil {
		return nil
	} else if noBase != nil {
		if _, err := cache.EnsureBase(ctx, os.Stderr); err != nil {
			return err
		}
	}
	if _, err := cache.Ensure(ctx, template.Python, os.Stderr); err != nil && ctx.Err() == nil {
		log.Warn("the python template is not up to date: run `sudo hutch admin build-base python`", "error", err)
	}
	return ctx.Err()
}
