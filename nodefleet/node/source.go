package node

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cache"
	"hutch.dev/hutch/nodefleet/cores"
	"hutch.dev/hutch/nodefleet/template"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// image is a tenant's template, as a claim keeps it.
type image struct {
	Scope   string             `json:"scope"`
	Layers  []string           `json:"layers"`
	Config  guestproto.Image   `json:"config"`
	Startup guestproto.Startup `json:"startup,omitzero"`
	Build   bool               `json:"build,omitempty"`
	// Limited means that its org has totals, which its pools must fit in.
	Limited bool `json:"-"`
}

func imageOf(t *nodev1.Template) (*image, error) {
	if t == nil {
		return nil, nil
	}
	i := &image{Scope: t.Scope, Build: t.Build}
	for _, layer := range t.Layers {
		i.Layers = append(i.Layers, layer.Digest)
	}
	return i, errors.Join(json.Unmarshal(t.Image, &i.Config), json.Unmarshal(t.Startup, &i.Startup))
}

// kind is all that tells unclaimed boxes apart.
type kind struct {
	kindKey
	// image is nil for a built-in template.
	image *image
	// seat is that of the sandbox that a box is started for, and never a pool's.
	seat *cores.Seat
}

type kindKey struct {
	scope, digest string
	size          box.Size
}

func (c claim) kind() kind {
	k := kind{kindKey{digest: c.Template, size: c.Size}, c.Image, c.seat}
	if c.Image != nil {
		k.scope = c.Image.Scope
	}
	return k
}

// source is the template's part of a box.
type source struct {
	box.Spec
	startup guestproto.Startup
}

func (n *Node) hold(i *image) (*cache.Lease, error) {
	if i == nil {
		return nil, nil
	}
	return n.cache.Hold(i.Scope, i.Layers...)
}

func (n *Node) source(ctx context.Context, of kind, lease *cache.Lease) (source, error) {
	if i := of.image; i != nil {
		drive, err := lease.Drive(ctx, i.Config.WorkDir)
		return source{box.Spec{Size: of.size, Drive: drive, Image: i.Config, Build: i.Build}, i.Startup}, err
	}
	t, err := n.Templates.Find(of.digest)
	if err != nil {
		return source{}, err
	}
	return source{box.Spec{Size: of.size, RootFS: t.RootFS, Image: t.Image}, t.Startup}, nil
}

// builtins returns the digests of those that the node can run, by name.
func (n *Node) builtins() map[string]string {
	digests := map[string]string{n.base.Name: n.base.Digest}
	others := []string{template.Browser, template.Python}
	if slices.Contains(n.info.Capabilities, box.Docker) {
		others = append(others, template.Docker)
	}
	for _, name := range others {
		if t := n.Templates.Current(name); t != nil {
			digests[t.Name] = t.Digest
		}
	}
	return digests
}
