package netpolicy

import (
	"maps"
	"slices"
)

// presets are stored by name, so a change here reaches every sandbox. docs/network.md lists them.
var presets = map[string][]string{
	"pypi":   {"pypi.org", "files.pythonhosted.org"},
	"npm":    {"registry.npmjs.org", "registry.yarnpkg.com"},
	"debian": {"deb.debian.org", "security.debian.org"},
	"ubuntu": {"archive.ubuntu.com", "security.ubuntu.com", "ports.ubuntu.com"},
	"alpine": {"dl-cdn.alpinelinux.org"},
	"go":     {"proxy.golang.org", "sum.golang.org"},
	"crates": {"index.crates.io", "static.crates.io"},
	"github": {
		"github.com", "api.github.com", "codeload.github.com", "raw.githubusercontent.com",
		"objects.githubusercontent.com", "release-assets.githubusercontent.com",
	},
}

// PackagePresets are those of package registries, which a build may reach unasked.
var PackagePresets = []string{"alpine", "crates", "debian", "go", "npm", "pypi", "ubuntu"}

// PresetNames returns every preset's name, sorted.
func PresetNames() []string { return slices.Sorted(maps.Keys(presets)) }

// suggest returns what to allow for t: its preset if it has one, as a tool needs all of that.
func suggest(t Target) string {
	for name, hosts := range presets {
		if !t.UDP && slices.Contains(hosts, t.Name) {
			return name
		}
	}
	return t.String()
}
