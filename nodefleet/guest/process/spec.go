package process

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/spawn"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// spec works out what to run for req. The caller holds mu.
func (t *Table) spec(req *guestproto.Request, user *account.User) (*spawn.Spec, error) {
	spec := &spawn.Spec{
		Argv: req.Argv, Dir: user.Abs(req.Cwd), Terminal: req.Terminal != nil,
		UID: user.UID, GID: user.GID, Groups: user.Groups, CPUs: t.CPUs, Cgroup: t.Work,
	}
	if t.Gauge.Crowded() {
		spec.Cgroup = t.Rescue
	}

	env := map[string]string{"PATH": defaultPath, "HOME": user.Home, "USER": user.Name, "LOGNAME": user.Name}
	if user.Shell != "" {
		env["SHELL"] = user.Shell
	}
	if req.Terminal != nil {
		env["TERM"] = "xterm-256color"
	}
	given := map[string]string{}
	for _, layer := range []map[string]string{t.Image.Env, t.env, req.Env} {
		maps.Copy(given, layer)
	}
	if _, own := req.Env["TRACEPARENT"]; !own && req.Traceparent != "" {
		given["TRACEPARENT"] = req.Traceparent
	}
	maps.Copy(env, given)

	if len(req.Argv) == 0 {
		spec.Argv = []string{"/bin/sh", "-c", req.Shell}
		if bash := lookPath("bash", defaultPath, "/"); bash != "" {
			env[restoreVariable] = restoreScript(given, env)
			spec.Argv = []string{bash, "-l", "-c", restorePrefix + req.Shell}
		} else if _, err := os.Stat(spec.Argv[0]); err != nil {
			return nil, fault.New(fault.CommandNotFound, "the sandbox has no shell").
				Because("Its image has neither bash nor /bin/sh.").Remedy("Pass the program and its arguments as a list.")
		}
	}
	if spec.Path = lookPath(spec.Argv[0], env["PATH"], spec.Dir); spec.Path == "" {
		return nil, fault.New(fault.CommandNotFound, "%.200s: command not found", spec.Argv[0]).
			Because("No executable of that name is in PATH (%.1000s).", env["PATH"])
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		spec.Env = append(spec.Env, name+"="+env[name])
	}
	return spec, nil
}

// lookPath returns the program that name stands for, or "".
func lookPath(name, search, dir string) string {
	if strings.Contains(name, "/") {
		return name
	}
	for entry := range strings.SplitSeq(search, ":") {
		if !path.IsAbs(entry) {
			entry = path.Join(dir, entry)
		}
		candidate := path.Join(entry, name)
		if info, err := os.Stat(candidate); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return candidate
		}
	}
	return ""
}
