package template

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/nodefleet/disk"
)

const driveSuffix, driveLock = ".v1.erofs", "drive.lock"

// Derived are the files of a template's directory that each host makes for itself.
var Derived = []string{"rootfs/dev", "rootfs" + driveSuffix, "rootfs" + driveSuffix + ".new", driveLock}

// Drive returns the path of a template's tree as a read-only filesystem image, which it makes on first use.
func Drive(ctx context.Context, rootFS string) (string, error) {
	path := rootFS + driveSuffix
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	lock, err := safefile.Lock(ctx, filepath.Join(filepath.Dir(rootFS), driveLock), time.Hour)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	temp := path + ".new"
	defer os.Remove(temp)
	// A killed node's mkfs may still be writing the old one.
	if err = os.RemoveAll(temp); err == nil {
		err = disk.Run(ctx, "erofs-utils", "mkfs.erofs", "--quiet", temp, rootFS)
	}
	if err == nil {
		// Readable by each machine's uid, in whose jail it is mounted.
		err = errors.Join(os.Chmod(temp, 0o444), safefile.Sync(temp))
	}
	if err != nil {
		return "", fmt.Errorf("make a drive of the template: %w", err)
	}
	return path, os.Rename(temp, path)
}
