package cell

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/nodefleet/box"
)

// MountVolumes returns a box's volumes, attached nowhere and idmapped as MountRoot's layers are. The caller closes
// them, also after an error. Throttle is given each one's device.
func MountVolumes(volumes []box.Volume, pid int, throttle func(device uint64) error) (mounts []*os.File, err error) {
	if len(volumes) == 0 {
		return nil, nil
	}
	users, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", pid))
	if err != nil {
		return nil, err
	}
	defer users.Close()
	for _, volume := range volumes {
		mount, device, err := MountDisk(volume.Image)
		if err != nil {
			return mounts, fmt.Errorf("the volume at %s: %w", volume.Path, err)
		}
		mounts = append(mounts, mount)
		attributes := uint64(unix.MOUNT_ATTR_NODEV)
		if volume.ReadOnly {
			attributes |= unix.MOUNT_ATTR_RDONLY
		}
		if err := idmap(int(mount.Fd()), users, attributes); err != nil {
			return mounts, err
		} else if err := throttle(device); err != nil {
			return mounts, err
		}
	}
	return mounts, nil
}

// VolumeDir is like RootDir, for a box's volumes.
func VolumeDir(i int) string { return fmt.Sprint(runDir, "/layers/volume", i) }
