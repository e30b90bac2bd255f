package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/cmd/hutch/cli"
	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/internal/plan"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/tier"
	"hutch.dev/hutch/nodefleet/template"
	"hutch.dev/hutch/nodefleet/vmkernel"
)

func adminCommand() *cobra.Command {
	admin := cli.Group("admin", "Set an installation up, and operate it", addNodeCommand(),
		grantCommand(), ungrantCommand(), listGrantsCommand(), createWrapKeyCommand(), rewrapCommand(), collectCommand(), shredCommand(), adminPolicyCommand(),
		migrateCommand(), settingsPageCommand(),
		&cobra.Command{
			Use: "plans-file", Short: "Print the shipped plans and prices, to edit and give to --plans", Args: cobra.NoArgs,
			RunE: func(*cobra.Command, []string) error {
				_, err := os.Stdout.WriteString(plan.ShippedSource)
				return err
			},
		},
		&cobra.Command{
			Use: "create-keys FILE", Short: "Write the pepper and the certificate authority that all replicas share", Args: cobra.ExactArgs(1),
			RunE: func(_ *cobra.Command, args []string) error { return keyring.Create(args[0]) },
		},
		withOutbound(&cobra.Command{
			Use: "build-base [TEMPLATE]", Short: "Build the base template on this host, or python, docker or browser, unless it is current", Args: cobra.MaximumNArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error {
				return untilSignal(func(ctx context.Context) error {
					_, err := template.DefaultCache.Ensure(ctx, append(args, template.Base)[0], os.Stderr)
					return err
				})(cmd, args)
			},
		}),
		withOutbound(&cobra.Command{
			Use: "build-guest-kernel", Short: "Make Debian's newest kernel the one that Firecracker sandboxes boot, and print its digests", Args: cobra.NoArgs,
			RunE: untilSignal(func(ctx context.Context) error {
				built, err := vmkernel.Guest.Build(ctx, os.Stderr)
				if err == nil {
					fmt.Println(built)
				}
				return err
			}),
		}),
	)
	admin.AddCommand(keyCommands()...)
	admin.AddCommand(backupCommands()...)
	admin.AddCommand(peopleCommands()...)
	admin.AddCommand(operatorCommands()...)
	return admin
}

// planeCommand returns a command that works on the database directly.
func planeCommand(use, short string, run func(context.Context, *controlplane.Plane, []string) error) *cobra.Command {
	return configuredCommand(use, short, func(*controlplane.Config, string) error { return nil }, run)
}

// configuredCommand is planeCommand with more to configure, which may depend on the directory of a `hutch dev`.
func configuredCommand(use, short string, configure func(config *controlplane.Config, devDir string) error,
	run func(context.Context, *controlplane.Plane, []string) error,
) *cobra.Command {
	return installationCommand(use, short, func(ctx context.Context, in installation, args []string) error {
		if err := configure(&in.config, in.devDir); err != nil {
			return err
		}
		plane, err := openPlane(ctx, in.config, in.keys, in.wrap)
		if err != nil {
			return err
		}
		defer plane.Close()
		return run(ctx, plane, args)
	})
}

// installation is what a command has been pointed at, before anything is opened.
type installation struct {
	config       controlplane.Config
	keys, devDir string
	wrap         wrapFlag
}

func installationCommand(use, short string, run func(context.Context, installation, []string) error) *cobra.Command {
	var keys, devDir string
	var out outboundFlags
	var wrap wrapFlag
	var storage storeFlags
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(strings.Count(use, " ")),
		RunE: func(cmd *cobra.Command, args []string) error {
			database, storeDir := secretOf(databaseVariable), defaultStore
			if devDir != "" {
				dir, _ := filepath.Abs(devDir)
				database, keys, storeDir = postgres.AppURL(filepath.Join(dir, "postgres")), filepath.Join(dir, "keys.json"), filepath.Join(dir, devStore)
			} else if keys == "" {
				return errors.New("there is no " + defaultConfig + ": name the configuration with --config, the keys with --keys, or a running `hutch dev` with --data-dir")
			} else if database == "" {
				return errors.New("set " + databaseVariable + " to a PostgreSQL URL, or name a running `hutch dev` with --data-dir instead of --keys")
			}
			if err := out.connect(); err != nil {
				return err
			}
			config := controlplane.Config{DatabaseURL: database, MinTier: tier.HardwareKVM, Outbound: out.network, Billing: new(billingFlags).service}
			if err := storage.apply(cmd.Context(), &config, storeDir); err != nil {
				return err
			}
			return run(cmd.Context(), installation{config, keys, devDir, wrap}, args)
		},
	}
	cmd.Flags().StringVar(&keys, "keys", "", keysHelp)
	cmd.Flags().StringVar(&devDir, "data-dir", "", "work on the running 'hutch dev' that has this directory instead")
	out.addTo(cmd)
	wrap.addTo(cmd)
	storage.addTo(cmd, "as for hutch serve, or hutch dev")
	cmd.MarkFlagsMutuallyExclusive("keys", "data-dir")
	return cmd
}
