package fleet

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"hutch.dev/hutch/internal/guestproto"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// checkPatience has room for a node to read a large template from its disk.
const checkPatience = 15 * time.Minute

// MissingLayers returns the digests of a template's layers that the node has no sound copy of.
func (n *Node) MissingLayers(ctx context.Context, t *nodev1.Template) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, checkPatience)
	defer cancel()
	res, err := n.rpc.CheckLayers(ctx, &nodev1.CheckLayersRequest{Template: t})
	return res.GetMissing(), n.explain(err)
}

// PutLayer gives the node a layer's uncompressed archive. It may not read that, if it has it by now.
func (n *Node) PutLayer(ctx context.Context, scope string, layer *nodev1.ImageLayer, archive io.Reader) error {
	return n.put(ctx, fmt.Sprintf("/layers/%s/%s?space=%d", scope, layer.Digest, layer.Space), archive)
}

func (n *Node) put(ctx context.Context, path string, body io.Reader) error {
	put, err := http.NewRequestWithContext(ctx, http.MethodPut, "https://"+n.address+path, io.NopCloser(body))
	if err != nil {
		return err
	}
	put.Header.Set("Expect", "100-continue")
	res, err := n.send(put)
	if err != nil {
		return err
	}
	return res.Body.Close()
}

// DropScope has the node remove all that it caches under a scope.
func (n *Node) DropScope(ctx context.Context, scope string) error {
	ctx, cancel := context.WithTimeout(ctx, lifecyclePatience)
	defer cancel()
	_, err := n.rpc.DropScope(ctx, &nodev1.DropScopeRequest{Scope: scope})
	return n.explain(err)
}

// Changes writes what a build's sandbox has changed, as a layer that is yet to be checked.
func (n *Node) Changes(ctx context.Context, sandboxID string, skip []string, to io.Writer) error {
	return n.read(ctx, "/changes/"+sandboxID+"?"+url.Values{"skip": skip}.Encode(), to, nil)
}

// Builtin writes a built-in template as a layer, and returns its settings.
func (n *Node) Builtin(ctx context.Context, digest string, to io.Writer) (image guestproto.Image, startup guestproto.Startup, err error) {
	err = n.read(ctx, "/builtin/"+url.PathEscape(digest), to, func(reply *guestproto.Reply) error {
		if reply.Image != nil && reply.Startup != nil {
			image, startup = *reply.Image, *reply.Startup
		}
		return nil
	})
	return image, startup, err
}

func (n *Node) read(ctx context.Context, path string, to io.Writer, reply func(*guestproto.Reply) error) error {
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+n.address+path, nil)
	if err != nil {
		return err
	}
	res, err := n.send(get)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	return guestproto.Receive(res.Body, guestproto.Handlers{Reply: reply, Data: func(data []byte) error {
		_, err := to.Write(data)
		return err
	}})
}
