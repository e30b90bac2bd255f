package server

import (
	"fmt"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/cmd/hutch/config"
)

const settingsPage = `# Settings

Each is a key of the [configuration file](configuration.md), a flag and a variable: ` + "`min-tier`, `--min-tier` and `HUTCH_SERVE_MIN_TIER`." + `
This page is generated from the flags by ` + "`./task generate:settings`." + `

## serve

%s
## node

%s`

func settingsPageCommand() *cobra.Command {
	return &cobra.Command{
		Use: "settings-page", Short: "Print docs/settings.md", Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Printf(settingsPage, config.Reference(settable(serveCommand().Command)), config.Reference(settable(nodeCommand().Command)))
			return err
		},
	}
}
