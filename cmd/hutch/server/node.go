package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/internal/httpserve"
	"hutch.dev/hutch/internal/pki"
	"hutch.dev/hutch/nodefleet/kernel"
	"hutch.dev/hutch/nodefleet/node"
	"hutch.dev/hutch/nodefleet/template"
)

// nodeFlags are shared by `hutch node` and `hutch dev`.
type nodeFlags struct {
	runtime                string
	poolSize, maxSandboxes int
}

func (f *nodeFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.runtime, "runtime", "kernel", "what isolates sandboxes")
	cmd.Flags().IntVar(&f.poolSize, "pool-size", 4, "how many started sandboxes to keep ready")
	cmd.Flags().IntVar(&f.maxSandboxes, "max-sandboxes", 1000, "how many sandboxes to run at most")
}

// prepare checks the flags and the host, and builds the base template if it is missing.
func (f *nodeFlags) prepare(ctx context.Context, dir string) (node.Config, error) {
	config := node.Config{Templates: template.DefaultCache, PoolSize: f.poolSize, MaxSandboxes: f.maxSandboxes, Log: log}
	if f.runtime != "kernel" {
		return config, fmt.Errorf("this Hutch has no runtime %q: it has \"kernel\"", f.runtime)
	}
	if f.poolSize < 0 || f.poolSize > 1000 || f.maxSandboxes < 1 || f.maxSandboxes > 5000 {
		return config, errors.New("--pool-size is from 0 to 1000, and --max-sandboxes from 1 to 5000")
	}
	self, err := os.Executable()
	if err != nil {
		return config, err
	}
	if config.Runtime, err = kernel.New(filepath.Join(filepath.Dir(self), "hutch-guest")); err != nil {
		return config, err
	}
	if config.Dir, err = filepath.Abs(dir); err != nil {
		return config, err
	}
	_, err = config.Templates.EnsureBase(ctx, os.Stderr)
	return config, err
}

func serveNode(ctx context.Context, n *node.Node, listener net.Listener, identity pki.Identity) error {
	return httpserve.Serve(ctx, tls.NewListener(listener, identity.ServerConfig()), n.Handler(), log)
}

func nodeCommand() *cobra.Command {
	var flags nodeFlags
	var dir, address, identityPath string
	var halt bool
	cmd := &cobra.Command{
		Use: "node", Short: "Run sandboxes on this host for a control plane", Args: cobra.NoArgs,
		RunE: untilSignal(func(ctx context.Context) error {
			pem, err := os.ReadFile(identityPath)
			if err != nil {
				return err
			}
			identity, err := pki.Parse(pem)
			if err != nil {
				return fmt.Errorf("%s: %w", identityPath, err)
			}
			config, err := flags.prepare(ctx, dir)
			if err != nil {
				return err
			}
			n, err := node.Open(ctx, config)
			if err != nil {
				return err
			}
			listener, err := listen(ctx, address)
			if err == nil {
				fmt.Println("The node is listening on", listener.Addr())
				err = serveNode(ctx, n, listener, identity)
			}
			if halt {
				err = errors.Join(err, n.Halt())
			}
			return errors.Join(err, n.Close())
		}),
	}
	flags.addTo(cmd)
	cmd.Flags().StringVar(&dir, "data-dir", "/var/lib/hutch/node", "where sandboxes' files are kept")
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:8443", "the address that replicas reach this node on")
	cmd.Flags().StringVar(&identityPath, "identity", "", "the file that 'hutch admin add-node' wrote")
	cmd.Flags().BoolVar(&halt, "halt-on-exit", false, "on exit, stop sandboxes and keep their files, instead of leaving them running")
	_ = cmd.MarkFlagRequired("identity")
	return cmd
}
