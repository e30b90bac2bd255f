package cli

import "github.com/spf13/cobra"

func sinkCommands() *cobra.Command { return Group("sink", "") }
