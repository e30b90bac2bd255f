package gitpush

import (
	"context"
	"crypto/sha1" //nolint:gosec // Git names objects by it.
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane/workspace"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/tree"
)

// id names a git object. The zero one stands for none.
type id [sha1.Size]byte

func (i id) String() string { return hex.EncodeToString(i[:]) }

// kind is an object's type, by its number in a pack.
type kind byte

const (
	commitKind kind = iota + 1
	treeKind
	blobKind
)

func newHash() hash.Hash { return sha1.New() } //nolint:gosec // As above.

// hashFor returns the hash that an object's content is to be written to.
func hashFor(k kind, size int64) hash.Hash {
	h := newHash()
	fmt.Fprintf(h, "%s %d\x00", [...]string{commitKind: "commit", treeKind: "tree", blobKind: "blob"}[k], size)
	return h
}

type object struct {
	kind kind
	data string
}

// objects are all that one commit is made of. Files' contents stay in the store.
type objects struct {
	files *workspace.Tree
	blobs map[[sha256.Size]byte]id
	// made has the others: trees, the commit, and the targets of symlinks.
	made []object
	all  map[id]bool
	buf  []byte
}

// prepare makes the first pass over files, and returns the commit's id.
func prepare(ctx context.Context, files *workspace.Tree, parent id, message string, at time.Time) (*objects, id, error) {
	o := &objects{files: files, blobs: map[[sha256.Size]byte]id{}, all: map[id]bool{}, buf: make([]byte, 64*limits.KiB)}
	err := files.Walk(ctx, func(e tree.Entry, content io.Reader) error {
		if _, done := o.blobs[e.SHA256]; done || e.Type != tree.File || refused(e) {
			return nil
		}
		h := hashFor(blobKind, e.Size)
		_, err := io.CopyBuffer(h, content, o.buf)
		blob := id(h.Sum(nil))
		o.blobs[e.SHA256], o.all[blob] = blob, true
		return err
	})
	if err != nil {
		return nil, id{}, err
	}
	root, err := o.addTrees(ctx)
	if err != nil {
		return nil, id{}, err
	}
	text := fmt.Sprintf("tree %s\n", root)
	if parent != (id{}) {
		text += fmt.Sprintf("parent %s\n", parent)
	}
	who := fmt.Sprintf("Hutch <hutch@localhost> %d +0000", max(at.Unix(), 0))
	message = strings.TrimRight(strings.ReplaceAll(message, "\x00", ""), "\n")
	return o, o.add(commitKind, fmt.Sprintf("%sauthor %s\ncommitter %s\n\n%s\n", text, who, who, message)), nil
}

func (o *objects) add(k kind, data string) id {
	h := hashFor(k, int64(len(data)))
	_, _ = io.WriteString(h, data)
	name := id(h.Sum(nil))
	if !o.all[name] {
		o.made, o.all[name] = append(o.made, object{k, data}), true
	}
	return name
}

// folder is a tree that is still getting entries.
type folder struct {
	path    string
	members []member
}

type member struct {
	// key is the name, and a slash for a directory, which is how git sorts.
	key, mode string
	id        id
}

func (o *objects) addTree(members []member) id {
	slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.key, b.key) })
	var data strings.Builder
	for _, m := range members {
		data.WriteString(m.mode + " " + strings.TrimSuffix(m.key, "/") + "\x00")
		data.Write(m.id[:])
	}
	return o.add(treeKind, data.String())
}

// addTrees returns the root's id.
func (o *objects) addTrees(ctx context.Context) (id, error) {
	open := []folder{{}}
	put := func(path, suffix, mode string, object id) {
		_, name := tree.Split(path)
		in := &open[len(open)-1]
		in.members = append(in.members, member{name + suffix, mode, object})
	}
	// closeUntil ends the folders that path is not in. Git has no place for an empty one.
	closeUntil := func(path string) {
		for last := open[len(open)-1]; !tree.Below(path, last.path); last = open[len(open)-1] {
			if open = open[:len(open)-1]; len(last.members) > 0 {
				put(last.path, "/", "40000", o.addTree(last.members))
			}
		}
	}
	for e, err := range o.files.List(ctx, "", "") {
		if err != nil {
			return id{}, err
		}
		switch closeUntil(e.Path); {
		case refused(e):
		case e.Type == tree.Directory:
			open = append(open, folder{path: e.Path})
		case e.Type == tree.Symlink:
			put(e.Path, "", "120000", o.add(blobKind, e.Target))
		case e.Mode&0o100 != 0:
			put(e.Path, "", "100755", o.blobs[e.SHA256])
		default:
			put(e.Path, "", "100644", o.blobs[e.SHA256])
		}
	}
	closeUntil("")
	return o.addTree(open[0].members), nil
}
