// Package cli has the commands that call a Hutch installation. They reach it through the Go SDK alone.
package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	hutch "hutch.dev/hutch/sdk/go"
)

// Commands returns the client's commands.
func Commands(host Host) []*cobra.Command {
	return append([]*cobra.Command{
		Group("sandbox", "Create, list, pause, fork and end sandboxes",
			createCommand(), execCommand(), listCommand(), showSandboxCommand(), timeoutCommand(), removeCommand(),
			pauseCommand(), resumeCommand(), forkCommand(), rollBackCommand(), restoreCommand(), commitCommand(), receiptCommand(), metricsCommand(), timelineCommand(), sandboxTokenCommand()),
		Group("placement", "See and set how strongly the org's sandboxes are isolated", showPlacementCommand(), floorCommand()),
		quotaCommands(),
		templateCommands(host), networkCommands(), secretCommands(), snapshotCommands(), workspaceCommands(), volumeCommands(),
		policyCommands(), approvalCommands(), auditCommands(), sinkCommands(),
		exposeCommand(), unexposeCommand("unexpose"), previewCommands(),
		forwardCommand(), sshCommand(), mcpCommand(), usageCommand(), billingCommands(),
		loginCommand(), logoutCommand(), whoAmICommand(), ssoCommands(),
	}, teamCommands()...)
}

// Group returns a command that only holds others, and fails on a name that is none of them.
func Group(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	group.AddCommand(commands...)
	return group
}

type clientCommand = func(*cobra.Command, *hutch.Client, []string) error

func withClient(run clientCommand) func(*cobra.Command, []string) error {
	return withCredential("", run)
}

// asPerson is withClient for what no key may do, so it prefers a personal token.
func asPerson(run clientCommand) func(*cobra.Command, []string) error {
	return withCredential(strings.TrimSpace(os.Getenv("HUTCH_TOKEN")), run)
}

func withCredential(credential string, run clientCommand) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		config, direct := cmd.Context().Value(directKey{}).(hutch.Config)
		if !direct {
			var err error
			if config, err = configFor(credential); err != nil {
				return err
			}
		}
		config.OnPending = func(e *hutch.Error) { note("%s. Waiting.\n  %s", plain(e.Message), plain(e.Cause)) }
		config.OnRateLimited = func(e *hutch.Error) { note("%s. Waiting.", plain(e.Message)) }
		client, err := hutch.NewClient(config)
		if err != nil {
			return err
		}
		defer client.Close()
		return run(cmd, client, args)
	}
}

// forEach goes on after an error, and fails at the end.
func forEach(names []string, do func(name string) error) error {
	code := 0
	for _, name := range names {
		code = max(code, Report(do(name)))
	}
	return exitError{code: code}
}

// removal returns an rm command.
func removal(use, short string, remove func(*hutch.Client, context.Context, string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cobra.MinimumNArgs(1),
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, names []string) error {
			return forEach(names, func(name string) error { return remove(client, cmd.Context(), name) })
		}),
	}
}

// argument returns one that may have been left out.
func argument(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}
