package builder

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"net/url"
	"path"
	"strings"
	"sync"

	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/internal/layer"
	"hutch.dev/hutch/internal/limits"
)

// source is what one argument of COPY, or one mount, stands for.
type source struct {
	pattern string
	// key changes whenever the files do. Open is called only for a step that isn't cached.
	key  any
	open func() (*image.Files, []match, error)

	keepOwners, unpack bool
}

// match is a file under the name by which it was found, which may be a symlink's.
type match struct {
	*layer.Node
	name string
}

// local finds a pattern in what from names, or else in the context.
func (b *Build) local(ctx context.Context, from, pattern string) (source, error) {
	if from != "" {
		other, err := b.other(ctx, from)
		if err != nil {
			return source{}, err
		}
		return source{pattern: pattern, key: digestsOf(other.Layers), keepOwners: true, open: func() (*image.Files, []match, error) {
			files, err := image.OpenFiles(ctx, b.Org, other.Layers...)
			if err != nil {
				return nil, nil, err
			}
			matches, err := find(files, pattern, from)
			return files, matches, err
		}}, nil
	}
	if b.Context == nil {
		return source{}, failure("the build has no context to copy from").Remedy("Build from a directory.")
	} else if b.context == nil {
		files, err := image.OpenFiles(ctx, b.Org, *b.Context)
		if err != nil {
			return source{}, err
		}
		b.context = files
	}
	matches, err := find(b.context, pattern, "the context")
	sum := sha256.New()
	for _, m := range matches {
		if err == nil {
			err = hashTree(sum, b.context, m.Node, m.name)
		}
	}
	return source{pattern: pattern, key: sum.Sum(nil), open: func() (*image.Files, []match, error) { return b.context, matches, nil }}, err
}

// hashTree leaves times and owners out, so that a fresh checkout of the same files is cached.
func hashTree(sum hash.Hash, files *image.Files, n *layer.Node, name string) error {
	fmt.Fprintf(sum, "%q %c %o %d %q %q\n", name, n.Kind, n.Mode, n.Size, n.Link, n.Xattrs)
	if n.Size > 0 {
		content, err := files.Open(n)
		if err == nil {
			_, err = io.Copy(sum, content)
		}
		return err
	}
	for child, node := range n.Sorted() {
		if err := hashTree(sum, files, node, name+"/"+child); err != nil {
			return err
		}
	}
	return nil
}

// find follows symlinks, though never out of files. A wildcard may match nothing.
func find(files *image.Files, pattern, where string) ([]match, error) {
	matches, wild := []match{{files.Root, ""}}, false
	for part := range strings.FieldsFuncSeq(path.Clean("/"+pattern), func(r rune) bool { return r == '/' }) {
		if _, err := path.Match(part, ""); err != nil {
			return nil, failure("the pattern %.200q is malformed", pattern)
		}
		var next []match
		take := func(name string) {
			_, n, _ := files.Resolve(name)
			if _, dir, _ := files.Resolve(path.Dir(name)); n == nil && dir != nil {
				n = dir.Children[path.Base(name)] // A symlink that leads nowhere is copied as it is.
			}
			if n != nil {
				next = append(next, match{n, name})
			}
		}
		for _, dir := range matches {
			if !strings.ContainsAny(part, `*?[\`) {
				take(path.Join(dir.name, part))
				continue
			}
			wild = true
			for name := range dir.Sorted() {
				if ok, _ := path.Match(part, name); ok {
					take(path.Join(dir.name, name))
				}
			}
			// Symlinks can make a small tree match without end.
			if len(next) > limits.ImageFiles {
				return nil, failure("the pattern %.200q matches over %d files", pattern, limits.ImageFiles)
			}
		}
		matches = next
	}
	if len(matches) == 0 && !wild {
		return nil, failure("%.100s has no %.200q", where, pattern).Remedy("Check the path, and that .dockerignore doesn't leave it out.")
	}
	return matches, nil
}

// single returns a source of one file, which fill adds.
func (b *Build) single(ctx context.Context, name string, key any, fill func(image.Adder) error) source {
	return source{key: key, open: func() (*image.Files, []match, error) {
		l, err := image.WriteLayer(ctx, b.Org, fill)
		if err != nil {
			return nil, nil, err
		}
		files, err := image.OpenFiles(ctx, b.Org, l)
		if err != nil {
			return nil, nil, err
		}
		return files, []match{{files.Root.Children[singleName], name}}, nil
	}}
}

const singleName = "file"

// inline is a here-document.
func (b *Build) inline(ctx context.Context, name, text string, mode uint32) source {
	return b.single(ctx, name, text, func(add image.Adder) error {
		return add(&layer.Entry{Path: singleName, Kind: layer.File, Mode: mode, Size: int64(len(text))}, strings.NewReader(text))
	})
}

func isRemote(name string) bool {
	return strings.Contains(name, "://") || strings.HasPrefix(name, "git@")
}

// remote is a URL. Unless a checksum says what it holds, each build fetches it to find out.
func (b *Build) remote(ctx context.Context, address, checksum string) (source, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || strings.HasSuffix(u.Path, ".git") {
		return source{}, failure("ADD fetches only files, by http or https").Remedy("Use RUN git clone for a repository.")
	}
	var blob, digest string
	var size byteCount
	fetch := sync.OnceValue(func() (err error) {
		w, sum := b.Org.NewWriter(ctx), sha256.New()
		defer w.Abort()
		if err := b.Host.Download(ctx, address, io.MultiWriter(w, sum, &size)); err != nil {
			return err
		}
		if digest = fmt.Sprintf("sha256:%x", sum.Sum(nil)); checksum != "" && !strings.EqualFold(checksum, digest) {
			return failure("the download's checksum is %s", digest)
		}
		blob, err = w.Commit()
		return err
	})
	if checksum == "" {
		if err := fetch(); err != nil {
			return source{}, err
		}
	}
	name := path.Base(path.Clean("/" + u.Path))
	if name == "/" {
		name = "__unnamed__" // As in BuildKit.
	}
	return b.single(ctx, name, digest, func(add image.Adder) error {
		if err := fetch(); err != nil {
			return err
		}
		content, err := b.Org.OpenBlob(ctx, blob)
		if err != nil {
			return err
		}
		return add(&layer.Entry{Path: singleName, Kind: layer.File, Mode: 0o600, Size: int64(size)}, io.NewSectionReader(content, 0, int64(size)))
	}), nil
}

// byteCount refuses more than an image can hold.
type byteCount int64

func (c *byteCount) Write(p []byte) (int, error) {
	if *c += byteCount(len(p)); *c > limits.ImageBytes {
		return 0, failure("the download is over %d GiB", limits.ImageBytes/limits.GiB)
	}
	return len(p), nil
}
