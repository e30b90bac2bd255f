package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hutch.dev/hutch/cmd/hutch/cli"
	"hutch.dev/hutch/cmd/hutch/config"
)

const (
	configVariable = "HUTCH_CONFIG"
	defaultConfig  = "/etc/hutch/hutch.yaml"
	// orClient marks a command that calls the API unless it is pointed at the database.
	orClient = "or-client"
)

// paths are the flags that name files although their names don't say so, with the prefixes that come before a path.
var paths = map[string]struct {
	private  bool
	prefixes []string
}{
	"keys": {private: true}, "identity": {private: true}, "tls-key": {private: true}, "wrap-key": {true, []string{"file:", "passphrase:"}},
	"tls-cert": {}, "extra-ca": {}, "plans": {}, "store": {}, "security-txt": {}, "acme-dns": {prefixes: []string{"exec:"}},
}

// words are the flags that take one of a few.
var words = []string{"min-tier", "tier", "runtime", "only", "log-format"}

// settings are those of the command that runs.
var settings = config.Load(new(pflag.FlagSet), config.Sources{})

// hasConfigFile reports whether the command was started from one, which holds it to rules that older command lines only get warned of.
func hasConfigFile() bool { return settings.File != nil }

// settable returns those of a command's flags that are settings.
func settable(cmd *cobra.Command) *pflag.FlagSet {
	flags := new(pflag.FlagSet)
	flags.SortFlags = true
	cmd.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
		if slices.Contains([]string{"config", "check", "print-config", "help"}, flag.Name) {
			return
		}
		if path, ok := paths[flag.Name]; ok && path.private {
			config.MarkPrivate(flag, path.prefixes...)
		} else if ok {
			config.MarkPath(flag, path.prefixes...)
		}
		if slices.Contains(words, flag.Name) {
			config.MarkWord(flag)
		}
		flags.AddFlag(flag)
	})
	return flags
}

// findConfig returns the file that is named, or else the default one if it is there and none of the flags that stand in for it is given.
func findConfig(cmd *cobra.Command, unless ...string) (*config.File, error) {
	named := cmd.Flags().Lookup("config")
	path := cmp.Or(named.Value.String(), strings.TrimSpace(os.Getenv(configVariable)))
	if named.Changed && named.Value.String() == "" { // As from an unset variable. The default may be another installation.
		return nil, errors.New("--config is empty: name a file, or leave the flag out")
	} else if path == "" {
		if _, err := os.Stat(defaultConfig); errors.Is(err, fs.ErrNotExist) || slices.ContainsFunc(unless, cmd.Flags().Changed) {
			return nil, nil
		}
	}
	return config.Read(cmp.Or(path, defaultConfig))
}

func loadSettings(cmd *cobra.Command, from config.Sources) {
	from.Environ = os.Environ()
	settings = config.Load(settable(cmd), from)
	for _, warning := range settings.Warnings {
		log.Warn(warning)
	}
}

// service is `hutch serve` or `hutch node`.
type service struct {
	*cobra.Command
	// check returns every problem with its flags' values.
	check func(context.Context) error
}

// asService configures `hutch serve` or `hutch node`, whose RunE is reached only if check and the settings have no problem.
// With any flag of unless, the command line is taken to be whole, and the default file is not looked for.
func asService(cmd *cobra.Command, check func(context.Context) error, unless ...string) service {
	addSecrets(cmd)
	flags := cmd.Flags()
	flags.String("config", "", "the configuration file (default: "+configVariable+", else "+defaultConfig+" unless --"+strings.Join(unless, " or --")+" is given)")
	onlyCheck := flags.Bool("check", false, "list the configuration's problems, and don't start")
	onlyPrint := flags.Bool("print-config", false, "print each setting and where it is from, without secrets, and don't start")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		file, err := findConfig(cmd, unless...)
		if err != nil {
			return err
		}
		if loadSettings(cmd, config.Sources{File: file, Sections: []string{cmd.Name()}}); *onlyPrint {
			err = settings.Print(cmd.OutOrStdout())
		}
		return cmp.Or(err, settings.Err(errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), useAWS(cmd), check(cmd.Context()))))
	}
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *onlyPrint {
			return nil
		} else if !*onlyCheck {
			return run(cmd, args)
		}
		source := "The configuration"
		if hasConfigFile() {
			source = settings.File.Path
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s has no problem for hutch %s.\n", source, cmd.Name())
		return err
	}
	return service{cmd, check}
}

// withSecrets is for a command that has no section in the file.
func withSecrets(cmd *cobra.Command) *cobra.Command {
	addSecrets(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		loadSettings(cmd, config.Sources{})
		return settings.Err(useAWS(cmd))
	}
	return cmd
}

// shareSettings gives cmd, or the commands in it, the settings that they have in common with the replica or, for those that build, with the node.
func shareSettings(cmd, serve, node *cobra.Command) *cobra.Command {
	for _, sub := range cmd.Commands() {
		shareSettings(sub, serve, node)
	}
	addSecrets(cmd)
	flags, peer, sections := cmd.Flags(), serve, []string{config.Serve, config.Admin}
	if flags.Lookup("database-url-file") == nil {
		if peer, sections = node, []string{config.Node}; flags.Lookup("upstream-proxy") == nil {
			return cmd
		}
	}
	flags.String("config", "", "take the "+peer.Name()+" section's settings from this file (default: "+configVariable+", else "+defaultConfig+")")
	if flags.Lookup("data-dir") != nil {
		cmd.MarkFlagsMutuallyExclusive("config", "data-dir")
	}
	then := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		var from config.Sources
		isClient := cmd.Annotations[orClient] != "" && !flags.Changed("config") && !flags.Changed("keys") && cli.KnowsInstallation()
		if !isClient && !flags.Changed("data-dir") {
			if from.File, err = findConfig(cmd, "keys"); err != nil {
				return err
			}
			from.Sections = sections
			settable(peer).VisitAll(func(flag *pflag.Flag) { from.Others = append(from.Others, flag.Name) })
		}
		loadSettings(cmd, from)
		if err := settings.Err(useAWS(cmd)); err != nil || then == nil {
			return err
		}
		return then(cmd, args)
	}
	return cmd
}
