package controlplane

import (
	"context"
	"encoding/json"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/controlplane/store"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// stored is an image in an org's store, and what a node is told of it.
type stored struct {
	*image.Image
	message *nodev1.Template
}

func newStored(org *store.Org, i *image.Image, buildStep bool) *stored {
	message := &nodev1.Template{Scope: org.Scope, Build: buildStep}
	message.Image, _ = json.Marshal(i.Guest())
	message.Startup, _ = json.Marshal(i.Startup())
	for _, l := range i.Layers {
		message.Layers = append(message.Layers, &nodev1.ImageLayer{Digest: l.Digest, Space: l.Space})
	}
	return &stored{i, message}
}

// layersAtOnce go to a node for one sandbox.
const layersAtOnce = 3

// load sends a node the layers of an image that it lacks. A node has no store key, and no access to the store.
func (p *Plane) load(ctx context.Context, node *fleet.Node, orgID string, s *stored) error {
	missing, err := node.MissingLayers(ctx, s.message)
	if err != nil || len(missing) == 0 {
		return err
	}
	org, err := p.store.Org(ctx, orgID)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(layersAtOnce)
	for i, l := range s.Layers {
		if !slices.Contains(missing, l.Digest) {
			continue
		}
		group.Go(func() error {
			_, err := p.loads.Do(ctx, node.Name+" "+l.Object(org), func() (struct{}, error) {
				// Its record again, as that of a damaged layer is replaced.
				fresh, err := image.LoadLayer(ctx, org, l.Object(org))
				if err != nil {
					return struct{}{}, err
				}
				return struct{}{}, image.Pipe(
					func(to io.Writer) error { return fresh.WriteArchive(ctx, org, to) },
					func(from io.Reader) error { return node.PutLayer(ctx, s.message.Scope, s.message.Layers[i], from) })
			})
			return err
		})
	}
	return group.Wait()
}

// reload is load for a sandbox that has to start again from its files.
func (p *Plane) reload(ctx context.Context, node *fleet.Node, row db.Sandbox) error {
	s, err := p.storedImage(ctx, row.OrgID, row.TemplateObject)
	if err != nil {
		return err
	}
	return p.load(ctx, node, row.OrgID, s)
}
