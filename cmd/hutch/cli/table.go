package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	hutch "hutch.dev/hutch/sdk/go"
)

// listing makes cmd print what list yields: as a table, whose every cell is plain, or with --json.
func listing[T proto.Message](cmd *cobra.Command, header string,
	list func(context.Context, *hutch.Client, []string) iter.Seq2[T, error], cells func(T) []any,
) *cobra.Command {
	return listingAs(withClient, cmd, header, list, cells)
}

func listingAs[T proto.Message](as func(clientCommand) func(*cobra.Command, []string) error, cmd *cobra.Command, header string,
	list func(context.Context, *hutch.Client, []string) iter.Seq2[T, error], cells func(T) []any,
) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object a line")
	cmd.RunE = as(func(cmd *cobra.Command, client *hutch.Client, args []string) error {
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		if !*asJSON {
			fmt.Fprintln(table, header)
		}
		for item, err := range list(cmd.Context(), client, args) {
			switch {
			case err != nil:
			case *asJSON:
				err = printJSON(item)
			default:
				var row []string
				for _, cell := range cells(item) {
					row = append(row, cmp.Or(plain(fmt.Sprint(cell)), "-"))
				}
				_, err = fmt.Fprintln(table, strings.Join(row, "\t"))
			}
			if err != nil {
				return err
			}
		}
		return table.Flush()
	})
	return cmd
}

func moment(t *timestamppb.Timestamp) string {
	if t == nil {
		return "-"
	}
	return t.AsTime().Local().Format(time.DateTime)
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

func stored(is bool) string {
	if is {
		return "stored"
	}
	return "not stored"
}
