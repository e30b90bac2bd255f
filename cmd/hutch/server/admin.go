package server

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/cmd/hutch/cli"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/nodefleet/template"
	"hutch.dev/hutch/nodefleet/vmkernel"
)

func adminCommand() *cobra.Command {
	return cli.Group("admin", "Set an installation up", addNodeCommand(), setNodeCommand(), listNodesCommand(),
		&cobra.Command{
			Use: "create-keys FILE", Short: "Write the pepper and the certificate authority that all replicas share", Args: cobra.ExactArgs(1),
			RunE: func(_ *cobra.Command, args []string) error { return keyring.Create(args[0]) },
		},
		&cobra.Command{
			Use: "build-base", Short: "Build the base template on this host, unless it is current", Args: cobra.NoArgs,
			RunE: untilSignal(func(ctx context.Context) error {
				_, err := template.DefaultCache.EnsureBase(ctx, os.Stderr)
				return err
			}),
		},
		&cobra.Command{
			Use: "build-guest-kernel", Short: "Make Debian's newest kernel the one that Firecracker sandboxes boot, and print its digests", Args: cobra.NoArgs,
			RunE: untilSignal(func(ctx context.Context) error {
				built, err := vmkernel.Guest.Build(ctx, os.Stderr)
				if err == nil {
					fmt.Println(built)
				}
				return err
			}),
		},
	)
}
