package server

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/cmd/hutch/cli"
	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/safefile"
)

// changeCommand returns a planeCommand that takes a node's settings as flags.
func changeCommand(use, short string, run func(context.Context, *controlplane.Plane, []string, controlplane.NodeChange) error) *cobra.Command {
	change := controlplane.NodeChange{Labels: map[string]string{}}
	var orgID string
	var share bool
	var cmd *cobra.Command
	cmd = planeCommand(use, short, func(ctx context.Context, plane *controlplane.Plane, args []string) error {
		orgID = strings.TrimSpace(orgID)
		if cmd.Flags().Changed("dedicate") && orgID == "" {
			return errors.New("--dedicate needs an org's id; --share opens a node to all orgs")
		} else if orgID != "" || share {
			change.OrgID = &orgID
		}
		if err := run(ctx, plane, args, change); err != nil || orgID == "" {
			return err
		}
		elsewhere, err := plane.SandboxesOnSharedNodes(ctx, orgID)
		if elsewhere > 0 {
			fmt.Printf("The org's new sandboxes run only on its dedicated nodes. Those still on shared nodes (%d) stay there until they end.\n", elsewhere)
		}
		return err
	})
	flags := cmd.Flags()
	flags.Var(cli.Pairs(change.Labels), "label", "set a label that requests can ask for")
	flags.StringArrayVar(&change.Unlabel, "unlabel", nil, "remove the label with this key")
	flags.StringVar(&orgID, "dedicate", "", "give the node to the org with this id, whose new sandboxes then run only on such nodes")
	flags.BoolVar(&share, "share", false, "open a dedicated node to all orgs")
	flags.StringVar(&change.MaxTier, "max-tier", "", "the highest tier that the node is believed to have")
	cmd.MarkFlagsMutuallyExclusive("dedicate", "share")
	return cmd
}

func addNodeCommand() *cobra.Command {
	return changeCommand("add-node NAME HOST:PORT FILE", "Register a node, and write the identity that it needs to FILE",
		func(ctx context.Context, plane *controlplane.Plane, args []string, change controlplane.NodeChange) error {
			identity, err := plane.AddNodeWith(ctx, args[0], args[1], change)
			if err != nil {
				return err
			}
			pem, err := identity.PEM()
			if err != nil {
				return err
			}
			return safefile.Write(args[2], pem)
		})
}
