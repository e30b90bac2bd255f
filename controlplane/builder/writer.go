package builder

import (
	"context"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/moby/patternmatcher"
	mode "github.com/tonistiigi/dchapes-mode"

	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/layer"
)

type owner struct{ uid, gid uint32 }

// writer makes one layer on top of a stage. Its paths are those of entries, and lead through no symlink.
type writer struct {
	below *image.Files
	add   image.Adder
	// owner, unless it is nil, has all that is written. keepOwners is for sources whose own count otherwise.
	owner      *owner
	keepOwners bool
	chmod      func(e *layer.Entry) uint32
	exclude    *patternmatcher.PatternMatcher
	// keepDirs leaves directories that exist as they are, and spareDirs keeps chmod from all.
	keepDirs, spareDirs bool

	// written has the kind at each path so far, and linked the path at which a file was first written.
	written map[string]layer.Kind
	linked  map[*layer.Node]string
}

func (s *stage) write(ctx context.Context, fill func(*writer) error) (image.Layer, error) {
	below, err := s.tree(ctx)
	if err != nil {
		return image.Layer{}, err
	}
	return image.WriteLayer(ctx, s.build.Org, func(add image.Adder) error {
		return fill(&writer{below: below, add: add, written: map[string]layer.Kind{}, linked: map[*layer.Node]string{}})
	})
}

// resolve blames the Dockerfile for a path that leads nowhere.
func (w *writer) resolve(name string) (string, *layer.Node, error) {
	at, found, err := w.below.Resolve(name)
	if err != nil {
		return "", nil, failure("%s", fault.From(err).Message)
	}
	return at, found, nil
}

func (w *writer) isDir(at string, found *layer.Node) bool {
	return w.written[at] == layer.Dir || found != nil && found.Kind == layer.Dir
}

// makeDirs writes a directory and its parents. Those that exist are written as they are, as Docker would otherwise
// give them other owners in an exported image.
func (w *writer) makeDirs(at string) error {
	if at == "" || at == "." || w.written[at] == layer.Dir {
		return nil
	} else if err := w.makeDirs(path.Dir(at)); err != nil {
		return err
	}
	e := layer.Entry{Kind: layer.Dir, Mode: 0o755, Seconds: time.Now().Unix()}
	if _, found, err := w.resolve(at); err != nil {
		return err
	} else if w.written[at] != 0 || found != nil && found.Kind != layer.Dir {
		return failure("/%.200s is not a directory", at)
	} else if found != nil {
		e = *found.Entry
	} else if w.owner != nil {
		e.UID, e.GID = w.owner.uid, w.owner.gid
	}
	e.Path, w.written[at] = at, layer.Dir
	return w.add(&e, nil)
}

// put writes one node at a path, and none of its children.
func (w *writer) put(from *image.Files, n *layer.Node, at string) error {
	if err := w.makeDirs(path.Dir(at)); err != nil {
		return err
	}
	if strings.Contains("/"+at, "/"+layer.WhiteoutPrefix) {
		return failure("an image can't hold /%.200s, as a name that starts with %s marks a removal", at, layer.WhiteoutPrefix)
	}
	e := *n.Entry
	if e.Path = at; w.owner != nil {
		e.UID, e.GID = w.owner.uid, w.owner.gid
	} else if !w.keepOwners {
		e.UID, e.GID = 0, 0
	}
	if e.Kind == layer.Symlink {
		e.Link = layer.Confine(at, e.Link)
	} else if w.chmod != nil && (e.Kind != layer.Dir || !w.spareDirs) {
		e.Mode = w.chmod(&e)
	}
	if _, parent, _ := w.below.Resolve(path.Dir(at)); e.Kind != layer.Dir && (w.written[at] == layer.Dir || parent != nil && w.isDir("", parent.Children[path.Base(at)])) {
		return failure("a file can't replace the directory /%.200s", at)
	} else if w.written[at] != 0 {
		clear(w.linked) // One of them may be at this path.
	}
	w.written[at] = e.Kind
	if e.Kind != layer.File {
		return w.add(&e, nil)
	} else if first := w.linked[n]; first != "" {
		e.Kind, e.Link, e.Size = layer.HardLink, first, 0
		return w.add(&e, nil)
	}
	w.linked[n] = at
	content, err := from.Open(n)
	if err != nil {
		return err
	}
	return w.add(&e, content)
}

// putAll writes what a directory holds into another. Relative is its path below the source, for exclusions.
func (w *writer) putAll(from *image.Files, dir *layer.Node, at, relative string) error {
	for name, n := range dir.Sorted() {
		to, skip := path.Join(at, name), false
		if w.exclude != nil {
			skip, _ = w.exclude.MatchesOrParentMatches(path.Join(relative, name))
		}
		if skip {
			continue
		} else if err := layer.CheckPath(to); err != nil {
			return err
		}
		// A directory goes where a symlink of its name leads, as lib does to usr/lib, and leaves that as it is.
		real, found, _ := w.below.Resolve(to)
		if n.Kind == layer.Dir && (real != to || w.keepDirs) && found != nil && found.Kind == layer.Dir {
			to = real
		} else if err := w.put(from, n, to); err != nil {
			return err
		}
		if err := w.putAll(from, n, to, path.Join(relative, name)); err != nil {
			return err
		}
	}
	return nil
}

// parseMode reads --chmod: a number, or chmod's letters.
func parseMode(text string) (func(*layer.Entry) uint32, error) {
	if text == "" {
		return nil, nil
	} else if bits, err := strconv.ParseUint(text, 8, 12); err == nil {
		return func(*layer.Entry) uint32 { return uint32(bits) }, nil
	}
	change, err := mode.Parse(text)
	if err != nil || strings.ContainsAny(text, "0123456789") {
		return nil, failure("--chmod=%.40s is not a mode", text)
	}
	return func(e *layer.Entry) (bits uint32) {
		changed := change.Apply(e.Header().FileInfo().Mode())
		for flag, bit := range map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
			if changed&flag != 0 {
				bits |= bit
			}
		}
		return bits | uint32(changed.Perm())
	}, nil
}

// findOwner reads USER[:GROUP] by an image's own files. It returns nil for none.
func findOwner(files *image.Files, spec string) (*owner, error) {
	if spec == "" {
		return nil, nil
	}
	user, group, _ := strings.Cut(spec, ":")
	ids, err := findIDs(files, "user", "etc/passwd", user)
	if err != nil || group == "" {
		return &ids, err
	}
	of, err := findIDs(files, "group", "etc/group", group)
	return &owner{ids.uid, of.uid}, err
}

// findIDs returns the third and the fourth field of a name's row. A number stands for both.
func findIDs(files *image.Files, kind, table, name string) (owner, error) {
	if id, ok := layer.ParseID(name); ok {
		return owner{id, id}, nil
	} else if name == "root" {
		return owner{}, nil
	}
	text, err := files.ReadFile(table)
	if err != nil {
		return owner{}, err
	}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) >= 4 && fields[0] == name {
			if uid, ok := layer.ParseID(fields[2]); ok {
				gid, _ := layer.ParseID(fields[3])
				return owner{uid, gid}, nil
			}
		}
	}
	return owner{}, failure("the image has no %s %.100q", kind, name)
}
