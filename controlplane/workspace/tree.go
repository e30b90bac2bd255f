// Package workspace keeps the trees of workspaces in an org's store, and moves them to and from guests.
//
// A tree is a root object, which links to the pages of its listing, which link to the packs that have the files'
// contents. A commit adds one pack, the pages that have changed, and a root. Nothing here has a row of its own: a root
// that nothing refers to is collected after store.Grace.
package workspace

import (
	"context"
	"io"
	"iter"
	"slices"
	"sort"

	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/tree"
)

// Tree is a stored tree. It never changes, and any number of callers may use it at once.
type Tree struct {
	org   *store.Org
	pages []page
}

// Open returns the tree that a commit stored as object. That of "" is empty.
func Open(ctx context.Context, org *store.Org, object string) (*Tree, error) {
	if object == "" {
		return &Tree{org: org}, nil
	}
	data, err := org.Get(ctx, object)
	if err != nil {
		return nil, err
	}
	pages, err := decodeRoot(data)
	if err != nil {
		return nil, err
	}
	return &Tree{org, pages}, nil
}

func (t *Tree) load(ctx context.Context, p page) ([]item, error) {
	data, err := t.org.Get(ctx, p.object)
	if err != nil {
		return nil, err
	}
	return decodePage(data)
}

// from returns the page that path would be in, and those after it.
func (t *Tree) from(path string) []page {
	after := sort.Search(len(t.pages), func(i int) bool { return tree.Compare(t.pages[i].first, path) > 0 })
	return t.pages[max(after-1, 0):]
}

// find returns an item of no type if nothing is at path.
func (t *Tree) find(ctx context.Context, path string) (item, error) {
	if len(t.pages) == 0 {
		return item{}, nil
	}
	items, err := t.load(ctx, t.from(path)[0])
	if i := slices.IndexFunc(items, func(it item) bool { return it.Path == path }); i >= 0 {
		return items[i], nil
	}
	return item{}, err
}

func notFound(what, path string) error {
	return fault.New(fault.FileNotFound, "the revision has no %s %.200q", what, path).
		Because("None was at that path when it was committed, or it was left out.").
		Remedy("List the revision's files. Paths are relative to %s.", Dir)
}

// List yields, in the order of tree.Compare, all that is below dir and comes after the path after. Either may be "".
func (t *Tree) List(ctx context.Context, dir, after string) iter.Seq2[tree.Entry, error] {
	return func(yield func(tree.Entry, error) bool) {
		if dir != "" {
			it, err := t.find(ctx, dir)
			if err == nil && it.Type != tree.Directory {
				err = notFound("directory", dir)
			}
			if err != nil {
				yield(tree.Entry{}, err)
				return
			}
		}
		start := slices.MaxFunc([]string{dir, after}, tree.Compare)
		for c := (cursor{tree: t, pages: t.from(start)}); !c.done(); {
			wanted := tree.Compare(c.path(), start) > 0
			if wanted && !tree.Below(c.path(), dir) {
				return
			}
			e, err := c.take(ctx)
			if err != nil {
				yield(tree.Entry{}, err)
				return
			} else if wanted && !yield(*e, nil) {
				return
			}
		}
	}
}

// Open returns a file, to be read while ctx lasts. For many files, Walk costs far less.
func (t *Tree) Open(ctx context.Context, path string) (tree.Entry, io.Reader, error) {
	it, err := t.find(ctx, path)
	switch {
	case err != nil:
		return tree.Entry{}, nil, err
	case it.Type == 0:
		return tree.Entry{}, nil, notFound("file", path)
	case it.Type != tree.File:
		return tree.Entry{}, nil, fault.New(fault.FileError, "%.200q is a %s, not a file", path, it.Type).
			Because("Only a file has content, and a revision's symlinks are not followed.").Remedy("List the revision's files.")
	}
	return it.Entry, (&packs{org: t.org, ctx: ctx}).content(it), nil
}

// cursor goes through entries, and loads a page only when one of its own is taken.
type cursor struct {
	tree  *Tree
	items []item
	pages []page
}

func (c *cursor) done() bool { return len(c.items) == 0 && len(c.pages) == 0 }

// atPage reports whether the next entry is the first of a page that has not been loaded.
func (c *cursor) atPage() bool { return len(c.items) == 0 && len(c.pages) > 0 }

// path returns the next entry's.
func (c *cursor) path() string {
	if c.atPage() {
		return c.pages[0].first
	}
	return c.items[0].Path
}

func (c *cursor) take(ctx context.Context) (e *tree.Entry, err error) {
	if c.atPage() {
		if c.items, err = c.tree.load(ctx, c.pages[0]); err != nil {
			return nil, err
		}
		c.pages = c.pages[1:]
	}
	e, c.items = &c.items[0].Entry, c.items[1:]
	return e, nil
}
