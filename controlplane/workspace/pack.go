package workspace

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"io"

	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/tree"
)

// content identifies a file's bytes.
type content struct {
	sum  digest
	size int64
}

func (it *item) content() content { return content{it.SHA256, it.Size} }

// newPack stands for a commit's own pack, which has no name until it is whole.
const newPack = "new"

// packer finds a place for files' contents, and fetches those that have none.
type packer struct {
	guest Guest
	pack  *store.Writer
	// known has only hashes that the control plane has worked out itself.
	known map[content]place
	size  int64
	tally tree.Tally
}

// settle gives each file a place, and its true size and hash. One that has vanished is left with no type.
func (p *packer) settle(ctx context.Context, files []*item) error {
	var first, copies []*item
	asked := map[content]bool{}
	for _, it := range p.unknown(files) {
		if asked[it.content()] {
			copies = append(copies, it)
		} else {
			first, asked[it.content()] = append(first, it), true
		}
	}
	if err := p.fetch(ctx, first); err != nil {
		return err
	}
	// A copy is still unknown if the file that was to stand for it has changed since the scan.
	return p.fetch(ctx, p.unknown(copies))
}

// unknown places the files that it can, and returns the others.
func (p *packer) unknown(files []*item) (rest []*item) {
	for _, it := range files {
		var ok bool
		if it.place, ok = p.known[it.content()]; !ok {
			rest = append(rest, it)
		}
	}
	return rest
}

func (p *packer) fetch(ctx context.Context, files []*item) error {
	paths := make([]string, len(files))
	for i, it := range files {
		paths[i] = it.Path
	}
	for len(files) > 0 {
		upload, n := tree.Wanted(paths)
		_, err := p.guest.ask(ctx, &guestproto.Request{Op: guestproto.OpFetch, Path: Dir}, bytes.NewReader(upload),
			func(answer *bufio.Reader) error { return p.receive(answer, files[:n]) })
		if err != nil {
			return err
		}
		files, paths = files[n:], paths[n:]
	}
	return nil
}

func (p *packer) receive(answer *bufio.Reader, files []*item) error {
	contents, h := tree.NewContentReader(answer, &p.tally), sha256.New()
	to := io.MultiWriter(h, p.pack)
	for _, it := range files {
		h.Reset()
		size, found, err := contents.Next(to)
		if err != nil {
			return err
		} else if !found {
			*it = item{}
			continue
		}
		if it.Size, it.SHA256 = size, digest(h.Sum(nil)); size > 0 {
			it.place = place{newPack, p.size}
			p.known[it.content()] = it.place
			p.size += size
		}
	}
	return nil
}
