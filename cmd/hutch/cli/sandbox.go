package cli

import (
	"cmp"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	hutch "hutch.dev/hutch/sdk/go"
)

func createCommand() *cobra.Command {
	options := hutch.Options{Env: Pairs{}, Metadata: Pairs{}, NodeLabels: Pairs{}}
	var network rulesFlags
	var secrets []string
	cmd := &cobra.Command{
		Use: "create", Short: "Start a sandbox, and print its id", Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, _ []string) error {
			options.Network = network.rules(cmd)
			for _, name := range secrets {
				options.Secrets = append(options.Secrets, hutch.Loan{Name: name})
			}
			sb, err := client.Create(cmd.Context(), options)
			if err == nil {
				fmt.Println(sb.ID)
			}
			return err
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Template, "template", "", "the template to start from: NAME, NAME:TAG or NAME@DIGEST (default base)")
	flags.StringVar(&options.Image, "image", "", "an image in a registry to start from instead")
	flags.StringVar(&options.RegistrySecret, "registry-secret", "", "the secret that holds USER:PASSWORD for that registry")
	flags.BoolVar(&options.RunEntrypoint, "run-entrypoint", false, "start the image's ENTRYPOINT and CMD in the background")
	flags.Var(positive{&options.VCPU}, "vcpu", "CPUs (default 1)")
	flags.Var(positive{&options.MemoryMiB}, "memory-mib", "memory (default 1024)")
	flags.Var(positive{&options.DiskMiB}, "disk-mib", "disk space (default 4096)")
	flags.VarP(variables{options.Env}, "env", "e", "a variable for every command; NAME alone passes yours on")
	flags.VarP(Pairs(options.Metadata), "metadata", "m", "a label to find the sandbox by")
	flags.Var(duration{&options.Timeout}, "timeout", "terminate it after this long (default 1h)")
	flags.StringVar(&options.MinTier, "min-tier", "", "the weakest isolation that will do: "+tierNames)
	flags.Var(Pairs(options.NodeLabels), "node-label", "run only on a node with this label")
	network.addTo(cmd)
	flags.StringSliceVar(&secrets, "secret", nil, "one of the vault's secrets to lend it")
	flags.StringVar(&options.IdempotencyKey, "idempotency-key", "", "makes a repeated create print the same sandbox")
	return cmd
}

func listCommand() *cobra.Command {
	filter := hutch.Filter{Metadata: Pairs{}, PageSize: 1000}
	var all, quiet, asJSON bool
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List sandboxes, newest first", Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, _ []string) error {
			if !all && len(filter.States) == 0 {
				filter.States = []string{"starting", "running", "terminating"}
			}
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			if !quiet && !asJSON {
				fmt.Fprintln(table, "ID\tSTATE\tTEMPLATE\tVCPU\tMEMORY\tCREATED\tENDS\tTIER\tMETADATA")
			}
			for info, err := range client.List(cmd.Context(), filter) {
				switch {
				case err != nil:
				case quiet:
					_, err = fmt.Println(info.Id)
				case asJSON:
					err = printJSON(info)
				default:
					_, err = fmt.Fprintln(table, row(info))
				}
				if err != nil {
					return err
				}
			}
			return table.Flush()
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&all, "all", "a", false, "include ended sandboxes")
	flags.StringSliceVar(&filter.States, "state", nil, "only these: starting, running, terminating, terminated")
	flags.StringVar(&filter.Template, "template", "", "only those of this template")
	flags.VarP(Pairs(filter.Metadata), "metadata", "m", "only those with this label")
	flags.BoolVarP(&quiet, "quiet", "q", false, "print ids alone")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

func row(s *hutch.Info) string {
	state := s.State
	if s.EndReason != "" {
		state += " (" + s.EndReason + ")"
	}
	return fmt.Sprintf("%s\t%s\t%s\t%d\t%d MiB\t%s\t%s\t%s\t%s", s.Id, state, plain(cmp.Or(s.Template, s.Image)), s.Vcpu, s.MemoryMib,
		s.CreatedAt.AsTime().Local().Format(time.DateTime), cmp.Or(s.EndedAt, s.ExpiresAt).AsTime().Local().Format(time.DateTime),
		s.Tier, formatPairs(s.Metadata))
}

func removeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "rm ID...", Aliases: []string{"terminate"}, Short: "Terminate sandboxes, and delete their files", Args: cobra.MinimumNArgs(1),
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, ids []string) error {
			code := 0
			for _, id := range ids {
				code = max(code, Report(client.Sandbox(id).Terminate(cmd.Context())))
			}
			return exitError{code: code}
		}),
	}
}
