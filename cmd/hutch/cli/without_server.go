package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

// WithoutServer returns what stands in for the server's side where that isn't built. An operator keeps the commands that call the API.
func WithoutServer() (Host, []*cobra.Command) {
	absent := func(name, short string) *cobra.Command {
		return &cobra.Command{
			Use: name, Short: short + " (needs Linux)", DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error { return needsLinux("`hutch " + name + "`") },
		}
	}
	admin := Group("admin", "Operate an installation (setting one up needs Linux)", OperatorCommands()...)
	admin.FParseErrWhitelist.UnknownFlags = true
	admin.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("`hutch admin %s` is unknown here: those that `hutch admin --help` doesn't list need Linux", plain(args[0]))
		}
		return nil
	}
	return noHost{}, []*cobra.Command{
		absent("dev", "Run everything on this machine"), absent("serve", "Run a replica of the gateway, the console and the control plane"),
		absent("init", "Set an installation up"),
		absent("node", "Run sandboxes on this host"), absent("doctor", "Check that this host can run sandboxes"), admin,
	}
}

func needsLinux(what string) error {
	return fmt.Errorf("%s needs Linux, and this hutch is only a client: run it on a Linux machine or VM, and reach that with `hutch login URL`", what)
}

type noHost struct{}

func (noHost) Builtins() []string { return nil }

func (noHost) Export(context.Context, string, io.Writer) error {
	return needsLinux("exporting a host's own template")
}

func (noHost) Import(context.Context, io.Reader) (string, error) {
	return "", needsLinux("importing without a name")
}
