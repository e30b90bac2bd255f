package process

import (
	"maps"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/limits"
)

// A login shell's profile overwrites variables, PATH above all. So a shell string is preceded by a script that
// puts back those that the image, the sandbox or the command gave. The script travels in a variable, which keeps
// values out of argv and the command's line numbers true.
const (
	restoreVariable = "HUTCH_LOGIN"
	restorePrefix   = `eval "$` + restoreVariable + `"; `
)

// mergePath follows an assignment of the given PATH to __hutch_path. Directories that the profile put before
// the system's stay in front (~/.local/bin, a version manager); its other additions go last.
const mergePath = `__hutch_first=; __hutch_last=; __hutch_seen=; __hutch_rest=$PATH:
while [ -n "$__hutch_rest" ]; do
__hutch_dir=${__hutch_rest%%:*}; __hutch_rest=${__hutch_rest#*:}
case ":$__hutch_path:" in *":$__hutch_dir:"*) __hutch_seen=1; continue;; esac
case ":` + defaultPath + `:" in *":$__hutch_dir:"*) __hutch_seen=1;; esac
if [ -n "$__hutch_seen" ]; then __hutch_last+=:$__hutch_dir; else __hutch_first+=$__hutch_dir:; fi
done
export PATH=$__hutch_first$__hutch_path$__hutch_last
unset ${!__hutch_@} ` + restoreVariable

// restoreScript returns the script for a shell whose environment is env, of which given was asked for.
func restoreScript(given, env map[string]string) string {
	var script strings.Builder
	for _, name := range slices.Sorted(maps.Keys(given)) {
		// The script must fit in one variable itself. What is left out is still inherited.
		if line := "export " + name + "=" + quote(given[name]) + " 2>/dev/null\n"; name != "PATH" && shellName(name) &&
			script.Len()+len(line) < limits.Argument/2 {
			script.WriteString(line)
		}
	}
	return script.String() + "__hutch_path=" + quote(env["PATH"]) + "\n" + mergePath
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

func shellName(name string) bool {
	for i, r := range name {
		letter := r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		if !letter && (i == 0 || r < '0' || r > '9') {
			return false
		}
	}
	return name != ""
}
