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

// Both baselines run the command from the base template's tree, as Hutch does.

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

// runc runs the configuration that `runc spec` writes, without a terminal.
func runc(dir string) (contender, error) {
	base, err := template.DefaultCache.Find(template.Base)
	if err != nil {
		return nil, err
	}
	if out, err := exec.CommandContext(context.Background(), "runc", "spec", "--bundle", dir).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("runc spec: %w: %s", err, out)
	}
	path := filepath.Join(dir, "config.json")
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var config map[string]any
	if err := json.Unmarshal(data, &config); err != nil {
		return nil, err
	}
	process := config["process"].(map[string]any)
	process["terminal"], process["args"] = false, command
	config["root"] = map[string]any{"path": base.RootFS, "readonly": true}
	data, _ = json.Marshal(config)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return nil, err
	}
	return program("runc", "--root", filepath.Join(dir, "runc"), "run", "--bundle", dir, filepath.Base(dir))
}
