package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/internal/tier"
	hutch "hutch.dev/hutch/sdk/go"
)

func joinCommands() []*cobra.Command {
	each := func(use, short string, do func(context.Context, *hutch.Client, string) error) *cobra.Command {
		return &cobra.Command{
			Use: use, Short: short, Args: cobra.MinimumNArgs(1),
			RunE: asPerson(func(cmd *cobra.Command, client *hutch.Client, names []string) error {
				return forEach(names, func(name string) error { return do(cmd.Context(), client, name) })
			}),
		}
	}
	return []*cobra.Command{
		joinTokenCommand(),
		listingAs(asPerson, &cobra.Command{Use: "join-tokens", Short: "List the join tokens, newest first", Args: cobra.NoArgs},
			"ID\tSTATE\tMAX TIER\tFOR\tDEDICATED TO\tLABELS\tEXPIRES\tUSED BY",
			func(ctx context.Context, client *hutch.Client, _ []string) iter.Seq2[*hutch.JoinToken, error] {
				return client.JoinTokens(ctx)
			},
			func(t *hutch.JoinToken) []any {
				return []any{t.Id, t.State, t.MaxTier, t.Name + map[bool]string{true: " (replaces)"}[t.Replace], t.OrgId, formatPairs(t.Labels), moment(t.ExpiresAt), t.UsedBy}
			}),
		each("withdraw-token ID...", "End join tokens that have not been used", func(ctx context.Context, client *hutch.Client, id string) error {
			return printForPrograms(client.WithdrawJoinToken(ctx, id))
		}),
		each("revoke-node NAME...", "Shut nodes out at once; their sandboxes are lost", func(ctx context.Context, client *hutch.Client, name string) error {
			sandboxes, err := client.RevokeNode(ctx, name)
			if err != nil {
				return err
			}
			return PrintResult(object{"name": name, "sandboxes": sandboxes}, fmt.Sprintf("Node %s is revoked. Sandboxes that it held: %d.", plain(name), sandboxes))
		}),
		each("remove-node NAME...", "Revoke nodes that hold nothing, and free their names", func(ctx context.Context, client *hutch.Client, name string) error {
			return printForPrograms(object{"name": name}, client.RemoveNode(ctx, name))
		}),
	}
}

func joinTokenCommand() *cobra.Command {
	var maxTier string
	o := hutch.JoinOptions{Labels: map[string]string{}}
	cmd := &cobra.Command{
		Use: "join-token", Short: "Print a token with which one node can join", Args: cobra.NoArgs,
		RunE: asPerson(func(cmd *cobra.Command, client *hutch.Client, _ []string) error {
			for flag, value := range map[string]string{"name": o.Name, "address": o.Address, "dedicate": o.Org} {
				if cmd.Flags().Changed(flag) && strings.TrimSpace(value) == "" { // As from an unset variable. The token would allow more than was meant.
					return errors.New("--" + flag + " is empty: give it a value, or leave it out")
				}
			}
			token, secret, err := client.CreateJoinToken(cmd.Context(), maxTier, o)
			if err != nil {
				return err
			}
			return PrintResult(object{"id": token.Id, "secret": secret, "expiresAt": token.ExpiresAt.AsTime()}, secret)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&maxTier, "max-tier", "", "the highest tier that the node is believed to have: "+strings.Join(tier.All, ", "))
	flags.StringVar(&o.Name, "name", "", "the node's name (default: it chooses one that is free)")
	flags.StringVar(&o.Address, "address", "", "where replicas reach it, as HOST:PORT (default: it says so at each start)")
	flags.BoolVar(&o.Replace, "replace", false, "let it take the place of the node that has --name, with that one's sandboxes")
	flags.Var(Pairs(o.Labels), "label", "give it a label that requests can ask for")
	flags.StringVar(&o.Org, "dedicate", "", "give it to this org, whose new sandboxes then run only on such nodes")
	flags.Var(duration{&o.Lifetime}, "expires", "how long the token works, up to 30d (default 1h)")
	_ = cmd.MarkFlagRequired("max-tier")
	return cmd
}
