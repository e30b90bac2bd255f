package server

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/controlplane"
)

func migrateCommand() *cobra.Command {
	var ifOwner bool
	cmd := &cobra.Command{
		Use: "migrate", Short: "Migrate the database as its owner, and grant the replicas' role what Hutch needs", Args: cobra.NoArgs,
		RunE: untilSignal(func(ctx context.Context) error {
			owner, app := secretOf(ownerVariable), secretOf(databaseVariable)
			if owner == "" && ifOwner {
				return nil
			} else if owner == "" || app == "" {
				return errors.New("set " + ownerVariable + " to the URL of the database's owner, and " + databaseVariable + " to the one that replicas use; " +
					"or name their files with --database-owner-url-file and --database-url-file")
			}
			return controlplane.MigrateOver(ctx, owner, app, minTLS())
		}),
	}
	cmd.Flags().BoolVar(&ifOwner, "if-owner", false, "do nothing on a host that has not been given the owner's URL")
	return cmd
}
