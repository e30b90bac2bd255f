package server

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/cmd/hutch/cli"
	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/controlplane/backup"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/money"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/safefile"
)

const keysNotInBackup = "keys.json and the wrapping keys are not in it, and it can't be restored without them: keep them somewhere else."

func backupCommands() []*cobra.Command {
	return []*cobra.Command{backupCommand(), verifyBackupCommand(), restoreCommand()}
}

func backupCommand() *cobra.Command {
	var skipDamaged bool
	cmd := planeCommand("backup DIR", "Copy the database and the store of a running installation to a directory, or bring that copy up to date",
		func(ctx context.Context, plane *controlplane.Plane, args []string) error {
			taken, err := plane.Backup(ctx, args[0], skipDamaged)
			if err != nil {
				return err
			}
			result := summarize(taken.Manifest)
			result["copied"], result["copiedBytes"] = taken.Copied, taken.CopiedBytes
			return cli.PrintResult(result, fmt.Sprintf("Backed up to %s. New objects: %d, of %.1f MiB.\n%s",
				args[0], taken.Copied, float64(taken.CopiedBytes)/limits.MiB, describeBackup(taken.Manifest)))
		})
	cmd.Flags().BoolVar(&skipDamaged, "skip-damaged", false, "leave out the objects that the store has lost, rather than fail")
	return cmd
}

func verifyBackupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "verify-backup DIR", Short: "Check every part of a backup against its checksum. It needs no keys and no database", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			b, err := backup.Open(args[0])
			if err != nil {
				return err
			}
			defer b.Close()
			if err := b.Verify(cmd.Context()); err != nil {
				return err
			}
			return cli.PrintResult(summarize(b.Manifest), "The backup is intact.\n"+describeBackup(b.Manifest))
		},
	}
}

func summarize(m *backup.Manifest) map[string]any {
	return map[string]any{
		"id": m.ID, "takenAt": m.TakenAt, "schema": m.Schema, "objects": m.Objects, "objectBytes": m.ObjectBytes, "damaged": m.Damaged, "onNodes": m.OnNodes,
		"keyGenerations": generationsOf(m), "wrappers": m.Wrappers,
	}
}

func generationsOf(m *backup.Manifest) (needed []int) {
	for _, use := range m.Keys {
		if use.RetiredAt == nil {
			needed = append(needed, use.Number)
		}
	}
	return needed
}

func describeBackup(m *backup.Manifest) string {
	var t tally
	var rows int64
	for _, table := range m.Tables {
		rows += table.Rows
	}
	fmt.Fprintf(&t, "It is of %s, and has %d rows, and %d objects of %.1f MiB.\n%s It needs generation %s.",
		m.TakenAt.Format(time.RFC3339), rows, m.Objects, float64(m.ObjectBytes)/limits.MiB, keysNotInBackup, numbers(generationsOf(m)))
	if len(m.Damaged) > 0 {
		t.WriteString("\nIt is not whole:")
		t.list("Objects that the store had lost", m.Damaged)
	}
	return t.String() + describeOnNodes(m.OnNodes)
}

func describeOnNodes(n backup.OnNodes) string {
	var t tally
	t.add("Sandboxes that were running, or whose pauses were not stored yet", n.Sandboxes)
	t.add("Paused sandboxes whose memory was frozen there, and whose files it has", n.Memories)
	t.add("Snapshots that were not stored yet", n.Snapshots)
	t.list("Built-in templates that its snapshots need, which `hutch template export` saves", n.Builtins)
	if t.Len() == 0 {
		return "\nNothing existed only on nodes."
	}
	return "\nOnly on nodes, and so not in the backup:" + t.String()
}

func restoreCommand() *cobra.Command {
	var options controlplane.RestoreOptions
	cmd := installationCommand("restore DIR", "Fill an empty database and store from a backup. It can be repeated if it is cut short",
		func(ctx context.Context, in installation, args []string) (err error) {
			config := in.config
			if config.Keys, err = keyring.Load(in.keys); err != nil {
				return fmt.Errorf("%w\n  A backup has no keys: it needs the keys.json of the installation that it is of", err)
			} else if config.Wrappers, err = in.wrap.parse(ctx, config); err != nil {
				return err
			}
			config.Log, config.OwnerURL, config.MinTLS = log, secretOf(ownerVariable), minTLS()
			if in.devDir != "" {
				database, startErr := startDevDatabase(ctx, in.devDir)
				if startErr != nil {
					return startErr
				}
				defer func() { err = errors.Join(err, database.Stop()) }()
				config.OwnerURL = database.URL
			}
			done, err := controlplane.RestoreBackup(ctx, config, args[0], options)
			if err != nil {
				return err
			}
			return cli.PrintResult(done, describeRestore(done))
		})
	flags := cmd.Flags()
	flags.Lookup("data-dir").Usage = "restore for 'hutch dev' instead, into this new directory, which has keys.json"
	flags.BoolVar(&options.KeepNodes, "keep-nodes", false, "go on with the same nodes, and what runs there. Never while the installation that was backed up still runs")
	flags.BoolVar(&options.KeepSinks, "keep-sinks", false, "leave the orgs' sinks delivering, though their receivers have had other records of the same numbers")
	flags.BoolVar(&options.RevokeCredentials, "revoke-credentials", false, "revoke all keys and personal tokens, as some may have been since the backup")
	return cmd
}

func startDevDatabase(ctx context.Context, dir string) (*postgres.Server, error) {
	lock, err := safefile.TryLock(filepath.Join(dir, "postgres", "lock"))
	if errors.Is(err, safefile.ErrLocked) {
		return nil, fmt.Errorf("a `hutch dev` is running in %s, which is not empty: restore into a new directory", dir)
	} else if err == nil {
		lock.Close()
	}
	return postgres.Start(ctx, filepath.Join(dir, "postgres"))
}

func describeRestore(r *controlplane.Restored) string {
	var t tally
	fmt.Fprintf(&t, "Restored the installation as it was at %s. Replicas can be started.", r.TakenAt.Format(time.RFC3339))
	t.add("Nodes that were revoked, so add new ones", r.Nodes)
	t.add("Sinks that are paused until their orgs resume them", r.Sinks)
	if r.RevokeCredentials {
		t.add("Keys and tokens that were revoked", r.Credentials)
	} else {
		t.add("Keys and tokens that work, even if they were revoked after the backup", r.Credentials)
	}
	t.list("Tables that are not Hutch's, and were left out", r.ForeignTables)
	if r.DoubtfulNanos > 0 {
		fmt.Fprintf(&t, "\n  Usage that may have been sent to Stripe since, and is not sent again: %s", money.Amount(r.DoubtfulNanos))
	}
	t.WriteString("\nEveryone is signed out. Suspend again whoever you suspended after the backup.")
	if r.NewerKeys {
		t.WriteString("\nThe keys were rotated after the backup, which is undone: run `hutch admin rotate-keys`.")
	}
	if r.KeepNodes {
		return t.String()
	}
	return t.String() + describeOnNodes(r.OnNodes)
}
