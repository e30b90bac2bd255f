package vm

import (
	"bytes"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/nodefleet/guest/setup"
)

// mountVolumes mounts the drives that follow the template's and the disk.
func (m *machine) mountVolumes(used bool) error {
	var s setup.Steps
	for i, volume := range m.volumes {
		flags := uintptr(unix.MS_NOATIME | unix.MS_NODEV)
		if volume.ReadOnly {
			flags |= unix.MS_RDONLY
		}
		s.MountPoint(volume.Path, used)
		s.Do(volume.Path, func() error {
			return unix.Mount("/dev/vd"+string(rune('c'+i)), volume.Path, "ext4", flags, "errors=remount-ro,noinit_itable,commit=1")
		})
	}
	return s.Err
}

// closeVolumes empties their journals, which a reader could not replay.
func (m *machine) closeVolumes() error {
	unix.Sync()
	var s setup.Steps
	for _, volume := range m.volumes {
		// Root may have unmounted it, which does as well.
		if err := unix.Mount("", volume.Path, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""); !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
			s.Do(volume.Path, func() error { return err })
		}
	}
	return s.Err
}

// standStill freezes the commands and writes out the cache, so that the disk is whole without the memory.
// They stay frozen in a restored machine until it has been renewed.
func (m *machine) standStill(still bool) error {
	state := "0"
	if still {
		unix.Sync() // Most of it, while they run.
		state = "1"
	}
	freeze, err := unix.Openat(m.work, "cgroup.freeze", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(freeze)
	if _, err := unix.Write(freeze, []byte(state)); err != nil || !still {
		return err
	}
	events, err := unix.Openat(m.work, "cgroup.events", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(events)
	// A process that is stuck in the kernel never freezes, and writes nothing either.
	text := make([]byte, 128)
	for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if n, _ := unix.Pread(events, text, 0); bytes.Contains(text[:max(n, 0)], []byte("frozen 1")) {
			break
		}
	}
	unix.Sync()
	return nil
}
