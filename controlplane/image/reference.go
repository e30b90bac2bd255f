package image

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// Reference names an image in a registry.
type Reference struct{ name.Reference }

// ParseReference reads one as Docker does.
func ParseReference(text string) (Reference, error) {
	refuse := func(why string) error {
		return fault.New(fault.InvalidArgument, "the image's name %s", why).Remedy("Write it as Docker does: python:3.12, or REGISTRY/NAME:TAG.")
	}
	text = strings.TrimSpace(text)
	// Such text may hold a password, so it isn't quoted.
	if before, _, _ := strings.Cut(text, "/"); strings.Contains(text, "://") || before != text && strings.Contains(before, "@") {
		return Reference{}, refuse("is written as a URL")
	} else if len(text) > limits.ImageRef {
		return Reference{}, refuse(fmt.Sprintf("is over %d bytes long", limits.ImageRef))
	}
	if host, rest, found := strings.Cut(text, "/"); found && strings.ContainsAny(host, ".:") {
		text = strings.ToLower(host) + "/" + rest
	}
	ref, err := name.ParseReference(text)
	if err != nil || strings.Contains("/"+ref.Context().RepositoryStr()+"/", "/../") {
		return Reference{}, refuse(fmt.Sprintf("%q can't be read", text))
	}
	return Reference{ref}, nil
}

// Hosts returns the names that its registry goes by, each as HOST or HOST:PORT.
func (r Reference) Hosts() []string {
	if host := r.Context().RegistryStr(); host != name.DefaultRegistry {
		return []string{host}
	}
	return []string{"docker.io", name.DefaultRegistry, "registry-1.docker.io"}
}

// Mirror is a registry that is asked before another.
type Mirror struct {
	of, prefix string
	registry   name.Registry
}

// ParseMirror reads REGISTRY=[http://]HOST[:PORT][/PREFIX].
func ParseMirror(text string) (Mirror, error) {
	of, to, _ := strings.Cut(strings.ToLower(text), "=")
	to, plain := strings.CutPrefix(strings.TrimPrefix(strings.TrimSpace(to), "https://"), "http://")
	host, prefix, _ := strings.Cut(to, "/")
	options := []name.Option{name.StrictValidation}
	if plain {
		options = append(options, name.Insecure)
	}
	origin, originErr := name.NewRegistry(strings.TrimSpace(of), name.StrictValidation)
	registry, err := name.NewRegistry(host, options...)
	if err != nil || originErr != nil {
		return Mirror{}, errors.New("a registry's mirror is written REGISTRY=HOST[:PORT][/PREFIX], as in docker.io=mirror.example.com")
	}
	return Mirror{origin.RegistryStr(), strings.Trim(prefix, "/"), registry}, nil
}

// serve returns where the mirror has ref, or nil if it isn't that registry's.
func (m Mirror) serve(ref Reference) name.Reference {
	if ref.Context().RegistryStr() != m.of {
		return nil
	}
	repository := m.registry.Repo(m.prefix, ref.Context().RepositoryStr())
	if _, pinned := ref.Reference.(name.Digest); pinned {
		return repository.Digest(ref.Identifier())
	}
	return repository.Tag(ref.Identifier())
}
