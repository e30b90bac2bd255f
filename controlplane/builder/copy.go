package builder

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/patternmatcher"

	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/layer"
)

// copying is a COPY or an ADD. All of it goes into the step's key.
type copying struct {
	instructions.SourcesAndDest
	From, Chown, Chmod, Checksum string
	Exclude                      []string
	Parents, Add                 bool
	Unpack                       *bool
}

func (s *stage) copy(ctx context.Context, c copying) error {
	chmod, err := parseMode(c.Chmod)
	if err != nil {
		return err
	}
	exclude, err := patternmatcher.New(c.Exclude)
	if err != nil {
		return failure("--exclude can't be read: %v", err)
	}
	var sources []source
	for _, name := range c.SourcePaths {
		var next source
		if c.Add && isRemote(name) {
			next, err = s.build.remote(ctx, name, c.Checksum)
		} else if c.Checksum != "" {
			err = failure("--checksum is only for a URL")
		} else {
			next, err = s.build.local(ctx, c.From, name)
			next.unpack = c.Add
		}
		if err != nil {
			return err
		}
		if c.Unpack != nil {
			next.unpack = *c.Unpack
		}
		sources = append(sources, next)
	}
	for _, document := range c.SourceContents {
		sources = append(sources, s.build.inline(ctx, document.Path, document.Data, 0o644))
	}
	inputs := []any{c, s.abs(c.DestPath)}
	for _, source := range sources {
		inputs = append(inputs, source.key)
	}
	return s.step(ctx, inputs, func() (image.Layer, error) {
		return s.write(ctx, func(w *writer) (err error) {
			if w.chmod = chmod; len(c.Exclude) > 0 {
				w.exclude = exclude
			}
			if w.owner, err = findOwner(w.below, c.Chown); err != nil {
				return err
			}
			return s.place(ctx, w, c, sources)
		})
	})
}

func (s *stage) place(ctx context.Context, w *writer, c copying, sources []source) error {
	dest, found, err := w.resolve(s.abs(c.DestPath))
	if err != nil {
		return err
	}
	into := w.isDir(dest, found) || c.Parents || strings.HasSuffix(c.DestPath, "/") || path.Base(c.DestPath) == "."
	for _, source := range sources {
		files, matches, err := source.open()
		if err != nil {
			return err
		}
		for _, m := range matches {
			from, to := files, dest
			if w.keepOwners = source.keepOwners; w.exclude != nil && m.Kind != layer.Dir {
				if skip, _ := w.exclude.MatchesOrParentMatches(path.Base(m.name)); skip {
					continue
				}
			}
			if source.unpack && m.Kind == layer.File {
				if inner, err := s.build.unpack(ctx, files, m.Node); err != nil {
					return err
				} else if inner != nil {
					from, m.Node, w.keepOwners = inner, inner.Root, true
				}
			}
			switch {
			case c.Parents:
				// All before "/./" is left out.
				pivot, _, cut := strings.Cut(source.pattern, "/./")
				parts := strings.Split(m.name, "/")
				if pivot = path.Clean("/" + pivot)[1:]; cut && pivot != "" {
					parts = parts[min(len(parts), strings.Count(pivot, "/")+1):]
				}
				to, _, err = w.resolve(path.Join(dest, path.Join(parts...)))
			case m.Kind != layer.Dir && (into || w.written[dest] == layer.Dir):
				to = path.Join(dest, path.Base(m.name))
			case m.Kind != layer.Dir && (len(sources) > 1 || len(matches) > 1):
				err = failure("the destination of several files must end with /")
			}
			if err == nil {
				err = w.copy(from, m.Node, to)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// copy writes a file at a path, or what a directory holds into it.
func (w *writer) copy(from *image.Files, n *layer.Node, at string) error {
	if n.Kind != layer.Dir {
		return w.put(from, n, at)
	}
	_, found, err := w.resolve(at)
	if found == nil && w.written[at] == 0 && err == nil {
		err = w.put(from, n, at)
	} else if err == nil {
		err = w.makeDirs(at)
	}
	if err != nil {
		return err
	}
	return w.putAll(from, n, at, "")
}

// unpack returns nil unless a file is a tar archive, compressed or not.
func (b *Build) unpack(ctx context.Context, files *image.Files, n *layer.Node) (*image.Files, error) {
	open := func(use func(io.Reader) error) error {
		content, err := files.Open(n)
		if err != nil {
			return err
		}
		archive, err := layer.InflateAny(content)
		if err != nil {
			return err
		}
		defer archive.Close()
		return use(archive)
	}
	err := open(func(archive io.Reader) error {
		_, err := tar.NewReader(archive).Next()
		return err
	})
	if e, own := errors.AsType[*fault.Error](err); ctx.Err() != nil || own && e.Code != fault.ImageInvalid {
		return nil, err
	} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
		return nil, nil //nolint:nilerr // It is no archive.
	}
	var inner image.Layer
	if err := open(func(archive io.Reader) (err error) {
		inner, err = image.PutUpload(ctx, b.Org, archive)
		return err
	}); err != nil {
		return nil, err
	}
	return image.OpenFiles(ctx, b.Org, inner)
}
