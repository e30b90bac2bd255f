package offline

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/layer"
)

// unpack writes an archive's files below dir, and nowhere else.
func unpack(archive io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var dated []*layer.Entry
	err = layer.Scan(archive, layer.AsFiles, func(e *layer.Entry, content io.Reader) error {
		switch e.Kind {
		case layer.HardLink:
			return root.Link(e.Link, e.Path)
		case layer.Symlink:
			return errors.Join(root.Symlink(e.Link, e.Path), root.Lchown(e.Path, int(e.UID), int(e.GID)))
		case layer.Dir, layer.File:
			dated = append(dated, e)
			return create(root, e, content)
		}
		return fmt.Errorf("%.200q is a pipe", e.Path)
	})
	// Last, as each file changes its directory's. Python's compiled files go by them.
	for _, e := range slices.Backward(dated) {
		if err == nil {
			err = root.Chtimes(e.Path, time.Time{}, time.Unix(e.Seconds, 0))
		}
	}
	return err
}

func create(root *os.Root, e *layer.Entry, content io.Reader) (err error) {
	var f *os.File
	if e.Kind == layer.File {
		f, err = root.OpenFile(e.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	} else if err = root.Mkdir(e.Path, 0o700); err == nil {
		f, err = root.Open(e.Path)
	}
	if err != nil {
		return err
	}
	if e.Size > 0 {
		_, err = io.Copy(f, content)
	}
	// In this order, as a new owner clears the setuid bit and capabilities.
	err = errors.Join(err, f.Chown(int(e.UID), int(e.GID)), unix.Fchmod(int(f.Fd()), e.Mode))
	for _, x := range e.Xattrs {
		err = errors.Join(err, unix.Fsetxattr(int(f.Fd()), x.Name, []byte(x.Value), 0))
	}
	return errors.Join(err, f.Close())
}
