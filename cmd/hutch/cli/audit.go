package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/internal/audit"
	hutch "hutch.dev/hutch/sdk/go"
)

func auditCommands() *cobra.Command {
	return Group("audit", "Search, export and verify the org's audit trail (reads HUTCH_URL and HUTCH_TOKEN)",
		searchAuditCommand(), tailAuditCommand(), exportAuditCommand(), verifyAuditCommand(), retentionCommand(),
		&cobra.Command{
			Use: "checkpoint", Short: "Sign the chain as it is now, and print the checkpoint, to keep elsewhere", Args: cobra.NoArgs,
			RunE: asPerson(func(cmd *cobra.Command, client *hutch.Client, _ []string) error {
				checkpoint, err := client.AuditCheckpoint(cmd.Context())
				if err == nil {
					_, err = fmt.Println(checkpoint.Line)
				}
				return err
			}),
		},
		&cobra.Command{
			Use: "key", Short: "Print the public key of checkpoints and receipts, and any former ones", Args: cobra.NoArgs,
			RunE: asPerson(func(cmd *cobra.Command, client *hutch.Client, _ []string) error {
				keys, err := client.AuditKeys(cmd.Context())
				if key, _, _ := strings.Cut(keys, ","); err == nil {
					err = PrintResult(object{"key": key, "keys": keys}, keys)
				}
				return err
			}),
		})
}

func receiptCommand() *cobra.Command {
	return &cobra.Command{
		Use: "receipt ID", Short: "Print a signed statement of a sandbox's life, which `hutch audit verify` checks offline", Args: cobra.ExactArgs(1),
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, args []string) error {
			receipt, err := client.Sandbox(args[0]).Receipt(cmd.Context())
			if err == nil {
				_, err = fmt.Println(receipt.Text)
			}
			return err
		}),
	}
}

func addAuditFilter(cmd *cobra.Command) *hutch.AuditFilter {
	f, flags := &hutch.AuditFilter{}, cmd.Flags()
	for name, into := range map[string]*time.Time{"since": &f.Since, "until": &f.Until} {
		flags.Func(name, "a `time` such as 2026-01-31 or '2026-01-31 14:00', or an age such as 90m or 7d", func(text string) (err error) {
			*into, err = audit.ParseTime(text, time.Local)
			return err
		})
	}
	flags.StringVar(&f.Actor, "actor", "", "a credential's or a sandbox's id, system, or a person's email address, which finds their agents too")
	flags.StringVar(&f.Sandbox, "sandbox", "", "a sandbox's id")
	flags.StringVar(&f.Action, "action", "", "a name such as process.exec, or a category such as 'egress.*'")
	flags.StringVar(&f.Outcome, "outcome", "", "ok, an error's code such as policy_blocked, or a verdict such as denied")
	flags.StringVar(&f.Kind, "kind", "", "intent, outcome, event or checkpoint")
	flags.StringVar(&f.Request, "request", "", "a request's id")
	flags.StringVar(&f.Project, "project", "", "a project's name")
	flags.Func("after", "leave out the records up to this `number`", func(text string) error {
		after, err := strconv.ParseInt(text, 10, 64)
		f.After = &after
		return err
	})
	return f
}

const auditHeader = "RECORD\tTIME\tACTOR\tACTION\tSANDBOX\tOUTCOME\tRULE\tDETAILS"

// auditRow shows a record, with its outcome's if that is not nil.
func auditRow(r, result *hutch.AuditRecord) string {
	end := cmp.Or(result, r)
	cells := []string{
		fmt.Sprint(r.Seq), r.At.Local().Format(time.DateTime), r.Actor.String(), r.Action, r.SandboxID,
		cmp.Or(end.Outcome, r.Kind), cmp.Or(end.Rule, r.Rule), audit.Summary(120, &r.Record, &end.Record),
	}
	for i, cell := range cells {
		cells[i] = cmp.Or(plain(cell), "-")
	}
	return strings.Join(cells, "\t")
}

func searchAuditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ls", Aliases: []string{"list", "search"}, Short: "List actions with their outcomes, and events, newest first", Args: cobra.NoArgs}
	f, limit := addAuditFilter(cmd), cmd.Flags().UintP("limit", "n", 50, "how many to list; 0 is all")
	cmd.RunE = asPerson(func(cmd *cobra.Command, client *hutch.Client, _ []string) error {
		table, count := newTable(), uint(0)
		if !asJSON {
			fmt.Fprintln(table, auditHeader)
		}
		for e, err := range client.SearchAudit(cmd.Context(), *f) {
			if count++; err != nil {
				return err
			} else if count > *limit && *limit > 0 {
				defer note("there are more: raise --limit, or narrow the search")
				break
			} else if asJSON {
				fmt.Printf("{\"record\":%s,\"outcome\":%s}\n", plain(e.Line), plain(cmp.Or(e.Result, &hutch.AuditRecord{Line: "null"}).Line))
			} else if fmt.Fprintln(table, auditRow(e.AuditRecord, e.Result)); count%1000 == 0 {
				_ = table.Flush()
			}
		}
		if err := table.Flush(); err != nil {
			return err
		}
		return heed(client.AuditStatus(cmd.Context()))
	})
	return cmd
}

func tailAuditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "tail", Short: "Print records as they are sealed", Args: cobra.NoArgs}
	f := addAuditFilter(cmd)
	cmd.RunE = asPerson(func(cmd *cobra.Command, client *hutch.Client, _ []string) error {
		var last int64
		for r, err := range client.TailAudit(cmd.Context(), *f) {
			if err != nil {
				if last > 0 {
					note("to go on from here, add --after %d", last)
				}
				return err
			}
			line := plain(r.Line)
			if last = r.Seq; !asJSON {
				line = strings.ReplaceAll(auditRow(r, nil), "\t", "  ")
			}
			if _, err := fmt.Println(line); err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}

func exportAuditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "export", Short: "Print the chain, oldest first. Only an export without a filter can be verified", Args: cobra.NoArgs}
	f, format := addAuditFilter(cmd), cmd.Flags().String("format", "jsonl", "jsonl or csv")
	cmd.RunE = asPerson(func(cmd *cobra.Command, client *hutch.Client, _ []string) error {
		// First, so that the export's checkpoint covers the question too.
		status, err := client.AuditStatus(cmd.Context())
		if err != nil {
			return err
		}
		return heed(status, client.ExportAudit(cmd.Context(), *f, *format, os.Stdout))
	})
	return cmd
}

func retentionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "retention [DAYS]", Short: "Show or set for how many days records are kept. None goes without a week's warning", Args: cobra.MaximumNArgs(1),
		RunE: asPerson(func(cmd *cobra.Command, client *hutch.Client, args []string) (err error) {
			var status *hutch.AuditStatus
			if len(args) == 0 {
				status, err = client.AuditStatus(cmd.Context())
			} else if days, bad := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(args[0]), "d"), 10, 32); bad != nil {
				return fmt.Errorf("%.30q is not a number of days", args[0])
			} else {
				status, err = client.SetAuditRetention(cmd.Context(), int32(days))
			}
			if err == nil {
				err = PrintResult(status, fmt.Sprintf("Records are kept for %d days. The chain has records %d to %d.", status.RetentionDays, status.First, status.Last))
			}
			return heed(status, err)
		}),
	}
}

// heed passes on a warning that records are about to go, and fails if the server has found the chain tampered with.
func heed(status *hutch.AuditStatus, err error) error {
	if err != nil {
		return err
	} else if status.PruneAt != nil {
		note("records %d to %d will be pruned at %s: export them, or raise `hutch audit retention`", status.First, status.PruneThrough, moment(status.PruneAt))
	}
	if status.Problem != "" {
		return errors.New(plain(status.Problem))
	}
	return nil
}
