package layer

import (
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/limits"
)

// Node is a file of a tree. Hard links are one node under several names.
type Node struct {
	*Entry
	// Layer and Position say which entry of which layer has its content.
	Layer, Position int
	// Children is nil unless it is a directory.
	Children map[string]*Node
}

// NewDir returns a directory of root's that no layer describes.
func NewDir(mode uint32) *Node {
	return &Node{Entry: &Entry{Kind: Dir, Mode: mode}, Children: map[string]*Node{}}
}

// Sorted yields a directory's children by name.
func (n *Node) Sorted() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		for _, name := range slices.Sorted(maps.Keys(n.Children)) {
			if !yield(name, n.Children[name]) {
				return
			}
		}
	}
}

// Tree is what a stack of layers shows.
type Tree struct {
	Root *Node

	layers, count int
	weight        int64
}

// NewTree returns an empty one.
func NewTree() *Tree { return &Tree{Root: NewDir(0o755)} }

// Apply puts a layer on top. It follows no symlink: as in an overlay, a directory covers whatever else is at its path.
func (t *Tree) Apply(index Index) error {
	// First, as they remove only what is below, wherever they stand in the archive.
	for i := range index {
		switch e := &index[i]; e.Kind {
		case Whiteout:
			if dir := t.at(path.Dir(e.Path)); dir != nil {
				delete(dir.Children, path.Base(e.Path))
			}
		case Opaque:
			if dir := t.at(e.Path); dir != nil {
				clear(dir.Children)
			}
		}
	}
	for i := range index {
		if err := t.add(&Node{Entry: &index[i], Layer: t.layers, Position: i}); err != nil {
			return err
		}
		if t.count++; t.count > limits.ImageFiles {
			return invalid("the image's layers have over %d files", limits.ImageFiles)
		} else if t.weight += index[i].Weight(); t.weight > limits.ImageNames {
			return invalid("the names in the image's layers take over %d MiB", limits.ImageNames/limits.MiB)
		}
	}
	t.layers++
	return nil
}

func (t *Tree) add(n *Node) error {
	if n.Kind == Whiteout || n.Kind == Opaque {
		return nil
	}
	dir, name := t.makeDirs(path.Dir(n.Path)), path.Base(n.Path)
	switch old := dir.Children[name]; {
	case n.Kind == HardLink:
		target := t.at(n.Link)
		if target == nil || target.Kind == Dir {
			return invalid("the entry %.200q is a hard link to %.200q, which is no file of the image", n.Path, n.Link)
		}
		n = target
	case n.Kind == Dir && old != nil && old.Kind == Dir:
		n.Children = old.Children
	case n.Kind == Dir:
		n.Children = map[string]*Node{}
	}
	dir.Children[name] = n
	return nil
}

func parts(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for part := range strings.SplitSeq(name, "/") {
			if part != "" && part != "." && !yield(part) {
				return
			}
		}
	}
}

// at follows no symlink.
func (t *Tree) at(name string) *Node {
	n := t.Root
	for part := range parts(name) {
		if n = n.Children[part]; n == nil {
			return nil
		}
	}
	return n
}

func (t *Tree) makeDirs(name string) *Node {
	dir := t.Root
	for part := range parts(name) {
		if next := dir.Children[part]; next == nil || next.Kind != Dir {
			dir.Children[part] = NewDir(0o755)
			t.count++
		}
		dir = dir.Children[part]
	}
	return dir
}

// maxLinks is Linux's limit for one path.
const maxLinks = 40

// Resolve follows symlinks as a sandbox would. It returns the Path that name leads to, and what is there or nil.
func (t *Tree) Resolve(name string) (string, *Node, error) {
	var names []string
	nodes, rest := []*Node{t.Root}, slices.Collect(parts(name))
	for links := 0; len(rest) > 0; {
		part, dir := rest[0], nodes[len(nodes)-1]
		rest = rest[1:]
		var n *Node
		if dir != nil {
			if n = dir.Children[part]; dir.Kind != Dir {
				return "", nil, invalid("/%.200s is not a directory", strings.Join(names, "/"))
			}
		}
		switch {
		case part == "..":
			depth := max(0, len(names)-1)
			names, nodes = names[:depth], nodes[:depth+1]
		case n == nil || n.Kind != Symlink:
			names, nodes = append(names, part), append(nodes, n)
		default:
			if links++; links > maxLinks {
				return "", nil, invalid("%.200s leads through too many symlinks", name)
			}
			if rest = append(slices.Collect(parts(n.Link)), rest...); path.IsAbs(n.Link) {
				names, nodes = names[:0], nodes[:1]
			}
		}
	}
	return strings.Join(names, "/"), nodes[len(nodes)-1], nil
}
