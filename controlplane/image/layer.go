package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/layer"
	"hutch.dev/hutch/internal/limits"
)

// Layer is a checked archive in the store.
type Layer struct {
	Version int `json:"version"`
	// Digest and Size are those of the uncompressed archive. Space is what a node needs for it.
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
	Space  int64  `json:"space"`
	Files  int    `json:"files"`
	// Archive and Index name blobs.
	Archive string `json:"archive"`
	Index   string `json:"index"`
	// Upload means that it was read as layer.AsFiles, and can't be part of an image.
	Upload bool `json:"upload,omitempty"`
}

// Object returns its name in the store.
func (l Layer) Object(org *store.Org) string {
	if l.Upload {
		return org.Name("upload " + l.Digest)
	}
	return org.Name("layer " + l.Digest)
}

// LoadLayer returns the layer that has a name in the store.
func LoadLayer(ctx context.Context, org *store.Org, object string) (l Layer, err error) {
	err = loadRecord(ctx, org, object, &l, &l.Version)
	return l, err
}

// find completes l from its digest, if the store has it.
func (l *Layer) find(ctx context.Context, org *store.Org) (found bool, err error) {
	if found, err = org.Has(ctx, l.Object(org)); !found {
		return false, err
	}
	stored, err := LoadLayer(ctx, org, l.Object(org))
	if err == nil {
		*l = stored
	} else if fault.Is(err, fault.StoreDamaged) {
		return false, nil
	}
	return err == nil, err
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// put stores an archive as l, which has its digest if that is known.
func (l *Layer) put(ctx context.Context, org *store.Org, compressed io.Reader) error {
	archive, err := layer.Inflate(compressed)
	if err != nil {
		return err
	}
	defer archive.Close()
	blob, hash, size, use := org.NewWriter(ctx), sha256.New(), new(counter), layer.AsLayer
	defer blob.Abort()
	if l.Upload {
		use = layer.AsFiles
	}
	index, err := layer.List(bufio.NewReaderSize(io.TeeReader(archive, io.MultiWriter(blob, hash, size)), 256*limits.KiB), use)
	if err != nil {
		return err
	}
	digest := fmt.Sprintf("sha256:%x", hash.Sum(nil))
	if l.Digest != "" && digest != l.Digest {
		return invalid("it does not have the digest that the image's configuration gives it")
	}
	l.Version, l.Digest, l.Size, l.Space, l.Files = recordVersion, digest, int64(*size), index.Space(), len(index)
	if l.Archive, err = blob.Commit(); err != nil {
		return err
	}
	if l.Index, err = org.PutBlob(ctx, index.Encode()); err != nil {
		return err
	}
	data, _ := json.Marshal(l)
	if err := org.Put(ctx, l.Object(org), data, l.Archive, l.Index); err != nil {
		return err
	}
	// Another writer's may have been first, and only its blobs are then kept.
	*l, err = LoadLayer(ctx, org, l.Object(org))
	return err
}

// PutUpload stores a tar archive that may be compressed. Its digest names it.
func PutUpload(ctx context.Context, org *store.Org, archive io.Reader) (Layer, error) {
	l := Layer{Upload: true}
	err := l.put(ctx, org, archive)
	return l, within(err, "the upload")
}

// FindUpload returns what PutUpload has stored, and keeps it for longer.
func FindUpload(ctx context.Context, org *store.Org, digest string) (Layer, error) {
	l := Layer{Upload: true, Digest: digest}
	found, err := l.find(ctx, org)
	if err == nil && !found {
		err = fault.New(fault.InvalidArgument, "there is no upload %.80q", digest).Because("One is kept for an hour.").Remedy("Upload the archive again.")
	}
	return l, err
}

// within says which archive it is that can't be used.
func within(err error, format string, args ...any) error {
	if e := fault.From(err); e.Code == fault.ImageInvalid {
		return invalid("%s is refused: %s", fmt.Sprintf(format, args...), e.Message).Because("%s", e.Cause)
	}
	return err
}

// Adder adds an entry to a layer. Content is read only for a file.
type Adder func(e *layer.Entry, content io.Reader) error

// WriteLayer stores the entries that fill adds.
func WriteLayer(ctx context.Context, org *store.Org, fill func(Adder) error) (l Layer, err error) {
	err = Pipe(func(to io.Writer) error {
		out, buf := bufio.NewWriterSize(to, 256*limits.KiB), make([]byte, 64*limits.KiB)
		archive := tar.NewWriter(out)
		err := fill(func(e *layer.Entry, content io.Reader) error {
			if err := archive.WriteHeader(e.Header()); err != nil || e.Size == 0 {
				return err
			}
			_, err := io.CopyBuffer(archive, content, buf)
			return err
		})
		if err != nil {
			return err
		}
		return errors.Join(archive.Close(), out.Flush())
	}, func(from io.Reader) error { return l.put(ctx, org, from) })
	return l, err
}

// Pipe runs a writer and its reader together, and returns the error of the one that failed first.
func Pipe(write func(io.Writer) error, read func(io.Reader) error) error {
	from, to := io.Pipe()
	failures, written := make(chan error, 2), make(chan struct{})
	go func() {
		defer close(written)
		err := write(to)
		if err != nil {
			failures <- err
		}
		to.CloseWithError(err)
	}()
	if err := read(from); err != nil {
		failures <- err
	}
	from.Close()
	<-written
	select {
	case err := <-failures:
		if !errors.Is(err, io.ErrClosedPipe) { // The reader had what it wanted.
			return err
		}
	default:
	}
	return nil
}

// WriteArchive writes the layer's archive.
func (l Layer) WriteArchive(ctx context.Context, org *store.Org, to io.Writer) error {
	return writeBlob(ctx, org, l.Archive, to)
}

func writeBlob(ctx context.Context, org *store.Org, name string, to io.Writer) error {
	blob, err := org.OpenBlob(ctx, name)
	if err == nil {
		_, err = blob.WriteTo(to)
	}
	return err
}

func (l Layer) index(ctx context.Context, org *store.Org) (layer.Index, error) {
	var data bytes.Buffer
	if err := writeBlob(ctx, org, l.Index, &data); err != nil {
		return nil, err
	}
	return layer.DecodeIndex(data.Bytes())
}
