package image

import (
	"slices"
	"strings"
	"testing"

	"hutch.dev/hutch/internal/fault"
)

// What is judged and what is pulled must be one image.
func FuzzReference(f *testing.F) {
	for _, seed := range []string{"python:3.12", " Registry.Example:5000/a/b@sha256:" + strings.Repeat("0", 64), "a/../b", "me:password@registry.example/a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := ParseReference(text)
		if err != nil {
			if !fault.Is(err, fault.InvalidArgument) {
				t.Fatal(err)
			}
			return
		}
		if strings.ContainsAny(ref.Context().RegistryStr(), "/@?# ") || slices.Contains(strings.Split(ref.Context().RepositoryStr(), "/"), "..") {
			t.Fatalf("%q is taken as %q at %q", text, ref.Context().RepositoryStr(), ref.Hosts())
		}
	})
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte(`{"os": "linux", "config": {"Env": ["A=b"], "User": "1:2", "Cmd": ["a"]}, "rootfs": {"diff_ids": ["sha256:0"]}}`), 1)
	f.Fuzz(func(t *testing.T, data []byte, layers int) {
		config, err := parseConfig(data, layers)
		if err != nil && fault.From(err).Code == fault.Internal || err == nil && len(config.RootFS.DiffIDs) != layers {
			t.Fatalf("%+v, %v", config, err)
		}
	})
}
