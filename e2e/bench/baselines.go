package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"hutch.dev/hutch/nodefleet/template"
)

// The baselines run the command from the base template's tree, as Hutch does.

// program returns a contender that runs a program, with no pipes for it to pay for.
func program(name string, args ...string) (contender, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return nil, fmt.Errorf("%w: `./task bench` installs it", err)
	}
	return func(ctx context.Context) (func() error, error) {
		cmd := exec.CommandContext(ctx, path, args...)
		cmd.Stderr = os.Stderr
		return nil, cmd.Run()
	}, nil
}

func bubblewrap() (contender, error) {
	base, err := template.DefaultCache.Find(template.Base)
	if err != nil {
		return nil, err
	}
	return program("bwrap", append([]string{"--unshare-all", "--ro-bind", base.RootFS, "/", "--proc", "/proc", "--dev", "/dev"}, command...)...)
}

// bareRunsc leaves out cgroups, a network and an overlay, all of which would make it slower.
var bareRunsc = []string{"--ignore-cgroups", "--network=none", "--overlay2=none"}

// container runs command under runc or runsc.
func container(dir, name string, flags ...string) (contender, error) {
	dir, err := bundle(dir, name, command...)
	if err != nil {
		return nil, err
	}
	return program(name, append(flags, "--root", filepath.Join(dir, "state"), "run", "--bundle", dir, filepath.Base(dir))...)
}

// bundle returns a new directory with the configuration that `PROGRAM spec` writes, without a terminal.
func bundle(dir, name string, argv ...string) (string, error) {
	base, err := template.DefaultCache.Find(template.Base)
	if err != nil {
		return "", err
	}
	if dir, err = os.MkdirTemp(dir, "hutch-"+name); err != nil {
		return "", err
	}
	if out, err := exec.CommandContext(context.Background(), name, "spec", "--bundle", dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s spec: %w: %s", name, err, out)
	}
	path := filepath.Join(dir, "config.json")
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	var config map[string]any
	if err := json.Unmarshal(data, &config); err != nil {
		return "", err
	}
	process := config["process"].(map[string]any)
	process["terminal"], process["args"] = false, argv
	config["root"] = map[string]any{"path": base.RootFS, "readonly": true}
	data, _ = json.Marshal(config)
	return dir, os.WriteFile(path, data, 0o600)
}
