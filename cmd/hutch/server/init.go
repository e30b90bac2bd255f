package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hutch.dev/hutch/cmd/hutch/cli"
	"hutch.dev/hutch/cmd/hutch/config"
	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/safefile"
)

const initHelp = `Set an installation up on this machine: its configuration, its keys, its database and its first node.
It ends by printing the first operator's invitation.

It takes every flag of "hutch serve", and writes it to the configuration. Without a database's URL, it makes one in this machine's PostgreSQL.
It can be repeated, and never changes keys or a configuration that exist.`

// installer is `hutch init`. Each of its steps can be repeated, and the configuration gets its name last.
type installer struct {
	// serve has the settings that were given as flags.
	serve            service
	path, dir        string
	account          account
	runtime, nodeDir string
	noNode           bool
	// notes are for the end.
	notes []string
}

func initCommand() *cobra.Command {
	in := installer{serve: serveCommand()}
	cmd := &cobra.Command{
		Use: "init", Short: "Write the configuration and the keys, and print the first operator's invitation", Long: initHelp, Args: cobra.NoArgs,
		Example: "  sudo hutch init --public-url https://hutch.example.com --preview-url https://example-previews.net --tls-cert hutch.crt --tls-key hutch.key",
		RunE:    untilSignal(func(ctx context.Context) error { return in.run(ctx) }),
	}
	flags := cmd.Flags()
	settable(in.serve.Command).VisitAll(func(flag *pflag.Flag) {
		first, _, _ := strings.Cut(flag.Name, "-")
		flag.Hidden = !slices.Contains([]string{"public", "tls", "acme", "database", "min", "keys", "trusted", "store"}, first) && flag.Name != "preview-url"
		flags.AddFlag(flag)
	})
	flags.StringVar(&in.path, "config", "", "the file to write, beside which the keys and secrets go (default: "+configVariable+", else "+defaultConfig+")")
	flags.StringVar(&in.account.name, "user", "hutch", "whom the replica runs as")
	flags.StringVar(&in.runtime, "runtime", "", "what isolates this machine's sandboxes (default: the strongest that it has)")
	flags.StringVar(&in.nodeDir, "data-dir", "", "where sandboxes' files are kept (default: as for hutch node)")
	flags.BoolVar(&in.noNode, "no-node", false, "run no sandboxes on this machine")
	cmd.MarkFlagsMutuallyExclusive("no-node", "runtime")
	cmd.MarkFlagsMutuallyExclusive("no-node", "data-dir")
	return cmd
}

func (in *installer) run(ctx context.Context) (err error) {
	if os.Geteuid() != 0 {
		return errors.New("`hutch init` gives files to the replica's user, which needs root: run it with sudo")
	} else if in.path, err = filepath.Abs(cmp.Or(in.path, strings.TrimSpace(os.Getenv(configVariable)), defaultConfig)); err != nil {
		return err
	}
	in.dir = filepath.Dir(in.path)
	drafting := !exists(in.path)
	if drafting {
		err = in.checkFlags(ctx)
	} else {
		err = errors.Join(in.account.find(), in.checkAgainstFile())
	}
	if err != nil {
		return err
	}

	if err := makeDirs(in.dir); err != nil {
		return err
	}
	lock, err := safefile.Lock(ctx, filepath.Join(in.dir, ".init.lock"), time.Minute)
	if err != nil {
		return fmt.Errorf("another `hutch init` may be running: %w", err)
	}
	defer lock.Close()
	path := in.path
	if drafting && exists(in.path) {
		return fmt.Errorf("another `hutch init` has just written %s: run this one again", in.path)
	} else if drafting {
		path += ".draft"
		defer os.Remove(path)
		if err := in.writeDraft(ctx, path); err != nil {
			return err
		}
	}
	done, err := in.install(ctx, path)
	if err == nil && drafting {
		err = errors.Join(os.Rename(path, in.path), safefile.Sync(in.dir))
	}
	if err != nil {
		return err
	}
	return in.report(done, drafting)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// installed is what there is to tell.
type installed struct {
	publicURL, keys, node, invitation string
}

// install makes what the configuration at path needs and lacks.
func (in *installer) install(ctx context.Context, path string) (done installed, err error) {
	file, err := config.Read(path)
	if err != nil {
		return done, err
	}
	serve, node := settable(serveCommand().Command), settable(nodeCommand().Command)
	settings = config.Load(serve, config.Sources{File: file, Sections: []string{config.Serve}, Environ: os.Environ()})
	ofNode := config.Load(node, config.Sources{File: file, Sections: []string{config.Node}, Environ: os.Environ()})
	done.publicURL, done.keys = strings.TrimRight(valueOf(serve, "public-url"), "/"), valueOf(serve, "keys")
	if err := errors.Join(settings.Err(nil), ofNode.Err(nil)); err != nil {
		return done, err
	} else if done.publicURL == "" || done.keys == "" {
		return done, fmt.Errorf("%s needs public-url and keys under serve", path)
	}
	if err := in.prepareKeys(ctx, done.keys); err != nil {
		return done, err
	} else if err := in.prepareFiles(serve); err != nil {
		return done, err
	} else if err := in.account.check(ctx, path, path != in.path); err != nil {
		return done, err
	}

	finish := planeCommand("finish", "", func(ctx context.Context, plane *controlplane.Plane, _ []string) error {
		if file.Has(config.Node) {
			if done.node, err = in.prepareNode(ctx, plane, node, valueOf(serve, "min-tier")); err != nil {
				return err
			}
		}
		token, err := plane.SetupToken(ctx)
		if token.Reveal() != "" {
			done.invitation = done.publicURL + "/signup?token=" + token.Reveal()
		}
		return err
	})
	if err := runWith(ctx, migrateCommand(), "--config", path, "--if-owner"); err != nil {
		return done, err
	}
	err = runWith(ctx, finish, "--config", path)
	return done, err
}

func valueOf(flags *pflag.FlagSet, name string) string { return flags.Lookup(name).Value.String() }

// runWith runs one of `hutch admin`'s commands in this process.
func runWith(ctx context.Context, cmd *cobra.Command, args ...string) error {
	shareSettings(cmd, serveCommand().Command, nil).SetArgs(args)
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetOut(io.Discard)
	return cmd.ExecuteContext(ctx)
}

func (in *installer) report(done installed, wrote bool) error {
	var text strings.Builder
	if wrote {
		fmt.Fprintf(&text, "Wrote %s.\n", in.path)
	} else {
		fmt.Fprintf(&text, "Kept %s as it is.\n", in.path)
	}
	fmt.Fprintf(&text, "Back %s up, apart from the database: no key, token or secret works without it.\n", done.keys)
	units := "hutch-serve"
	if done.node != "" {
		units, in.notes = units+" hutch-node", append([]string{done.node}, in.notes...)
	}
	if in.path != defaultConfig {
		in.notes = append(in.notes, "The systemd units read "+defaultConfig+": set "+configVariable+"="+in.path+" for them with `systemctl edit`.")
	}
	for _, note := range in.notes {
		fmt.Fprintln(&text, note)
	}
	fmt.Fprintf(&text, "\nStart Hutch:\n\n  sudo systemctl enable --now %s\n\n", units)
	if done.invitation == "" {
		fmt.Fprintf(&text, "Its operator has signed up already, at %s.", done.publicURL)
	} else {
		fmt.Fprintf(&text, "Then sign up as its operator with this link, which works once, for a week:\n\n  %s", done.invitation)
	}
	return cli.PrintResult(map[string]any{"config": in.path, "keys": done.keys, "url": done.publicURL, "invitation": done.invitation, "notes": in.notes}, text.String())
}
