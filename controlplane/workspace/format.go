package workspace

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"hutch.dev/hutch/internal/tree"
)

// Each is its object's first byte. Numbers are unsigned varints, and a string follows its length.
const (
	// rootVersion is followed, for each page, by its first path, digest, object, entries and bytes.
	rootVersion = 1
	// pageVersion is followed by a listing as a string, and the number and names of the packs. Then each file that
	// isn't empty has its pack's index and its offset. A pack is a blob with nothing but contents.
	pageVersion = 1
)

type digest = [sha256.Size]byte

// page is what a root says of one.
type page struct {
	first string
	// digest is of its listing, and so says nothing of where contents lie.
	digest         digest
	object         string
	entries, bytes int64
}

// place is where a content starts.
type place struct {
	pack   string
	offset int64
}

// item is an entry of a page. Only a file that isn't empty has a place.
type item struct {
	tree.Entry
	place
}

func appendString(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func encodeRoot(pages []page) (data []byte, links []string) {
	data = []byte{rootVersion}
	for _, p := range pages {
		data = appendString(append(appendString(data, p.first), p.digest[:]...), p.object)
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(p.entries)), uint64(p.bytes))
		links = append(links, p.object)
	}
	return data, links
}

func decodeRoot(data []byte) (pages []page, err error) {
	f := newFields(data, rootVersion)
	for f.err == nil && len(f.rest) > 0 {
		p := page{first: f.string()}
		copy(p.digest[:], f.take(sha256.Size))
		p.object, p.entries, p.bytes = f.string(), f.number(), f.number()
		pages = append(pages, p)
	}
	return pages, f.err
}

// writeListing takes a writer that can't fail.
func writeListing(to io.Writer, items []item) {
	listing := tree.NewEncoder(to)
	for i := range items {
		_ = listing.Encode(items[i].Entry)
	}
	_ = listing.Close()
}

func encodePage(items []item) (data []byte, packs []string) {
	var listing bytes.Buffer
	var places []byte
	writeListing(&listing, items)
	for _, it := range items {
		if it.Size == 0 {
			continue
		}
		i := slices.Index(packs, it.pack)
		if i < 0 {
			i, packs = len(packs), append(packs, it.pack)
		}
		places = binary.AppendUvarint(binary.AppendUvarint(places, uint64(i)), uint64(it.offset))
	}
	data = binary.AppendUvarint(appendString([]byte{pageVersion}, listing.String()), uint64(len(packs)))
	for _, pack := range packs {
		data = appendString(data, pack)
	}
	return append(data, places...), packs
}

func decodePage(data []byte) (items []item, err error) {
	f := newFields(data, pageVersion)
	listing := tree.NewDecoder(bufio.NewReader(bytes.NewReader(f.take(f.number()))))
	var packs []string
	for n := f.number(); n > 0 && f.err == nil; n-- {
		packs = append(packs, f.string())
	}
	for f.err == nil {
		var it item
		if it.Entry, err = listing.Next(); errors.Is(err, io.EOF) {
			return items, nil
		} else if err != nil {
			return nil, err
		}
		if it.Size > 0 {
			i := f.number()
			if i >= int64(len(packs)) {
				return nil, errFormat
			}
			it.place = place{packs[i], f.number()}
		}
		items = append(items, it)
	}
	return nil, f.err
}

// errFormat is a bug's, since the store has checked the bytes.
var errFormat = fmt.Errorf("%w is in the store", tree.ErrMalformed)

// fields reads an object, and keeps its first error.
type fields struct {
	rest []byte
	err  error
}

func newFields(data []byte, version int64) *fields {
	f := &fields{rest: data}
	if v := f.number(); v != version {
		return &fields{err: fmt.Errorf("part of a workspace has version %d, and this Hutch reads %d", v, version)}
	}
	return f
}

func (f *fields) fail() {
	if f.rest = nil; f.err == nil {
		f.err = errFormat
	}
}

func (f *fields) number() int64 {
	n, size := binary.Uvarint(f.rest)
	if size <= 0 || int64(n) < 0 {
		f.fail()
		return 0
	}
	f.rest = f.rest[size:]
	return int64(n)
}

func (f *fields) take(size int64) (taken []byte) {
	if size > int64(len(f.rest)) {
		f.fail()
		return nil
	}
	taken, f.rest = f.rest[:size], f.rest[size:]
	return taken
}

func (f *fields) string() string { return string(f.take(f.number())) }
