package server

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/cmd/hutch/cli"
	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/gateway"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/tier"
)

func operatorCommands() []*cobra.Command {
	commands := cli.OperatorCommands()
	for _, cmd := range commands {
		alsoDirect(cmd)
		if cmd.Name() == "ls-nodes" || cmd.Name() == "set-node" { // Scripts give them the flags of add-node, of which they need no others.
			new(outboundFlags).addTo(cmd)
			new(storeFlags).addTo(cmd, "unused")
		}
	}
	return commands
}

// alsoDirect lets a client's command work on the database, for when no replica answers or the operator has no token.
func alsoDirect(cmd *cobra.Command) {
	if cmd.HasSubCommands() {
		for _, sub := range cmd.Commands() {
			alsoDirect(sub)
		}
		return
	}
	var keys, devDir, publicURL string
	var wrap wrapFlag
	cmd.Flags().StringVar(&keys, "keys", "", "work on "+databaseVariable+" rather than HUTCH_URL, with "+keysHelp)
	cmd.Flags().StringVar(&devDir, "data-dir", "", "work on the running 'hutch dev' that has this directory, rather than HUTCH_URL")
	cmd.MarkFlagsMutuallyExclusive("keys", "data-dir")
	cmd.Flags().StringVar(&publicURL, "public-url", "", "with --keys, where people reach Hutch (default: HUTCH_URL)")
	wrap.addTo(cmd)
	cmd.Annotations = map[string]string{orClient: "yes"}
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config := controlplane.Config{DatabaseURL: secretOf(databaseVariable), MinTier: tier.HardwareKVM, Billing: new(billingFlags).service}
		config.PublicURL = strings.TrimRight(strings.TrimSpace(cmp.Or(publicURL, os.Getenv("HUTCH_URL"))), "/")
		switch flags := cmd.Flags(); {
		case !flags.Changed("keys") && !flags.Changed("data-dir"):
			return run(cmd, args)
		case keys == "" && devDir == "": // As from an unset variable. HUTCH_URL may be another installation.
			return errors.New("--keys or --data-dir is empty: name a path, or leave the flag out")
		case devDir != "":
			dir, _ := filepath.Abs(devDir)
			config.DatabaseURL, keys = postgres.AppURL(filepath.Join(dir, "postgres")), filepath.Join(dir, "keys.json")
			config.PublicURL = devURL(dir)
		}
		plane, err := openPlane(cmd.Context(), config, keys, wrap)
		if err != nil {
			return err
		}
		defer plane.Close()
		operator, _, err := plane.Operator(cmd.Context())
		if err != nil {
			return err
		}
		cmd.SetContext(cli.Through(cmd.Context(), gateway.Direct(plane, operator, log)))
		return run(cmd, args)
	}
}
