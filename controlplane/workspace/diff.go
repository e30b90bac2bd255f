package workspace

import (
	"context"
	"iter"

	"hutch.dev/hutch/internal/tree"
)

// Change is a path whose entry differs. Before is nil if it was added, and After if it was deleted.
type Change struct{ Before, After *tree.Entry }

// Path returns the path that has changed.
func (c Change) Path() string {
	if c.After != nil {
		return c.After.Path
	}
	return c.Before.Path
}

// Diff yields, in the order of tree.Compare, the changes that come after the path after. It loads no page that both have.
func Diff(ctx context.Context, from, to *Tree, after string) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		a, b := &cursor{tree: from, pages: from.from(after)}, &cursor{tree: to, pages: to.from(after)}
		for !a.done() || !b.done() {
			if a.atPage() && b.atPage() && a.pages[0].digest == b.pages[0].digest {
				a.pages, b.pages = a.pages[1:], b.pages[1:]
				continue
			}
			c, err := takeFirst(ctx, a, b)
			if err != nil {
				yield(Change{}, err)
				return
			}
			same := c.Before != nil && c.After != nil && *c.Before == *c.After
			if !same && tree.Compare(c.Path(), after) > 0 && !yield(c, nil) {
				return
			}
		}
	}
}

// takeFirst takes the first path that either has, from each that has it.
func takeFirst(ctx context.Context, a, b *cursor) (c Change, err error) {
	order := -1
	if a.done() {
		order = 1
	} else if !b.done() {
		order = tree.Compare(a.path(), b.path())
	}
	if order <= 0 {
		c.Before, err = a.take(ctx)
	}
	if order >= 0 && err == nil {
		c.After, err = b.take(ctx)
	}
	return c, err
}
