package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/nodestate"
	hutch "hutch.dev/hutch/sdk/go"
)

func nodeCommands() []*cobra.Command {
	return append(drainCommands(), listNodesCommand(), setNodeCommand(), &cobra.Command{
		Use: "node NAME", Short: "Describe a node, and what its drain has left", Args: cobra.ExactArgs(1),
		RunE: asPerson(func(cmd *cobra.Command, client *hutch.Client, args []string) error {
			n, err := client.Node(cmd.Context(), args[0])
			if err == nil {
				err = printFields(n, nodeFields(n))
			}
			if err != nil || asJSON || n.Drain.GetStuck() == 0 {
				return err
			}
			fmt.Println()
			return printStuck(n)
		}),
	})
}

func stateOf(n *hutch.Node) string { return strings.Join(nodestate.Of(n), ",") }

func capOf(n *hutch.Node) string {
	if n.Cap == 0 {
		return ""
	}
	return fmt.Sprint(n.Cap)
}

func listNodesCommand() *cobra.Command {
	return &cobra.Command{
		Use: "ls-nodes [SEARCH]", Short: "List the nodes, or those with a part of a name, or a label as KEY=value", Args: cobra.MaximumNArgs(1),
		RunE: asPerson(func(cmd *cobra.Command, client *hutch.Client, args []string) error {
			var nodes []*hutch.Node
			for n, err := range client.Nodes(cmd.Context(), hutch.NodeFilter{Search: argument(args, 0), PageSize: limits.MaxPageSize}) {
				if nodes = append(nodes, n); err != nil {
					return err
				}
			}
			return PrintObjects("NAME\tADDRESS\tRUNTIME\tTIER\tSANDBOXES\tDEDICATED TO\tCAP\tSTATE\tVERSION\tLABELS", nodes, func(n *hutch.Node) (any, []any) {
				s, labels := n.Status, formatPairs(n.Labels)
				return object{
					"name": n.Name, "address": n.Address, "runtime": s.GetRuntime(), "tier": s.GetTier(), "sandboxes": n.Sandboxes, "orgId": n.OrgId, "labels": labels,
					"cap": n.Cap, "states": nodestate.Of(n), "version": s.GetVersion(),
				}, []any{n.Name, n.Address, cmp.Or(s.GetRuntime(), "(no answer)"), s.GetTier(), n.Sandboxes, n.OrgId, capOf(n), stateOf(n), s.GetVersion(), labels}
			})
		}),
	}
}

func nodeFields(n *hutch.Node) []field {
	fields := []field{
		{"Name", n.Name}, {"Address", n.Address}, {"State", stateOf(n)}, {"Labels", formatPairs(n.Labels)}, {"Dedicated to", n.OrgId},
		{"Sandboxes", n.Sandboxes}, {"Cap", capOf(n)},
	}
	if s := n.Status; s != nil {
		fields = append(fields, []field{
			{"Its own limit", s.MaxSandboxes}, {"Version", s.Version}, {"Runtime", s.Runtime}, {"Tier", s.Tier},
			{"vCPUs", fmt.Sprintf("%d committed on %d CPUs", s.CommittedVcpu, s.Cpus)},
			{"Memory", fmt.Sprintf("%d MiB committed of %d", s.CommittedMemoryMib, s.MemoryMib)}, {"Short of", strings.Join(nodestate.Shortages(s), ", ")},
		}...)
	}
	if n.Status.GetCores() > 0 {
		fields = append(fields, field{"Pinned cores", fmt.Sprintf("%d free of %d", n.Status.FreeCores, n.Status.Cores)})
	}
	fields = append(fields, []field{
		{"Highest tier", n.MaxTier}, {"Certificate until", moment(n.CertificateExpiresAt)}, {"Added", moment(n.CreatedAt)}, {"Last heard", moment(n.HeardAt)},
		{"Revoked", moment(n.RevokedAt)}, {"Cordoned", moment(n.CordonedAt)},
	}...)
	if n.Drain != nil {
		fields = append(fields, field{"Drain", fmt.Sprintf("since %s, %s", moment(n.Drain.StartedAt), drainProgress(n))})
	}
	return fields
}

func setNodeCommand() *cobra.Command {
	change := hutch.NodeChange{Labels: map[string]string{}}
	var org, most string
	var share bool
	cmd := &cobra.Command{
		Use: "set-node NAME", Short: "Change a node's labels, its cap, its highest tier, its address, or whom it is dedicated to", Args: cobra.ExactArgs(1),
		RunE: asPerson(func(cmd *cobra.Command, client *hutch.Client, args []string) error {
			if org = strings.TrimSpace(org); cmd.Flags().Changed("dedicate") && org == "" {
				return errors.New("--dedicate needs an org's id; --share opens a node to all orgs")
			} else if org != "" || share {
				change.Org = &org
			}
			if most = strings.ToLower(strings.TrimSpace(most)); most == "none" {
				change.Cap = new(int32)
			} else if n, err := strconv.ParseInt(most, 10, 32); err == nil && n > 0 {
				change.Cap = new(int32(n))
			} else if cmd.Flags().Changed("cap") {
				return fmt.Errorf("--cap is a number from 1, or none, and not %.30q; `hutch admin cordon` closes a node", most)
			}
			n, err := client.UpdateNode(cmd.Context(), args[0], change)
			if err == nil && change.Cap != nil && n.Cap > 0 && n.Sandboxes > n.Cap {
				note("%s has %d sandboxes. They stay, and it takes no more until it is under its cap", n.Name, n.Sandboxes)
			}
			if n.GetSandboxesOnSharedNodes() > 0 && org != "" && !asJSON {
				fmt.Printf("The org's new sandboxes run only on its dedicated nodes. Those still on shared nodes (%d) stay there until they end.\n", n.SandboxesOnSharedNodes)
			}
			return printForPrograms(n, err)
		}),
	}
	flags := cmd.Flags()
	flags.Var(Pairs(change.Labels), "label", "set a label that requests can ask for")
	flags.StringArrayVar(&change.Unlabel, "unlabel", nil, "remove the label with this key")
	flags.StringVar(&org, "dedicate", "", "give the node to this org, whose new sandboxes then run only on such nodes")
	flags.BoolVar(&share, "share", false, "open a dedicated node to all orgs")
	flags.StringVar(&most, "cap", "", "the most sandboxes that it may have, or none")
	flags.StringVar(&change.MaxTier, "max-tier", "", "the highest tier that it is believed to have")
	flags.StringVar(&change.Address, "address", "", "where replicas reach it, as HOST:PORT, which it can then no longer change")
	cmd.MarkFlagsMutuallyExclusive("dedicate", "share")
	cmd.MarkFlagsOneRequired("label", "unlabel", "dedicate", "share", "cap", "max-tier", "address")
	return cmd
}
