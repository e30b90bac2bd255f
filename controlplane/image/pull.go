package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/keyed"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/secret"
)

// Puller gets images from registries, for all of a replica's orgs.
type Puller struct {
	network *outbound.Network
	mirrors []Mirror
	flights keyed.Flights[string, *Image]
	// layers are by scope.
	layers keyed.Turns[string]
}

// NewPuller returns one that asks mirrors first, in order.
func NewPuller(network *outbound.Network, mirrors []Mirror) *Puller {
	return &Puller{network: network, mirrors: mirrors, layers: keyed.Turns[string]{Width: limits.Pulls}}
}

// Pull is one request for an image.
type Pull struct {
	Reference
	Org *store.Org
	// Grants are the private ranges that the registry, its token service and its redirects may be in.
	Grants []netip.Prefix
	// Login is USER:PASSWORD, or empty.
	Login secret.String
	// Note, if set, is told of each layer that is fetched. It is called from several goroutines.
	Note func(text string)
}

const (
	layersAtOnce = 3
	layerTries   = 3
)

// Pull returns a saved image. A tag is looked up every time, and a digest that the org has is not.
func (p *Puller) Pull(ctx context.Context, want Pull) (*Image, error) {
	key := want.Org.Name(fmt.Sprintln(want.Name(), want.Grants, want.Login.Reveal()))
	return p.flights.Do(ctx, key, func() (*Image, error) {
		var skipped error
		// A mirror is not for the registry's secrets, and has nothing that needs one.
		for _, mirror := range p.mirrors {
			if ref := mirror.serve(want.Reference); ref != nil && want.Login.Reveal() == "" {
				i, err := p.from(ctx, want, ref, p.network.DialOwn)
				if code := fault.From(err).Code; code != fault.RegistryUnavailable && code != fault.ImageNotFound && code != fault.ImageDenied {
					return i, err
				}
				skipped = err
			}
		}
		i, err := p.from(ctx, want, want.Reference.Reference, p.network.DialContext(func(addr netip.Addr) error { return p.network.Check(addr, want.Grants) }))
		if e := fault.From(err); e.Code == fault.RegistryUnavailable && skipped != nil {
			return nil, e.Because("%s The operator's mirror was asked first: %s.", e.Cause, fault.From(skipped).Message)
		}
		return i, err
	})
}

// pulling is a pull from one place.
type pulling struct {
	Pull
	puller *Puller
	client *remote.Puller
	from   name.Repository
	// fetched bounds all the layers together, before the last has arrived.
	fetched atomic.Int64
}

func (p *Puller) from(ctx context.Context, want Pull, ref name.Reference, dial Dialer) (_ *Image, err error) {
	connections, login := NewTransport(dial, p.network.Roots()), authn.Anonymous
	defer connections.CloseIdleConnections()
	if user, password, ok := strings.Cut(strings.TrimSpace(want.Login.Reveal()), ":"); ok {
		login = &authn.Basic{Username: user, Password: password}
	}
	g := &pulling{Pull: want, puller: p, from: ref.Context()}
	g.client, err = remote.NewPuller(remote.WithTransport(polite{connections, login != authn.Anonymous}), remote.WithAuth(login),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}), remote.WithUserAgent("hutch"),
		remote.WithRetryStatusCodes(), remote.WithRetryPredicate(func(error) bool { return false }))
	if err != nil {
		return nil, err
	}
	digest := ref.Identifier()
	if _, pinned := ref.(name.Digest); !pinned {
		if digest, err = g.lookUp(ctx, ref); err != nil {
			return nil, g.explain(ctx, err)
		}
	}
	memo := "pulled " + want.Context().Name() + "@" + digest
	if object, err := want.Org.Recall(ctx, memo); err != nil {
		return nil, err
	} else if object != "" {
		if i, err := Load(ctx, want.Org, object); !fault.Is(err, fault.StoreDamaged) {
			return i, err
		}
	}
	i, err := g.fetch(ctx, digest)
	if err == nil {
		err = i.Save(ctx, want.Org)
	}
	if err != nil {
		return nil, err
	}
	return i, want.Org.Remember(ctx, memo, i.Object)
}

// lookUp asks with HEAD, which registries don't count as a pull. Some don't answer that with a digest.
func (g *pulling) lookUp(ctx context.Context, ref name.Reference) (string, error) {
	head, err := g.client.Head(ctx, ref)
	if err == nil {
		return head.Digest.String(), nil
	} else if refusal, ok := errors.AsType[*transport.Error](err); ok && refusal.StatusCode != http.StatusMethodNotAllowed {
		return "", err
	}
	whole, err := g.client.Get(ctx, ref)
	if err != nil {
		return "", err
	}
	return whole.Digest.String(), nil
}

func (g *pulling) describe(ctx context.Context, digest string) (*v1.Manifest, []byte, error) {
	found, err := g.client.Get(ctx, g.from.Digest(digest))
	if err != nil {
		return nil, nil, err
	}
	remoteImage, err := found.Image()
	if err != nil {
		return nil, nil, err
	}
	m, err := remoteImage.Manifest()
	if err != nil {
		return nil, nil, err
	}
	config, err := remoteImage.RawConfigFile()
	return m, config, err
}

func (g *pulling) fetch(ctx context.Context, digest string) (*Image, error) {
	m, data, err := g.describe(ctx, digest)
	if err != nil {
		return nil, g.explain(ctx, err)
	}
	config, err := parseConfig(data, len(m.Layers))
	if err != nil {
		return nil, err
	}
	var declared int64
	for _, l := range m.Layers {
		if declared += min(max(l.Size, 0), limits.ImageBytes+1); declared > limits.ImageBytes {
			return nil, invalid("the image is over %d GiB", limits.ImageBytes/limits.GiB)
		}
	}
	i := &Image{Config: config.Config, Layers: make([]Layer, len(m.Layers))}
	// Nothing of a stranger's runs unasked.
	i.SetStartup(guestproto.Startup{})
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(layersAtOnce)
	for n, blob := range m.Layers {
		i.Layers[n].Digest = cmp.Or(config.RootFS.DiffIDs[n], "none")
		group.Go(func() error { return within(g.ensure(ctx, &i.Layers[n], blob), "layer %d of %s", n+1, g.String()) })
	}
	return i, group.Wait()
}

// ensure fetches a layer, unless the org has it or gets it meanwhile.
func (g *pulling) ensure(ctx context.Context, l *Layer, blob v1.Descriptor) error {
	if found, err := l.find(ctx, g.Org); found || err != nil {
		return err
	}
	return g.Org.Alone(ctx, l.Object(g.Org), func() error {
		if found, err := l.find(ctx, g.Org); found || err != nil {
			return err
		}
		done, err := g.puller.layers.Take(ctx, g.Org.Scope)
		if err != nil {
			return err
		}
		defer done()
		if g.Note != nil {
			g.Note(fmt.Sprintf("Fetching %.19s, %.1f MiB", blob.Digest, float64(blob.Size)/limits.MiB))
		}
		for try := 1; ; try++ {
			broke, err := g.download(ctx, l, blob)
			if err == nil && g.fetched.Add(l.Size) > limits.ImageBytes {
				return invalid("with it, the image unpacks to over %d GiB", limits.ImageBytes/limits.GiB)
			} else if !broke || try == layerTries {
				return err
			}
		}
	})
}

// download goes by digest alone. A manifest can also give addresses, which are not followed.
func (g *pulling) download(ctx context.Context, l *Layer, blob v1.Descriptor) (broke bool, err error) {
	remoteLayer, err := g.client.Layer(context.WithValue(ctx, bulkKey{}, true), g.from.Digest(blob.Digest.String()))
	if err != nil {
		return false, g.explain(ctx, err)
	}
	body, err := remoteLayer.Compressed()
	if err != nil {
		return false, g.explain(ctx, err)
	}
	defer body.Close()
	watched := &watchedBody{Reader: body}
	if err = l.put(ctx, g.Org, watched); watched.failure != nil && err != nil {
		return ctx.Err() == nil, g.explain(ctx, watched.failure)
	}
	return false, err
}

// watchedBody keeps the network's failure from being taken for the layer's.
type watchedBody struct {
	io.Reader
	failure error
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && err != io.EOF {
		b.failure = err
	}
	return n, err
}

// explain quotes nothing that a registry has said, which could repeat a password.
func (g *pulling) explain(ctx context.Context, err error) error {
	what, text := g.String(), err.Error()
	if _, forbidden := errors.AsType[*outbound.Forbidden](err); forbidden {
		return fault.New(fault.ImageDenied, "the registry of %s is closed to this org: %s", what, outbound.Explain(err)).
			Because("Hutch fetches for an org only from public addresses, and from ranges that the operator has opened to it.").
			Remedy("Have the operator run `hutch admin grant`, or start `hutch dev` with --allow-private.")
	}
	unavailable := func(format string, args ...any) error {
		return fault.New(fault.RegistryUnavailable, "%s can't be fetched: %s", what, fmt.Sprintf(format, args...))
	}
	refusal, answered := errors.AsType[*transport.Error](err)
	_, oversized := errors.AsType[*http.MaxBytesError](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case answered && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden):
		return fault.New(fault.ImageDenied, "the registry refuses access to %s", what).Because("It is private or doesn't exist, or the password is wrong.")
	case answered && refusal.StatusCode == http.StatusNotFound:
		return fault.New(fault.ImageNotFound, "the registry has no %s", what)
	case answered:
		return unavailable("its registry answered %d", refusal.StatusCode)
	case oversized:
		return invalid("the manifest or the configuration of %s is over %d MiB", what, limits.ImageConfig/limits.MiB)
	case errors.Is(err, remote.ErrSchema1):
		return invalid("%s has a manifest of schema 1, which Docker has given up too", what)
	// The library gives these no types.
	case strings.Contains(text, "no child with platform"):
		return fault.New(fault.ImageNotFound, "%s has no image for linux/%s", what, runtime.GOARCH)
	case strings.Contains(text, "error verifying") || strings.Contains(text, "does not match requested digest"):
		return invalid("what the registry sent of %s does not have its digest", what)
	case errors.Is(err, errCleartext) && strings.Contains(text, "HTTP response to HTTPS client"):
		return fault.New(fault.ImageDenied, "the registry of %s has no TLS, without which its secret isn't sent", what).Remedy("Serve the registry with TLS.")
	}
	return unavailable("%s", outbound.Explain(err))
}
