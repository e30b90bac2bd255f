package controlplane

import (
	"strings"

	"hutch.dev/hutch/internal/limits"
)

// IsLocalPath reports whether a browser can only take path for one on the same origin. Browsers take a backslash before the
// query for a slash, and drop tabs and newlines.
func IsLocalPath(path string) bool {
	route, _, _ := strings.Cut(path, "?")
	return strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") && !strings.Contains(route, `\`) &&
		!strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' || r >= 0x7f })
}

// LocalPath returns path if a preview's visitor may be sent back to it, and else "/".
func LocalPath(path string) string {
	if len(path) > limits.ReturnPath || !IsLocalPath(path) {
		return "/"
	}
	return path
}
