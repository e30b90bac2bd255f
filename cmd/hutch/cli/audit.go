package cli

import "github.com/spf13/cobra"

func auditCommands() *cobra.Command { return Group("audit", "") }

func receiptCommand() *cobra.Command { return Group("receipt", "") }
