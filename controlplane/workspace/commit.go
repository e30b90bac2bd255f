package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/tree"
)

// inFlight pages are on their way to the store at once.
const inFlight = 4

// Committed describes a stored tree.
type Committed struct {
	// Object is its root. If nothing has changed, it is the base.
	Object string
	// Digest, in hex, is the same for equal trees, wherever their bytes lie.
	Digest string
	// Bytes counts the content of all files, and Uploaded that which came from the guest.
	Entries, Bytes, Uploaded int64
	LeftOut                  []string
}

// Commit stores a guest's Dir. It fetches only what has changed since the tree baseObject, which may be "".
// With thorough, the guest reads every file instead of believing its times. Only ctx bounds how long a guest can take.
func Commit(ctx context.Context, org *store.Org, guest Guest, baseObject string, thorough bool) (Committed, error) {
	if baseObject != "" {
		sound, err := org.Has(ctx, baseObject)
		if err != nil {
			return Committed{}, err
		}
		if sound {
			if c, err := commit(ctx, org, guest, baseObject, thorough); !fault.Is(err, fault.StoreDamaged) {
				return c, err
			}
		}
	}
	// The guest has all that a damaged base had to give.
	return commit(ctx, org, guest, "", thorough)
}

func commit(ctx context.Context, org *store.Org, guest Guest, baseObject string, thorough bool) (Committed, error) {
	base, err := Open(ctx, org, baseObject)
	if err != nil {
		return Committed{}, err
	}
	scanned := newPager(base)
	leftOut, err := guest.scan(ctx, thorough, scanned)
	if err != nil {
		return Committed{}, err
	}
	drafts := scanned.finish()
	p := &packer{guest: guest, pack: org.NewWriter(ctx), known: map[content]place{}}
	defer p.pack.Abort()
	if files := unplaced(drafts); len(files) > 0 {
		if err := base.offer(ctx, drafts, p.known); err != nil {
			return Committed{}, err
		} else if err := p.settle(ctx, files); err != nil {
			return Committed{}, err
		} else if drafts, err = base.redraft(ctx, drafts); err != nil {
			return Committed{}, err
		}
	}
	c := summarize(pagesOf(drafts))
	c.Object, c.Uploaded, c.LeftOut = baseObject, p.size, leftOut
	if baseObject != "" && c.Digest == summarize(base.pages).Digest {
		return c, nil
	}
	// Files may have grown since the scan.
	if err := new(tree.Tally).AddBytes(c.Bytes); err != nil {
		return Committed{}, err
	} else if c.Object, err = save(ctx, org, p, drafts); err != nil {
		return Committed{}, err
	}
	return c, nil
}

func pagesOf(drafts []draft) (pages []page) {
	for _, d := range drafts {
		pages = append(pages, d.page)
	}
	return pages
}

// unplaced returns the files that need a place.
func unplaced(drafts []draft) (files []*item) {
	for _, d := range drafts {
		for i := range d.items {
			if d.items[i].Size > 0 {
				files = append(files, &d.items[i])
			}
		}
	}
	return files
}

// offer adds to known the contents of the pages that drafts don't keep. Whatever has been moved was in one of those.
func (t *Tree) offer(ctx context.Context, drafts []draft, known map[content]place) error {
	kept := map[string]bool{}
	for _, d := range drafts {
		kept[d.object] = true
	}
	for _, p := range t.pages {
		if kept[p.object] {
			continue
		}
		items, err := t.load(ctx, p)
		if err != nil {
			return err
		}
		for _, it := range items {
			if it.Size > 0 {
				known[it.content()] = it.place
			}
		}
	}
	return nil
}

// redraft returns the pages of what was really received, exactly as a scan of that would have split it.
func (t *Tree) redraft(ctx context.Context, drafts []draft) (_ []draft, err error) {
	pages := newPager(t)
	for i, d := range drafts {
		if d.object != "" && len(pages.open) == 0 {
			pages.drafts = append(pages.drafts, d)
			continue
		} else if d.object != "" { // A file has vanished, and the page before no longer ends where it did.
			if d.items, err = t.load(ctx, d.page); err != nil {
				return nil, err
			}
		}
		for _, it := range d.items {
			if it.Type != 0 {
				pages.add(it)
			}
		}
		drafts[i].items = nil
	}
	return pages.finish(), nil
}

// save stores the pack, the new pages and the root, in the order that their links need.
func save(ctx context.Context, org *store.Org, p *packer, drafts []draft) (root string, err error) {
	if fresh := slices.DeleteFunc(unplaced(drafts), func(it *item) bool { return it.pack != newPack }); len(fresh) > 0 {
		name, err := p.pack.Commit()
		if err != nil {
			return "", err
		}
		for _, it := range fresh {
			it.pack = name
		}
	}
	group, putting := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for i := range drafts {
		if d := &drafts[i]; d.object == "" {
			group.Go(func() (err error) {
				data, packs := encodePage(d.items)
				d.object, err = put(putting, org, "page", data, packs)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	data, pages := encodeRoot(pagesOf(drafts))
	return put(ctx, org, "root", data, pages)
}

// put names an object by all its bytes. A tree's digest would not do, as it leaves out where contents lie.
func put(ctx context.Context, org *store.Org, kind string, data []byte, links []string) (string, error) {
	name := org.Name(fmt.Sprintf("workspace %s %x", kind, sha256.Sum256(data)))
	return name, org.Put(ctx, name, data, links...)
}
