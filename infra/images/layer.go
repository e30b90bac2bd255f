package main

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
)

// layer writes a tar archive that says nothing of this machine: no owner, time or umask. It keeps its first error.
type layer struct {
	out  *tar.Writer
	time time.Time
	dirs map[string]bool
	err  error
}

func writeTar(to io.Writer, at time.Time, fill func(*layer) error) error {
	l := &layer{out: tar.NewWriter(to), time: at, dirs: map[string]bool{".": true}}
	return errors.Join(fill(l), l.err, l.out.Close())
}

// newLayer keeps the layer in the file scratch.
func newLayer(scratch string, at time.Time, fill func(*layer) error) (v1.Layer, error) {
	f, err := os.Create(scratch)
	if err != nil {
		return nil, err
	}
	compressed := gzip.NewWriter(f)
	if err := errors.Join(writeTar(compressed, at, fill), compressed.Close(), f.Close()); err != nil {
		return nil, err
	}
	return tarball.LayerFromFile(scratch, tarball.WithMediaType(types.OCILayer))
}

func (l *layer) write(header *tar.Header, content io.Reader) {
	if l.err == nil {
		l.err = l.out.WriteHeader(header)
	}
	if l.err == nil && content != nil {
		_, l.err = io.Copy(l.out, content)
	}
}

func (l *layer) dir(name string, mode int64) {
	if !l.dirs[name] {
		l.dir(path.Dir(name), 0o755)
		l.dirs[name] = true
		l.write(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode, ModTime: l.time}, nil)
	}
}

func (l *layer) regular(name string, mode, size int64, content io.Reader) {
	l.dir(path.Dir(name), 0o755)
	l.write(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: size, ModTime: l.time}, content)
}

func (l *layer) text(name, text string) {
	l.regular(name, 0o644, int64(len(text)), strings.NewReader(text))
}

func (l *layer) file(from, name string) error {
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	mode := int64(0o644)
	if info.Mode()&0o100 != 0 {
		mode = 0o755
	}
	l.regular(name, mode, info.Size(), f)
	return nil
}

func (l *layer) tree(from, under string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return l.file(filepath.Join(from, name), path.Join(under, name))
	})
}

// ofTheHost are what mmdebstrap copies from the machine that runs it, and what a container's runtime supplies.
var ofTheHost = []string{"dev/", "etc/hostname", "etc/resolv.conf", "etc/machine-id", "etc/apt/", "var/log/", "var/cache/"}

// root copies a Debian root, in which no program is setuid or setgid any more.
func (l *layer) root(archive string) error {
	return eachEntry(archive, func(name string, header *tar.Header, content io.Reader) error {
		if name != "." && !slices.ContainsFunc(ofTheHost, func(start string) bool { return strings.HasPrefix(name, start) }) {
			if header.Typeflag != tar.TypeDir {
				header.Mode &^= 0o6000
			}
			// Not the commit's time, so that the layer changes only when a package does.
			header.ModTime, header.AccessTime, header.ChangeTime = time.Unix(0, 0), time.Time{}, time.Time{}
			l.write(header, content)
		}
		return nil
	})
}

// pick copies files from a Debian root.
func (l *layer) pick(archive string, names ...string) error {
	err := eachEntry(archive, func(name string, header *tar.Header, content io.Reader) error {
		if i := slices.Index(names, name); i >= 0 && header.Typeflag == tar.TypeReg {
			names = slices.Delete(names, i, i+1)
			l.regular(name, 0o644, header.Size, content)
		}
		return nil
	})
	if err == nil && len(names) > 0 {
		err = fmt.Errorf("%s has no %s", archive, names[0])
	}
	return err
}

func eachEntry(archive string, see func(name string, header *tar.Header, content io.Reader) error) error {
	f, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer f.Close()
	for in := tar.NewReader(f); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read %s: %w", archive, err)
		} else if err := see(path.Clean(header.Name), header, in); err != nil {
			return err
		}
	}
}
