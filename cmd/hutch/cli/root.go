package cli

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/internal/traceparent"
	hutch "hutch.dev/hutch/sdk/go"
)

const welcome = `Isolated computers for AI agents.

  hutch login https://hutch.example.com      sign in, or set HUTCH_URL and HUTCH_API_KEY
  hutch run -- python -c 'print(6 * 7)'      run one command in a new sandbox
  hutch shell                                open a terminal in one
  hutch sandbox create                       start one that stays, and print its id`

// sections arrange the help. A command that none names comes last.
var sections = []struct{ title, commands string }{
	{"Work in a sandbox", "run shell exec code cp files process logs ps top"},
	{"Reach a sandbox", "expose unexpose preview forward ssh mcp"},
	{"Keep sandboxes and their state", "sandbox template snapshot workspace volume"},
	{"Control what they do", "network secret policy approvals audit sink placement"},
	{"Sign in", "login logout whoami profile key token"},
	{"Manage the org", "org member role project sso quota usage billing"},
	{"Run Hutch yourself", "init dev serve node admin doctor"},
}

// Root returns the command `hutch`. An empty version is taken from the build.
func Root(version string, host Host, server []*cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use: "hutch", Short: "Isolated computers for AI agents", Long: welcome, Version: buildVersion(version),
		SilenceUsage: true, SilenceErrors: true,
	}
	root.SetVersionTemplate("hutch {{.Version}}\n")
	root.PersistentFlags().BoolVar(&asJSON, "json", false, "print JSON, an object a line; errors and notes too, on stderr")
	root.PersistentFlags().Var(&namedProfile, "profile", "use this profile (default: HUTCH_PROFILE, else the one of 'hutch profile use')")
	root.AddCommand(slices.Concat(Commands(host), dailyCommands(), server)...)
	for _, section := range sections {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title + ":"})
		for _, cmd := range root.Commands() {
			if slices.Contains(strings.Fields(section.commands), cmd.Name()) {
				cmd.GroupID = section.title
			}
		}
	}
	return root
}

func dailyCommands() []*cobra.Command {
	return []*cobra.Command{
		runCommand(), shellCommand(), execCommand(), codeCommands(), copyCommand(), fileCommands(), processCommands(),
		logsCommand(), psCommand(), topCommand(), profileCommands(), versionCommand(),
	}
}

// Main runs root with a command line, and returns the exit code.
func Main(root *cobra.Command, args []string) int {
	if root.SetArgs(args); strings.HasPrefix(argument(args, 0), cobra.ShellCompRequestCmd) {
		addCompletions(root)
	}
	err := root.ExecuteContext(hutch.WithTraceparent(context.Background(), os.Getenv(traceparent.Variable)))
	// A mistake in the command line may have come before the flag.
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	asJSON = asJSON || slices.Contains(args, "--json")
	return Report(err)
}
