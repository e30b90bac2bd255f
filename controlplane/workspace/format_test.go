package workspace

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/tree"
)

var sample = []item{
	{Entry: tree.Entry{Path: "a", Type: tree.Directory, Mode: 0o755}},
	{tree.Entry{Path: "a/b", Type: tree.File, Mode: 0o644, Size: 300, SHA256: digest{1}}, place{"one", 1 << 33}},
	{Entry: tree.Entry{Path: "a/c", Type: tree.Symlink, Mode: 0o777, Target: "b"}},
	{Entry: tree.Entry{Path: "d", Type: tree.File, SHA256: emptySum}},
	{tree.Entry{Path: "e", Type: tree.File, Size: 1}, place{"two", 0}},
	{tree.Entry{Path: "f", Type: tree.File, Size: 1}, place{"one", 7}},
}

func TestStoredObjectsAreReadWholeAndByVersion(t *testing.T) {
	data, packs := encodePage(sample)
	if got, err := decodePage(data); !slices.Equal(got, sample) || !slices.Equal(packs, []string{"one", "two"}) {
		t.Fatal(got, packs, err)
	}
	for size := range data {
		if _, err := decodePage(data[:size]); err == nil {
			t.Errorf("a page was read that is cut at %d", size)
		}
	}
	pages := []page{{"a", digest{1}, "first", 500, 1 << 35}, {"b/\xff", digest{2}, "second", 1, 0}}
	root, links := encodeRoot(pages)
	if got, err := decodeRoot(root); !slices.Equal(got, pages) || !slices.Equal(links, []string{"first", "second"}) {
		t.Fatal(got, links, err)
	}
	data[0]++
	root[0]++
	_, pageErr := decodePage(data)
	if _, rootErr := decodeRoot(root); pageErr == nil || rootErr == nil {
		t.Errorf("of a later version: %v; %v", pageErr, rootErr)
	}
}

func split(base *Tree, paths []string) []draft {
	p := newPager(base)
	for _, path := range paths {
		p.add(item{Entry: tree.Entry{Path: path, Type: tree.Directory}})
	}
	return p.finish()
}

func numbered(n int) (paths []string) {
	for i := range n {
		paths = append(paths, fmt.Sprintf("file%06d", i))
	}
	return paths
}

func TestANewPathChangesOnePage(t *testing.T) {
	paths, base := numbered(50_000), &Tree{}
	for _, d := range split(base, paths) {
		d.object = "stored"
		base.pages = append(base.pages, d.page)
	}
	changed := slices.DeleteFunc(split(base, slices.Insert(paths, 11, "file000010a")), func(d draft) bool { return d.object != "" })
	if len(base.pages) < 80 || len(base.pages) > 120 || len(changed) != 1 {
		t.Errorf("%d of %d pages changed", len(changed), len(base.pages))
	}
}

func TestNoChoiceOfNamesMakesAnObjectTooLarge(t *testing.T) {
	always := slices.DeleteFunc(numbered(200_000), func(path string) bool { return !endsPage(path) })
	never := slices.DeleteFunc(numbered(2*maxPage), endsPage)
	if least, most := split(&Tree{}, always)[0].entries, split(&Tree{}, never)[0].entries; least != minPage || most != maxPage {
		t.Errorf("pages have from %d to %d entries", least, most)
	}
	const maxObject = 16 * limits.MiB
	long := strings.Repeat("x", limits.Path)
	root, _ := encodeRoot(slices.Repeat([]page{{long, digest{}, long[:64], maxPage, limits.WorkspaceBytes}}, limits.WorkspaceEntries/minPage+1))
	var items []item
	for i := range maxPage {
		items = append(items, item{Entry: tree.Entry{Path: fmt.Sprint(i%2, long[1:]), Type: tree.Symlink, Target: long}})
	}
	if page, _ := encodePage(items); len(root) > maxObject || len(page) > maxObject {
		t.Errorf("a root can have %d bytes, and a page %d", len(root), len(page))
	}
}
