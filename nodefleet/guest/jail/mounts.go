package jail

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/self"
	"hutch.dev/hutch/nodefleet/guest/setup"
)

// emptyDir is one that StandInSys makes.
const emptyDir = "/sys/fs"

var (
	devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

	// What /proc tells about the host or its other tenants.
	hiddenFiles = []string{
		"kcore", "keys", "key-users", "kallsyms", "cmdline", "config.gz", "modules", "interrupts", "timer_list",
		"sched_debug", "latency_stats", "diskstats", "partitions", "swaps", "sysrq-trigger",
	}
	hiddenDirs = []string{"acpi", "asound", "bus", "fs", "irq", "scsi"}
)

// enterRoot makes root the only filesystem. Paths in it are the workload's, so none is followed
// until the host's are out of reach.
func enterRoot(boot *guestproto.Boot, fds []int) error {
	root := fds[slices.Index(boot.Files, guestproto.RoleRoot)]
	// A new /proc is allowed only while the host's is still in view.
	proc, err := newProc()
	if err != nil {
		return fmt.Errorf("proc: %w", err)
	}
	defer unix.Close(proc)
	nodes := make([]int, len(devices))
	for i, device := range devices {
		if nodes[i], err = unix.OpenTree(unix.AT_FDCWD, device, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC); err != nil {
			return fmt.Errorf("%s: %w", device, err)
		}
		defer unix.Close(nodes[i])
	}
	if err := pivot(root); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}

	var s steps
	s.Mkdir("/proc")
	s.attach(proc, "/proc")

	s.Mount("tmpfs", "/dev", setup.Inert, "mode=755,size=64k")
	for i, device := range devices {
		s.Write(device, "")
		s.attach(nodes[i], device)
		s.readOnly(device) // It still takes writes, but its times, which are the host's, can't be set.
	}
	s.FurnishDev(boot.MemoryMiB)
	s.Do("own socket", func() error {
		listener, err := self.Listen()
		if err != nil {
			return err
		}
		return unix.Dup3(listener, FDSelf, 0)
	})
	s.readOnly("/dev")
	for i, volume := range boot.Volumes {
		s.MountPoint(volume.Path, boot.Used)
		s.attach(fds[slices.Index(boot.Files, guestproto.RoleVolume)+i], volume.Path)
	}

	s.StandInSys(boot.CPUs)
	s.readOnly("/sys")
	return s.Err
}

func newProc() (int, error) {
	config, err := unix.Fsopen("proc", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(config)
	if err := unix.FsconfigCreate(config); err != nil {
		return -1, err
	}
	return unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_NOEXEC)
}

// pivot follows pivot_root(2)'s recipe for doing without a directory to put the old root in.
func pivot(root int) error {
	var s steps
	s.Do("make private", func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") })
	s.attach(root, "/proc") // Any directory that is sure to exist.
	s.Do("enter", func() error { return unix.Fchdir(root) })
	s.Do("pivot", func() error { return unix.PivotRoot(".", ".") })
	s.Do("detach the host", func() error { return unix.Unmount(".", unix.MNT_DETACH) })
	s.Do("chdir", func() error { return unix.Chdir("/") })
	return s.Err
}

// maskProc hides what a kernel has of the lists above, and makes /proc/sys read-only.
func maskProc() error {
	var s steps
	cover := func(source, name string) {
		s.Do(name, func() error {
			if err := unix.Mount(source, "/proc/"+name, "", unix.MS_BIND, ""); !errors.Is(err, unix.ENOENT) {
				return err
			}
			return nil
		})
	}
	for _, name := range hiddenFiles {
		cover("/dev/null", name)
	}
	for _, name := range hiddenDirs {
		cover(emptyDir, name)
	}
	cover("/proc/sys", "sys")
	s.readOnly("/proc/sys")
	return s.Err
}

// steps adds those that need Linux's newer mount calls.
type steps struct{ setup.Steps }

func (s *steps) attach(mount int, at string) {
	s.Do(at, func() error { return unix.MoveMount(mount, "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH) })
}

func (s *steps) readOnly(dir string) {
	s.Do(dir, func() error {
		return unix.MountSetattr(unix.AT_FDCWD, dir, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	})
}
