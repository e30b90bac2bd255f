package files

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/call"
)

// ReadTree answers OpReadTree. The archive holds directories, files and symlinks, named relative to name.
func ReadTree(in *call.Call, user *account.User, name string) error {
	// Once the archive has begun, a caller learns only that it broke off. So look for the usual reason first.
	err := walk(name, func(file string, entry fs.DirEntry) error {
		if !entry.Type().IsRegular() {
			return nil
		}
		if err := unix.Faccessat2(unix.AT_FDCWD, file, unix.R_OK, unix.AT_EACCESS); err != nil {
			return &fs.PathError{Op: "read", Path: file, Err: err}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := Stat(in, user, name); err != nil {
		return err
	}
	out := bufio.NewWriterSize(in, guestproto.Chunk)
	archive, buf := tar.NewWriter(out), make([]byte, guestproto.Chunk)
	err = walk(name, func(file string, entry fs.DirEntry) error {
		relative, _ := filepath.Rel(name, file)
		return pack(archive, file, relative, entry, buf)
	})
	if err != nil {
		return err
	}
	return errors.Join(archive.Close(), out.Flush())
}

func pack(archive *tar.Writer, file, relative string, entry fs.DirEntry, buf []byte) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	about := describe(file, info)
	header := &tar.Header{Name: relative, Mode: int64(about.Mode), Uid: int(about.UID), Gid: int(about.GID), ModTime: info.ModTime()}
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, relative+"/"
		return archive.WriteHeader(header)
	case fs.ModeSymlink:
		header.Typeflag, header.Linkname = tar.TypeSymlink, about.Target
		return archive.WriteHeader(header)
	case 0:
		f, info, err := openRegular(file, unix.O_NOFOLLOW)
		if err != nil {
			return err
		}
		defer f.Close()
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		return copyExactly(archive, f, header.Size, buf)
	}
	return nil
}

// WriteTree answers OpWriteTree. It adds to what is at name, replacing each file in one step.
func WriteTree(in *call.Call, user *account.User, name string) error {
	root, err := makeRoot(name)
	if err != nil {
		return err
	}
	defer root.Close()
	u := unpacker{root: root, archive: tar.NewReader(in), buf: make([]byte, guestproto.Chunk)}
	if err := u.run(); err != nil {
		return err
	}
	// An archive may be padded. Only the upload's end shows that it wasn't cut between two entries.
	if _, err := io.Copy(io.Discard, in); err != nil {
		return err
	}
	return Stat(in, user, name)
}

type unpacker struct {
	root    *os.Root
	archive *tar.Reader
	buf     []byte
	// readOnly are the directories whose mode has to wait until they are filled.
	readOnly []*tar.Header
}

func (u *unpacker) run() error {
	for {
		header, err := u.archive.Next()
		if err == io.EOF {
			break
		} else if err != nil {
			return fault.New(fault.InvalidArgument, "the upload is not a whole tar archive").
				Because("%v.", err).Remedy("Send an uncompressed tar archive.")
		}
		if err := u.unpack(header); err != nil {
			return err
		}
	}
	for _, dir := range slices.Backward(u.readOnly) {
		if err := u.root.Chmod(dir.Name, dir.FileInfo().Mode()); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) unpack(header *tar.Header) error {
	header.Name = path.Clean(header.Name)
	name, mode := header.Name, header.FileInfo().Mode()
	if name == "." || header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	if !filepath.IsLocal(name) {
		return fault.New(fault.InvalidArgument, "the archive's entry %.200q leads out of the destination", name).
			Remedy("Name entries relative to the destination, without \"..\".")
	}
	if err := u.root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		if mode&0o700 != 0o700 {
			u.readOnly = append(u.readOnly, &tar.Header{Name: name, Mode: header.Mode})
		}
		return errors.Join(u.root.MkdirAll(name, 0o700), u.root.Chmod(name, mode|0o700))
	case tar.TypeSymlink:
		temp := tempBeside(u.root, name)
		return commit(u.root, temp, name, u.root.Symlink(header.Linkname, temp))
	case tar.TypeLink:
		temp := tempBeside(u.root, name)
		return commit(u.root, temp, name, u.root.Link(header.Linkname, temp))
	case tar.TypeReg, tar.TypeGNUSparse:
		if err := replace(u.root, name, u.archive, u.buf, func(f *os.File) error { return f.Chmod(mode) }); err != nil {
			return err
		}
		return u.root.Chtimes(name, time.Time{}, header.ModTime)
	}
	return fault.New(fault.InvalidArgument, "the archive's entry %.200q is a device or a pipe", name).
		Remedy("Send only directories, files and links.")
}
