// Package template keeps the read-only trees of the built-in templates.
//
// A cache directory holds DIGEST/rootfs and DIGEST/template.json for each, and a symlink from each name to its
// current digest. A tree never changes once it is there, so a rebuild doesn't disturb running sandboxes.
package template

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"hutch.dev/hutch/internal/guestproto"
)

const (
	manifestFile    = "template.json"
	manifestVersion = 1
)

// Template is a built template.
type Template struct {
	Version int                `json:"version"`
	Name    string             `json:"name"`
	Digest  string             `json:"digest"`
	Image   guestproto.Image   `json:"image"`
	Startup guestproto.Startup `json:"startup,omitzero"`
	// Recipe is a digest of how it was built, which tells when to build it again.
	Recipe string `json:"recipe"`

	RootFS string `json:"-"`
}

// Cache is a directory of templates.
type Cache string

// DefaultCache is shared by every data directory of a host, so that only the first start needs the network.
const DefaultCache Cache = "/var/cache/hutch/templates"

// Find returns the template with the given name or digest.
func (c Cache) Find(ref string) (*Template, error) {
	if !filepath.IsLocal(ref) {
		return nil, fs.ErrNotExist
	}
	path := filepath.Join(string(c), ref, manifestFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var t Template
	if err := json.Unmarshal(data, &t); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if t.Version != manifestVersion {
		return nil, fmt.Errorf("%s has version %d, and this Hutch reads %d", path, t.Version, manifestVersion)
	}
	t.RootFS = filepath.Join(string(c), t.Digest, "rootfs")
	return &t, nil
}

// Digests returns those of all the templates in the cache, earlier builds included.
func (c Cache) Digests() (digests []string) {
	entries, _ := os.ReadDir(string(c))
	for _, entry := range entries {
		if entry.IsDir() {
			digests = append(digests, entry.Name())
		}
	}
	return digests
}
