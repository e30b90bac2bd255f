package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/limits"
)

// CloneTo makes a new file of the pool that shares from's blocks.
func CloneTo(path string, from *os.File) error {
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer to.Close()
	if err := unix.IoctlFileClone(int(to.Fd()), int(from.Fd())); err != nil {
		return &fs.PathError{Op: "clone to", Path: path, Err: err}
	}
	return nil
}

// Save clones an image, in use or not, to path. That is as whole as it would be after a power cut.
func (p *Pool) Save(id, path string) error {
	image, err := os.Open(p.path(id))
	if err != nil {
		return err
	}
	defer image.Close()
	return CloneTo(path, image)
}

// Restore makes an image of what Save wrote.
func (p *Pool) Restore(id, path string) error {
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	info, err := from.Stat()
	if err != nil {
		return err
	} else if room := p.Room(); room < info.Size() {
		return fmt.Errorf("%w: %d MiB", ErrFull, room/limits.MiB)
	}
	return CloneTo(p.path(id), from)
}

// Mounted returns the top of the filesystem that the host has mounted from an image, for syncfs(2).
// It is nil if there is none.
func (p *Pool) Mounted(id string) (*os.File, error) {
	image, err := os.Open(p.path(id))
	if err != nil {
		return nil, err
	}
	defer image.Close()
	device, err := attached(image)
	if device == nil {
		return nil, err
	}
	defer device.Close()
	mount, err := Mount("ext4", unix.MOUNT_ATTR_NOATIME, "source="+device.Name())
	if err != nil {
		return nil, err
	}
	defer mount.Close()
	return os.Open(Path(mount))
}

// Has reports whether there is such an image.
func (p *Pool) Has(id string) bool { return unix.Access(p.path(id), unix.F_OK) == nil }

// Taken returns how much of an image has ever been written.
func (p *Pool) Taken(id string) (int64, error) {
	var stat unix.Stat_t
	err := unix.Stat(p.path(id), &stat)
	return stat.Blocks * 512, err
}

// ScratchDir names a directory of the pool that a runtime may make, and that is removed with the image.
func ScratchDir(id string) string { return id + ".scratch" }

// Remove deletes an image. One that is absent is no error.
func (p *Pool) Remove(id string) error {
	return errors.Join(os.RemoveAll(p.Path(ScratchDir(id))), os.RemoveAll(p.path(id)))
}
