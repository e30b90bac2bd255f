package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hutch.dev/hutch/cmd/hutch/config"
)

// From init's flags to a configuration file.

const draftHead = `# Hutch's configuration. Each setting is a flag of "hutch serve" or "hutch node", and paths are relative to this file.
# After a change, run "hutch serve --check" or "hutch node --check", and restart the service.
version: %d
`

// checkFlags lists what is wrong with them, or with this host, before anything is written.
func (in *installer) checkFlags(ctx context.Context) error {
	flags := settable(in.serve.Command)
	ownTLS := flags.Changed("tls-cert") || flags.Changed("acme")
	if home, err := url.Parse(valueOf(flags, "public-url")); err == nil && ownTLS && !flags.Changed("listen") {
		port := cmp.Or(home.Port(), "443")
		if err = flags.Set("listen", ":"+port); port == "443" && !flags.Changed("redirect-http") {
			err = errors.Join(err, flags.Set("redirect-http", ":80"))
		}
		if err != nil {
			return err
		}
	}
	// With a file, if an empty one, they are held to a file's rules.
	settings = config.Load(flags, config.Sources{File: new(config.File), Environ: os.Environ()})
	if !flags.Changed("keys") {
		settings.Excuse("keys")
	}
	if secretOf(databaseVariable)+secretOf(ownerVariable) == "" {
		settings.Excuse("database-url-file")
	}
	proxies, _ := flags.GetInt("trusted-proxies")
	return settings.Err(errors.Join(
		unless(strings.HasPrefix(valueOf(flags, "public-url"), "https://"), "say where people will reach Hutch, with --public-url https://NAME"),
		unless(ownTLS || proxies > 0, "say where certificates come from, with --tls-cert and --tls-key or with --acme; or give --trusted-proxies 1 for a proxy on this host that has them"),
		unless(!config.HasPassword(valueOf(flags, "upstream-proxy")), "--upstream-proxy has a password, which no configuration file takes: use --upstream-proxy-file"),
		in.account.find(), in.chooseRuntime(ctx, valueOf(flags, "min-tier")), useAWS(in.serve.Command), in.serve.check(ctx),
	))
}

// checkAgainstFile refuses flags that would have changed the file, were it not there.
func (in *installer) checkAgainstFile() error {
	file, err := config.Read(in.path)
	if err != nil {
		return err
	}
	serve, node := settable(serveCommand().Command), settable(nodeCommand().Command)
	config.Load(serve, config.Sources{File: file, Sections: []string{config.Serve, config.Admin}})
	config.Load(node, config.Sources{File: file, Sections: []string{config.Node}})
	var differing []string
	settable(in.serve.Command).VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && !slices.Equal(meaning(flag), meaning(serve.Lookup(flag.Name))) {
			differing = append(differing, "--"+flag.Name)
		}
	})
	dir, _ := filepath.Abs(in.nodeDir)
	for name, differs := range map[string]bool{
		"--no-node":  in.noNode && file.Has(config.Node),
		"--runtime":  in.runtime != "" && (!file.Has(config.Node) || in.runtime != valueOf(node, "runtime")),
		"--data-dir": in.nodeDir != "" && dir != valueOf(node, "data-dir"),
	} {
		if differs {
			differing = append(differing, name)
		}
	}
	slices.Sort(differing)
	return unless(differing == nil, "%s exists and says otherwise than %s, and `hutch init` never changes it: edit it, and run `hutch init` without flags",
		in.path, strings.Join(differing, ", "))
}

// meaning returns a flag's values, with the contents of its files in place of their paths, as they may have been copied.
func meaning(flag *pflag.Flag) []string {
	return config.MapPaths(flag, func(path string) string {
		if data, err := os.ReadFile(path); err == nil {
			return string(bytes.TrimSpace(data))
		}
		path, _ = filepath.Abs(path)
		return path
	})
}

// writeDraft also puts the secrets beside it, and the files that the replica could not read where they are.
func (in *installer) writeDraft(ctx context.Context, path string) (err error) {
	flags := settable(in.serve.Command)
	values := map[string]string{"keys": "keys.json", "security-txt": "security.txt"}
	flags.VisitAll(func(flag *pflag.Flag) {
		if variable := config.SecretVariable(flag); variable != "" {
			if value := strings.TrimSpace(secretOf(variable)); value != "" {
				values[flag.Name] = strings.TrimSuffix(flag.Name, "-file")
				err = errors.Join(err, writeFile(filepath.Join(in.dir, values[flag.Name]), []byte(value+"\n"), 0o600))
			}
		} else if flag.Changed {
			count := 0
			values[flag.Name] = config.YAML(flag, config.MapPaths(flag, func(path string) string {
				count++
				path, bad := in.adopt(ctx, flag, count, path)
				err = errors.Join(err, bad)
				return path
			}))
		}
	})
	if err == nil && values["database-url-file"] == "" {
		err = in.prepareLocalDatabase(ctx, values)
	}
	if err != nil {
		return err
	}

	var text strings.Builder
	fmt.Fprintf(&text, draftHead, config.Version)
	section := func(name, comment string, values map[string]string, has func(string) bool) {
		fmt.Fprintf(&text, "\n%s%s:\n", comment, name)
		for _, key := range slices.SortedFunc(maps.Keys(values), byTopic) {
			if has(key) {
				fmt.Fprintf(&text, "  %s: %s\n", key, values[key])
			}
		}
	}
	const owner = "database-owner-url-file"
	section(config.Serve, "", values, func(key string) bool { return key != owner })
	if values[owner] != "" {
		section(config.Admin, "# Only root can read this, so that a replica can't change the audit trail.\n", values, func(key string) bool { return key == owner })
	}
	if !in.noNode {
		shared := withOutbound(new(cobra.Command))
		addSecrets(shared)
		values["runtime"] = in.runtime
		if in.nodeDir != "" {
			dir, _ := filepath.Abs(in.nodeDir)
			values["data-dir"] = config.Quote(dir)
		}
		section(config.Node, "", values, func(key string) bool {
			return shared.Flags().Lookup(key) != nil || slices.Contains([]string{"runtime", "data-dir", "log-format", "otlp-endpoint", "otlp-headers-file"}, key)
		})
	}
	return writeFile(path, []byte(text.String()), 0o644)
}

// byTopic puts first what a reader looks for first.
func byTopic(a, b string) int {
	last := []string{"runtime", "min-tier", "redirect-http", "listen", "preview-url", "public-url"}
	return cmp.Or(slices.Index(last, b)-slices.Index(last, a), strings.Compare(a, b))
}
