package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	hutch "hutch.dev/hutch/sdk/go"
)

func templateCommands(host Host) *cobra.Command {
	return Group("template", "Build and keep what sandboxes start from",
		buildCommand(), listTemplatesCommand(), removeTemplateCommand(), exportCommand(host), importCommand(host),
		&cobra.Command{
			Use: "tag TEMPLATE TAG", Short: "Point another tag of its name at a template", Args: cobra.ExactArgs(2),
			RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, args []string) error {
				return printTemplate(client.TagTemplate(cmd.Context(), args[0], args[1]))
			}),
		})
}

// printTemplate prints what names that version for good.
func printTemplate(t *hutch.Template, err error) error {
	if err == nil {
		_, err = fmt.Println(t.Name + "@" + t.Digest)
	}
	return err
}

func listTemplatesCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "ls [NAME]", Aliases: []string{"list"}, Short: "List templates, newest first", Args: cobra.MaximumNArgs(1),
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, args []string) error {
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			if !asJSON {
				fmt.Fprintln(table, "NAME\tTAGS\tSIZE\tCREATED\tDIGEST")
			}
			for t, err := range client.Templates(cmd.Context(), strings.Join(args, "")) {
				switch {
				case err != nil:
				case asJSON:
					err = printJSON(t)
				case t.Builtin:
					_, err = fmt.Fprintf(table, "%s\t-\t-\tbuilt in\t-\n", t.Name)
				default:
					_, err = fmt.Fprintf(table, "%s\t%s\t%.1f MiB\t%s\t%s\n", t.Name, cmp.Or(strings.Join(t.Tags, ","), "-"),
						float64(t.SizeBytes)/(1<<20), t.CreatedAt.AsTime().Local().Format(time.DateTime), t.Digest)
				}
				if err != nil {
					return err
				}
			}
			return table.Flush()
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

func removeTemplateCommand() *cobra.Command {
	return &cobra.Command{
		Use: "rm TEMPLATE...", Short: "Remove all of NAME, the version NAME@DIGEST, or the tag NAME:TAG", Args: cobra.MinimumNArgs(1),
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, templates []string) error {
			code := 0
			for _, template := range templates {
				code = max(code, Report(client.DeleteTemplate(cmd.Context(), template)))
			}
			return exitError{code: code}
		}),
	}
}
