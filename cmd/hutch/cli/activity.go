package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	hutch "hutch.dev/hutch/sdk/go"
)

func metricsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "metrics ID", Short: "Show what a sandbox has used in the last hour, oldest first", Args: cobra.ExactArgs(1)}
	return listing(cmd, "TIME\tCPU\tMEMORY\tDISK\tSENT\tRECEIVED", func(ctx context.Context, client *hutch.Client, args []string) iter.Seq2[*hutch.Sample, error] {
		return func(yield func(*hutch.Sample, error) bool) {
			metrics, err := client.Sandbox(args[0]).Metrics(ctx)
			if err != nil {
				yield(nil, err)
			} else if metrics.Note != "" {
				note("There are no samples. %s", plain(metrics.Note))
			}
			for _, sample := range metrics.GetSamples() {
				if !yield(sample, nil) {
					return
				}
			}
		}
	}, func(s *hutch.Sample) []any {
		rate := func(bytes float64) string { return fmt.Sprintf("%.1f KiB/s", bytes/(1<<10)) }
		return []any{moment(s.At), fmt.Sprintf("%.0f%%", 100*s.Cpu), mebibytes(s.MemoryBytes), mebibytes(s.DiskBytes), rate(s.SentBytesPerSecond), rate(s.ReceivedBytesPerSecond)}
	})
}

func timelineCommand() *cobra.Command {
	filter := hutch.TimelineFilter{PageSize: 1000}
	cmd := &cobra.Command{Use: "timeline ID", Short: "List a sandbox's commands, connections and approvals, newest first", Args: cobra.ExactArgs(1)}
	cmd.Flags().StringSliceVar(&filter.Kinds, "kind", nil, "only these: command, connection, approval")
	return listing(cmd, "TIME\tKIND\tRESULT\tWHAT", func(ctx context.Context, client *hutch.Client, args []string) iter.Seq2[*hutch.TimelineEntry, error] {
		return client.Sandbox(args[0]).Timeline(ctx, filter)
	}, func(e *hutch.TimelineEntry) []any {
		if c := e.GetCommand(); c != nil && c.ExitCode != nil {
			return []any{moment(e.At), "command", fmt.Sprint("exit ", *c.ExitCode), c.Command}
		} else if c != nil {
			return []any{moment(e.At), "command", cmp.Or(c.Outcome, "open"), c.Command}
		} else if c := e.GetConnection(); c != nil {
			to := strings.TrimSuffix(fmt.Sprint(c.Protocol, " ", c.Host, ":", c.Port), ":0")
			return []any{moment(e.At), "connection", c.Verdict, strings.TrimSpace(to + " " + c.Request)}
		}
		return []any{moment(e.At), "approval", e.GetApproval().GetState(), e.GetApproval().GetSummary()}
	})
}
