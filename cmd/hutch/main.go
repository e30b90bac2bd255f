// Command hutch runs Hutch, and is its command-line client.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/cmd/hutch/cli"
	"hutch.dev/hutch/cmd/hutch/server"
)

func main() {
	root := &cobra.Command{
		Use: "hutch", Short: "Isolated computers for AI agents",
		SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(cli.Commands(server.Host)...)
	root.AddCommand(server.Commands()...)
	os.Exit(cli.Report(root.Execute()))
}
