package main

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
)

const (
	tagAnnotation   = "org.opencontainers.image.ref.name"
	titleAnnotation = "org.opencontainers.image.title"
)

// writeArchive writes an OCI layout as a tar archive, which has its name only once it is whole.
func (p parts) writeArchive(to, title string, image v1.Image) error {
	dir := filepath.Join(p.work, title)
	written, err := layout.Write(dir, empty.Index)
	if err == nil {
		err = written.AppendImage(image, layout.WithAnnotations(map[string]string{tagAnnotation: p.version, titleAnnotation: title}))
	}
	if err != nil {
		return err
	}
	f, err := os.Create(dir + ".tar")
	if err != nil {
		return err
	}
	if err := errors.Join(writeTar(f, p.time, func(l *layer) error { return l.tree(dir, ".") }), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), to)
}

// readArchive unpacks one into dir, and returns its image and that image's NAME:TAG.
func readArchive(archive, dir string) (v1.Image, string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, "", err
	}
	defer root.Close()
	err = eachEntry(archive, func(name string, header *tar.Header, content io.Reader) error {
		if header.Typeflag != tar.TypeReg {
			return nil
		} else if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
			return err
		}
		f, err := root.Create(name)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, content)
		return errors.Join(err, f.Close())
	})
	if err != nil {
		return nil, "", err
	}
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, "", err
	}
	listed, err := index.IndexManifest()
	if err != nil {
		return nil, "", err
	} else if len(listed.Manifests) != 1 || listed.Manifests[0].Annotations[titleAnnotation] == "" {
		return nil, "", errors.New("this is no archive of `./task images`")
	}
	only := listed.Manifests[0]
	image, err := index.Image(only.Digest)
	return image, only.Annotations[titleAnnotation] + ":" + only.Annotations[tagAnnotation], err
}
