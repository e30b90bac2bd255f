package workspace

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/tree"
)

// Walk visits every entry: first those without content, in order, and then the other files as they lie in the store,
// so that each pack is read once. Content can be read until visit returns, and costs nothing unless it is.
func (t *Tree) Walk(ctx context.Context, visit func(e tree.Entry, content io.Reader) error) error {
	all := make([]item, 0, summarize(t.pages).Entries)
	for _, p := range t.pages {
		items, err := t.load(ctx, p)
		if err != nil {
			return err
		}
		all = append(all, items...)
	}
	slices.SortFunc(all, func(a, b item) int {
		if order := cmp.Or(strings.Compare(a.pack, b.pack), cmp.Compare(a.offset, b.offset)); order != 0 {
			return order
		}
		return tree.Compare(a.Path, b.Path)
	})
	open := &packs{org: t.org, ctx: ctx}
	for _, it := range all {
		if err := visit(it.Entry, open.content(it)); err != nil {
			return err
		}
	}
	return nil
}

// packs keeps one open: the last that was read.
type packs struct {
	org  *store.Org
	ctx  context.Context
	name string
	blob *store.Blob
}

func (p *packs) content(it item) io.Reader { return &contentReader{p, it.place, it.Size} }

type contentReader struct {
	packs *packs
	place
	left int64
}

func (r *contentReader) Read(buf []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	p := r.packs
	if p.name != r.pack {
		blob, err := p.org.OpenBlob(p.ctx, r.pack)
		if err != nil {
			return 0, err
		}
		p.name, p.blob = r.pack, blob
	}
	n, err := p.blob.ReadAt(buf[:min(r.left, int64(len(buf)))], r.offset)
	if r.offset, r.left = r.offset+int64(n), r.left-int64(n); err == io.EOF { //nolint:errorlint // One that is wrapped is the backend's.
		err = errFormat
	}
	return n, err
}

// Fill replaces all in a guest's Dir with the tree.
func (t *Tree) Fill(ctx context.Context, guest Guest) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	upload, to := io.Pipe()
	result := make(chan error, 1)
	go func() {
		err := t.send(reading, to)
		result <- err
		to.CloseWithError(err)
	}()
	err := guest(ctx, &guestproto.Request{Op: guestproto.OpFill, Path: Dir}, io.NopCloser(upload), guestproto.Handlers{})
	select {
	case sendErr := <-result: // It has ended by itself, so its failure is the cause of the call's.
		return cmp.Or(sendErr, err)
	default:
	}
	stop()
	upload.Close()
	if sendErr := <-result; err == nil && sendErr != nil {
		return guestproto.Broken(errors.New("the agent ended a fill that it had not been sent all of"))
	}
	return err
}

func (t *Tree) send(ctx context.Context, to io.Writer) error {
	out := bufio.NewWriterSize(to, guestproto.Chunk)
	entries := tree.NewEncoder(out)
	err := t.Walk(ctx, func(e tree.Entry, content io.Reader) error {
		if err := entries.Encode(e); err != nil {
			return err
		}
		_, err := out.ReadFrom(content)
		return err
	})
	if err != nil {
		return err
	}
	return cmp.Or(entries.Close(), out.Flush())
}
