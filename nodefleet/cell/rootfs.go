package cell

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/disk"
)

// MountDisk mounts a box's image, and returns the mount and its device's number.
// The host may mount it because only the host's own ext4 has ever written it.
func MountDisk(image *os.File) (*os.File, uint64, error) {
	device, err := disk.Attach(image)
	if err != nil {
		return nil, 0, err
	}
	defer device.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(device.Fd()), &stat); err != nil {
		return nil, 0, err
	}
	// The last two spare an idle sandbox the work and the memory of preparing blocks that it may never use.
	mount, err := disk.Mount("ext4", unix.MOUNT_ATTR_NOATIME, "source="+device.Name(), "errors=remount-ro", "noinit_itable", "no_prefetch_block_bitmaps")
	return mount, stat.Rdev, err
}

// MountRoot returns an overlay of the disk over the template, attached nowhere. Both are idmapped through
// the user namespace of pid, so the disk holds the sandbox's own uids and can be booted under any host range.
// The calling thread must have mounts of its own, and act as that range.
func MountRoot(spec box.Spec, diskMount *os.File, pid int) (*os.File, error) {
	users, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", pid))
	if err != nil {
		return nil, err
	}
	defer users.Close()
	lower, err := openTemplate(spec)
	if err != nil {
		return nil, fmt.Errorf("open the template: %w", err)
	}
	defer lower.Close()
	if err := errors.Join(
		attachMapped(int(lower.Fd()), lowerDir, users, unix.MOUNT_ATTR_RDONLY),
		attachMapped(int(diskMount.Fd()), diskDir, users, 0),
	); err != nil {
		return nil, err
	}
	for _, dir := range []string{diskDir + "/upper", diskDir + "/work"} {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	// The upper directory's mode is that of the sandbox's root, whatever this process's umask.
	if err := os.Chmod(diskDir+"/upper", 0o755); err != nil {
		return nil, err
	}
	redirect := "redirect_dir=on"
	if spec.Build {
		redirect = "redirect_dir=off"
	}
	// redirect_dir lets the template's directories be renamed. The other two are off so that the
	// disk's layout doesn't depend on how the host's kernel was built.
	return disk.Mount("overlay", unix.MOUNT_ATTR_NODEV, "source=overlay", "lowerdir="+lowerDir,
		"upperdir="+diskDir+"/upper", "workdir="+diskDir+"/work", redirect, "index=off", "metacopy=off")
}

func openTemplate(spec box.Spec) (*os.File, error) {
	if spec.Drive != nil {
		return disk.MountDrive(spec.Drive.Device)
	}
	fd, err := unix.OpenTree(unix.AT_FDCWD, spec.RootFS, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), spec.RootFS), nil
}

func idmap(mount int, users *os.File, attributes uint64) error {
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP | attributes, Userns_fd: uint64(users.Fd()), Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &attr); err != nil {
		return fmt.Errorf("idmap a mount: %w (it needs Linux 5.19, and templates on ext4, xfs or btrfs)", err)
	}
	return nil
}

func attachMapped(mount int, at string, users *os.File, attributes uint64) error {
	if err := idmap(mount, users, attributes); err != nil {
		return err
	}
	return unix.MoveMount(mount, "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
