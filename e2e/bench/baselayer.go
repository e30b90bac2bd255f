package main

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/gzip"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/template"
)

// baseLayer writes a layer of real files, which compress as real ones do: the base template's, and then this host's
// own until 1 GiB of them are distinct. It also returns that count.
func baseLayer(path string) (_ v1.Layer, distinct int64, err error) {
	base, err := template.DefaultCache.Find(template.Base)
	if err != nil {
		return nil, 0, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, 0, err
	}
	packed := gzip.NewWriter(file)
	archive, seen, linked := tar.NewWriter(packed), map[[32]byte]bool{}, map[uint64]string{}
	add := func(top, prefix string) error {
		return filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
			whole := prefix == ""
			if err != nil || distinct >= limits.GiB || entry.Type()&fs.ModeDevice != 0 || !whole && !entry.Type().IsRegular() {
				return err
			}
			var content []byte
			if entry.Type().IsRegular() {
				if content, err = os.ReadFile(name); err != nil {
					return err
				}
			}
			if sum := sha256.Sum256(content); !seen[sum] {
				seen[sum], distinct = true, distinct+int64(len(content))
			} else if !whole {
				return nil
			}
			info, err := entry.Info()
			if err != nil {
				return err
			}
			target, _ := os.Readlink(name)
			header, err := tar.FileInfoHeader(info, target)
			if err != nil {
				return err
			}
			header.Name = "." + prefix + name[len(top):]
			if inode := info.Sys().(*syscall.Stat_t).Ino; whole && content != nil && linked[inode] != "" {
				header.Typeflag, header.Linkname, header.Size, content = tar.TypeLink, linked[inode], 0, nil
			} else {
				linked[inode] = header.Name
			}
			if err := archive.WriteHeader(header); err != nil {
				return err
			}
			_, err = archive.Write(content)
			return err
		})
	}
	if err := errors.Join(add(base.RootFS, ""), add("/usr", "/host"), archive.Close(), packed.Close(), file.Close()); err != nil {
		return nil, 0, err
	} else if distinct < limits.GiB {
		return nil, 0, fmt.Errorf("this host's /usr fills the base only to %d MiB", distinct/limits.MiB)
	}
	layer, err := tarball.LayerFromFile(path)
	return layer, distinct, err
}
