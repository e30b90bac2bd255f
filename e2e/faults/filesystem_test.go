package faults

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/pulse"
	"hutch.dev/hutch/nodefleet/disk"
)

// filesystemSize has room for the disks that a node promises. The image is sparse, and filling it writes nothing.
const filesystemSize = 8 << 30

// mountFilesystem gives a directory an xfs of its own.
func mountFilesystem(r *trial, dir string) {
	image := Must(os.Create(dir + ".xfs"))
	defer image.Close()
	check(errors.Join(os.Mkdir(dir, 0o755), image.Truncate(filesystemSize)))
	check(disk.Run(context.Background(), "xfsprogs", "mkfs.xfs", "-q", "-m", "reflink=1", "-s", "size=4096", "-l", "size=64m", image.Name()))
	device := Must(disk.Attach(image))
	defer device.Close()
	check(unix.Mount(device.Name(), dir, "xfs", unix.MS_NOATIME, "discard"))
	r.cleanUp(func() { check(unix.Unmount(dir, unix.MNT_DETACH)) })
}

// fill takes all the room of dir's filesystem, and all that is freed, until empty is called.
func fill(dir string) (empty func()) {
	filler := Must(os.CreateTemp(dir, "filler"))
	var size int64
	take := func() {
		for step := int64(filesystemSize); step >= 4096; {
			if step <= disk.Free(dir) && unix.Fallocate(int(filler.Fd()), 0, size, step) == nil {
				size += step
			} else {
				step /= 2
			}
		}
	}
	take()
	stop := pulse.Every(20*time.Millisecond, take)
	return func() {
		stop()
		check(errors.Join(filler.Truncate(0), filler.Close(), os.Remove(filler.Name())))
	}
}
