package workspace

import (
	"bufio"
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/tree"
	"hutch.dev/hutch/nodefleet/guest/call"
)

// Fetch answers OpFetch, with each file as it is now.
func (s *Service) Fetch(in *call.Call) error {
	// All of them first: a caller may read no answer until it has sent its upload.
	paths, err := tree.ReadWanted(in)
	if err != nil {
		return err
	}
	t, err := openTop(in.Path)
	if err != nil {
		return err
	} else if t != nil {
		defer t.close()
	}
	out := bufio.NewWriterSize(in, guestproto.Chunk)
	contents := tree.NewContentWriter(out)
	for path := range paths {
		if t == nil {
			err = contents.Gone()
		} else {
			err = t.send(contents, path)
		}
		if err != nil {
			return failure(err, "read", in.Path, path)
		}
	}
	return out.Flush()
}

func (t *top) send(contents *tree.ContentWriter, path string) error {
	var stat unix.Stat_t
	dir, name := tree.Split(path)
	fd, err := t.enter(dir)
	if err == nil {
		fd, err = t.open(fd, name, unix.S_IFREG, &stat)
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EXDEV) {
		return contents.Gone()
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	return contents.File(func(to io.Writer) error {
		_, err := t.copy(to, fd, stat.Size)
		return err
	})
}
