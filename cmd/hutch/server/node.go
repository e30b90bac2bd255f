package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/internal/httpserve"
	"hutch.dev/hutch/internal/observe"
	"hutch.dev/hutch/internal/pki"
	"hutch.dev/hutch/internal/sdnotify"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/egress"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
	"hutch.dev/hutch/nodefleet/node"
)

func serveNode(ctx context.Context, n *node.Node, listener net.Listener, identity nodeIdentity, requests observe.Requests) error {
	defer context.AfterFunc(ctx, n.Leave)()
	return httpserve.Serve(ctx, tls.NewListener(listener, identity.ServerConfig()), renewing(identity, n.Observed(requests.AtNode)), log)
}

func readIdentity(path string) (identity pki.Identity, _ error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return identity, err
	} else if identity, err = pki.Parse(pem); err != nil {
		return identity, fmt.Errorf("%s: %w", path, err)
	}
	return identity, nil
}

func nodeCommand() service {
	var flags nodeFlags
	var shown observeFlags
	var dir, address, identityPath string
	var halt bool
	var identity pki.Identity
	var join joinFlags
	// check opens no listener, and changes nothing on the host.
	check := func(context.Context) error {
		var err error
		if identityPath != "" {
			identity, err = readIdentity(identityPath)
		}
		return errors.Join(
			of("identity", err), join.check(dir, identityPath != ""), flags.check(), shown.check(), checkAddress("listen", address), unless(dir != "", "--data-dir is empty"),
			unless(flags.runtime != "", "--runtime is empty: name one of %s", strings.Join(box.Runtimes, ", ")),
			checkLease("--lease", flags.lease),
		)
	}
	cmd := &cobra.Command{
		Use: "node", Short: "Run sandboxes on this host for a control plane", Args: cobra.NoArgs,
		RunE: untilSignal(func(ctx context.Context) error {
			stop, err := shown.start(ctx, flags.network)
			if err != nil {
				return err
			}
			defer stop()
			n, err := flags.open(ctx, dir, flags.runtime)
			if err != nil {
				return err
			}
			listener, err := listen(ctx, address)
			if err == nil {
				err = join.serve(ctx, n, listener, identity, flags.network, func(identity nodeIdentity) error {
					serving, release := shown.serving(ctx)
					defer release()
					shown.health.Add(n)
					shown.health.Started()
					fmt.Println(describe(n.Info()))
					fmt.Println("The node is listening on", listener.Addr())
					tell(sdnotify.Ready)
					return serveNode(serving, n, listener, identity, shown.Requests)
				})
			}
			if halt {
				err = errors.Join(err, n.Halt())
			}
			return errors.Join(err, n.Close())
		}),
	}
	flags.addTo(cmd, box.Kernel, "")
	shown.addTo(cmd, nodePatience)
	join.addTo(cmd)
	cmd.Flags().StringVar(&dir, "data-dir", "/var/lib/hutch/node", "where sandboxes' files are kept")
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:8443", "the address that replicas reach this node on")
	cmd.Flags().StringVar(&identityPath, "identity", "", "instead of joining: the file that 'hutch admin add-node' wrote")
	cmd.Flags().BoolVar(&halt, "halt-on-exit", false, "on exit, stop sandboxes and keep their files, instead of leaving them running")
	cmd.Flags().BoolVar(&cgroup.AtTop, "top-cgroups", false, "on cgroup v1, make sandboxes' cgroups at the top as on v2, so that they outlive this node's container")
	cmd.Flags().DurationVar(&flags.lease, "lease", egress.DefaultLease, "how long sandboxes keep their network while no replica is heard from")
	return asService(cmd, check, "identity", "join", "data-dir")
}
