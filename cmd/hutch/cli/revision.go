package cli

import (
	"context"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/spf13/cobra"

	hutch "hutch.dev/hutch/sdk/go"
)

func withRevision(revision *string, cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVarP(revision, "revision", "r", "", "the revision's id (default: the head)")
	return cmd
}

func revisionsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "log NAME", Short: "List a workspace's revisions, newest first", Args: cobra.ExactArgs(1)}
	return listing(cmd, "REVISION\tCREATED\tSANDBOX\tENTRIES\tSIZE\tNOTES\tMESSAGE",
		func(ctx context.Context, client *hutch.Client, args []string) iter.Seq2[*hutch.Revision, error] {
			return client.Revisions(ctx, args[0])
		},
		func(r *hutch.Revision) []any {
			var notes []string
			if r.Side {
				notes = append(notes, "side")
			}
			if r.SnapshotId != "" {
				notes = append(notes, "snapshot")
			}
			if len(r.LeftOut) > 0 {
				notes = append(notes, fmt.Sprint(len(r.LeftOut), " left out"))
			}
			return []any{r.Id, moment(r.CreatedAt), r.SandboxId, r.Entries, mebibytes(r.SizeBytes), strings.Join(notes, ", "), r.Message}
		})
}

func filesCommand() *cobra.Command {
	var revision string
	cmd := withRevision(&revision, &cobra.Command{Use: "files NAME [DIR]", Short: "List a revision's files", Args: cobra.RangeArgs(1, 2)})
	return listing(cmd, "TYPE\tMODE\tSIZE\tPATH",
		func(ctx context.Context, client *hutch.Client, args []string) iter.Seq2[*hutch.RevisionFile, error] {
			return client.RevisionFiles(ctx, args[0], revision, argument(args, 1))
		},
		func(f *hutch.RevisionFile) []any {
			path := plain(f.Path)
			if f.SymlinkTarget != "" {
				path += " -> " + plain(f.SymlinkTarget)
			}
			return []any{f.Type, fmt.Sprintf("%04o", f.Mode), f.Size, path}
		})
}

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "diff NAME [[FROM] TO]", Short: "List the paths that differ between two revisions", Args: cobra.RangeArgs(1, 3),
		Long: "List the paths that differ between two revisions. TO is the head by default, and FROM the first parent of TO.",
	}
	return listing(cmd, "CHANGE\tPATH",
		func(ctx context.Context, client *hutch.Client, args []string) iter.Seq2[*hutch.Change, error] {
			if len(args) == 3 {
				return client.Diff(ctx, args[0], args[1], args[2])
			}
			return client.Diff(ctx, args[0], "", argument(args, 1))
		},
		func(c *hutch.Change) []any { return []any{c.Kind, c.Path} })
}

func catCommand() *cobra.Command {
	var revision string
	return withRevision(&revision, &cobra.Command{
		Use: "cat NAME PATH", Short: "Write a revision's file to stdout, as it is", Args: cobra.ExactArgs(2),
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, args []string) error {
			return client.ReadRevisionFile(cmd.Context(), args[0], revision, args[1], os.Stdout)
		}),
	})
}
