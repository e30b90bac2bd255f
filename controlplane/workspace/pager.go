package workspace

import (
	"crypto/sha256"
	"encoding/hex"
	"hash/fnv"
	"slices"
)

// A page ends where a path's hash says, so a new file changes only the page that it is in, and rarely a few after it.
// Whatever names a guest picks, the bounds keep a page and a root within what the store takes.
// Changing any of this changes every tree's digest.
const (
	minPage, maxPage = 128, 1536
	// One path in this many ends a page, which makes the average about 500.
	oneIn = 383
)

// draft is a page of a new tree. If that is not stored yet, it has items instead of an object.
type draft struct {
	page
	items []item
}

// pager splits entries into pages, and keeps only those that aren't stored.
type pager struct {
	stored map[digest]page
	open   []item
	drafts []draft
}

func newPager(base *Tree) *pager {
	p := &pager{stored: make(map[digest]page, len(base.pages))}
	for _, stored := range base.pages {
		p.stored[stored.digest] = stored
	}
	return p
}

func (p *pager) add(it item) {
	p.open = append(p.open, it)
	if n := len(p.open); n == maxPage || n >= minPage && endsPage(it.Path) {
		p.cut()
	}
}

func endsPage(path string) bool {
	h := fnv.New64a()
	h.Write([]byte(path))
	return h.Sum64()%oneIn == 0
}

func (p *pager) cut() {
	h := sha256.New()
	writeListing(h, p.open)
	d := draft{page: page{first: p.open[0].Path, digest: digest(h.Sum(nil)), entries: int64(len(p.open))}}
	if stored, ok := p.stored[d.digest]; ok {
		d.page = stored
	} else {
		d.items = slices.Clone(p.open)
		for _, it := range d.items {
			d.bytes += it.Size
		}
	}
	p.drafts, p.open = append(p.drafts, d), p.open[:0]
}

func (p *pager) finish() []draft {
	if len(p.open) > 0 {
		p.cut()
	}
	return p.drafts
}

// summarize returns what depends only on a tree's entries.
func summarize(pages []page) (c Committed) {
	h := sha256.New()
	for _, p := range pages {
		h.Write(p.digest[:])
		c.Entries, c.Bytes = c.Entries+p.entries, c.Bytes+p.bytes
	}
	c.Digest = hex.EncodeToString(h.Sum(nil))
	return c
}
