package server

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/cmd/hutch/cli"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/nodefleet/template"
	"hutch.dev/hutch/nodefleet/vmkernel"
)

func adminCommand() *cobra.Command {
	return cli.Group("admin", "Set an installation up", addNodeCommand(),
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

func addNodeCommand() *cobra.Command {
	var keys string
	cmd := &cobra.Command{
		Use: "add-node NAME HOST:PORT FILE", Args: cobra.ExactArgs(3),
		Short: "Register a node, and write the identity that it needs to FILE (reads " + databaseVariable + ")",
		RunE: func(cmd *cobra.Command, args []string) error {
			plane, err := openPlane(cmd.Context(), os.Getenv(databaseVariable), keys, "hardware-kvm")
			if err != nil {
				return err
			}
			defer plane.Close()
			identity, err := plane.AddNode(cmd.Context(), args[0], args[1])
			if err != nil {
				return err
			}
			pem, err := identity.PEM()
			if err != nil {
				return err
			}
			return safefile.Write(args[2], pem)
		},
	}
	keysFlag(cmd, &keys)
	return cmd
}
