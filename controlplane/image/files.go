package image

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/layer"
	"hutch.dev/hutch/internal/limits"
)

// Files reads a stack of layers where they are stored. One caller uses it at a time.
type Files struct {
	*layer.Tree
	org    *store.Org
	ctx    context.Context
	layers []Layer
	blobs  map[int]*store.Blob
	// warm are the blobs that were read last, and have chunks in memory.
	warm []*store.Blob
}

const warmBlobs = 4

// OpenFiles returns those of some layers, to be read while ctx lasts.
func OpenFiles(ctx context.Context, org *store.Org, layers ...Layer) (*Files, error) {
	f := &Files{Tree: layer.NewTree(), org: org, ctx: ctx, blobs: map[int]*store.Blob{}}
	return f, f.Grow(layers)
}

// Grow takes the stack that f has, and more on top.
func (f *Files) Grow(layers []Layer) error {
	for _, l := range layers[len(f.layers):] {
		index, err := l.index(f.ctx, f.org)
		if err == nil {
			err = f.Apply(index)
		}
		if err != nil {
			return err
		}
		f.layers = append(f.layers, l)
	}
	return nil
}

// Open returns a file's content.
func (f *Files) Open(n *layer.Node) (_ io.Reader, err error) {
	if n.Size == 0 {
		return strings.NewReader(""), nil
	}
	blob := f.blobs[n.Layer]
	if blob == nil {
		if blob, err = f.org.OpenBlob(f.ctx, f.layers[n.Layer].Archive); err != nil {
			return nil, err
		}
		f.blobs[n.Layer] = blob
	}
	if !slices.Contains(f.warm, blob) {
		if f.warm = append(f.warm, blob); len(f.warm) > warmBlobs {
			f.warm[0].Forget()
			f.warm = f.warm[1:]
		}
	}
	// From its header, which may describe holes.
	archive := tar.NewReader(io.NewSectionReader(blob, n.Offset, f.layers[n.Layer].Size-n.Offset))
	if _, err := archive.Next(); err != nil && !errors.Is(err, tar.ErrInsecurePath) {
		return nil, err
	}
	return archive, nil
}

// ReadFile returns a small file's content, or nil if no file is at that path.
func (f *Files) ReadFile(name string) ([]byte, error) {
	_, n, err := f.Resolve(name)
	if err != nil || n == nil || n.Kind != layer.File {
		return nil, nil //nolint:nilerr // A path that leads nowhere has no file.
	} else if n.Size > limits.ImageConfig {
		return nil, invalid("%.200s is over %d MiB", name, limits.ImageConfig/limits.MiB)
	}
	content, err := f.Open(n)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(content)
}
