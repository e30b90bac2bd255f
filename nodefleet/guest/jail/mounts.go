package jail

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
)

const (
	inert    = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	emptyDir = "/sys/fs"
)

var (
	devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

	deviceLinks = [][2]string{
		{"/dev/fd", "/proc/self/fd"}, {"/dev/ptmx", "pts/ptmx"},
		{"/dev/stdin", "/proc/self/fd/0"}, {"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
	}

	// What /proc tells about the host or its other tenants.
	hiddenFiles = []string{
		"kcore", "keys", "key-users", "kallsyms", "cmdline", "config.gz", "modules", "interrupts", "timer_list",
		"sched_debug", "latency_stats", "diskstats", "partitions", "swaps", "sysrq-trigger",
	}
	hiddenDirs = []string{"acpi", "asound", "bus", "fs", "irq", "scsi"}
)

// enterRoot makes root the only filesystem. Paths in it are the workload's, so none is followed
// until the host's are out of reach.
func enterRoot(root int, boot *guestproto.Boot) error {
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
	s.mkdir("/proc")
	s.attach(proc, "/proc")

	s.mount("tmpfs", "/dev", inert, "mode=755,size=64k")
	for i, device := range devices {
		s.write(device, "")
		s.attach(nodes[i], device)
		s.readOnly(device) // It still takes writes, but its times, which are the host's, can't be set.
	}
	for _, link := range deviceLinks {
		s.do(link[0], func() error { return unix.Symlink(link[1], link[0]) })
	}
	s.mount("devpts", "/dev/pts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620,gid=5,max="+strconv.Itoa(limits.Terminals))
	// Inodes cost memory that size doesn't count.
	shm := limits.SharedMemoryMiB(boot.MemoryMiB)
	s.mount("tmpfs", "/dev/shm", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf("mode=1777,size=%dm,nr_inodes=%d", shm, shm*64))
	s.readOnly("/dev")

	// There is no sysfs. The C library counts CPUs from this one file.
	cpus := make([]string, len(boot.CPUs))
	for i, cpu := range boot.CPUs {
		cpus[i] = strconv.Itoa(cpu)
	}
	s.mount("tmpfs", "/sys", inert, "mode=755,size=64k")
	s.mkdir(emptyDir)
	s.mkdir("/sys/devices/system/cpu")
	s.write("/sys/devices/system/cpu/online", strings.Join(cpus, ",")+"\n")
	s.readOnly("/sys")
	return s.err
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
	s.do("make private", func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") })
	s.attach(root, "/proc") // Any directory that is sure to exist.
	s.do("enter", func() error { return unix.Fchdir(root) })
	s.do("pivot", func() error { return unix.PivotRoot(".", ".") })
	s.do("detach the host", func() error { return unix.Unmount(".", unix.MNT_DETACH) })
	s.do("chdir", func() error { return unix.Chdir("/") })
	return s.err
}

// maskProc hides what a kernel has of the lists above, and makes /proc/sys read-only.
func maskProc() error {
	var s steps
	cover := func(source, name string) {
		s.do(name, func() error {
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
	return s.err
}

// steps runs until the first failure, and keeps that.
type steps struct{ err error }

func (s *steps) do(what string, step func() error) {
	if s.err != nil {
		return
	}
	if err := step(); err != nil {
		s.err = fmt.Errorf("%s: %w", what, err)
	}
}

func (s *steps) mkdir(dir string) { s.do(dir, func() error { return os.MkdirAll(dir, 0o755) }) }

func (s *steps) write(name, content string) {
	s.do(name, func() error { return os.WriteFile(name, []byte(content), 0o644) })
}

func (s *steps) mount(kind, dir string, flags uintptr, options string) {
	s.mkdir(dir)
	s.do(dir, func() error { return unix.Mount(kind, dir, kind, flags, options) })
}

func (s *steps) attach(mount int, at string) {
	s.do(at, func() error { return unix.MoveMount(mount, "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH) })
}

func (s *steps) readOnly(dir string) {
	s.do(dir, func() error {
		return unix.MountSetattr(unix.AT_FDCWD, dir, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	})
}

// setIdentity gives the sandbox its own name, and on its first boot the files that go with it.
func setIdentity(boot *guestproto.Boot) error {
	var s steps
	s.do("hostname", func() error { return unix.Sethostname([]byte(boot.Hostname)) })
	s.do("domain name", func() error { return unix.Setdomainname([]byte("(none)")) })
	if boot.Fresh {
		s.mkdir("/etc")
		s.write("/etc/hostname", boot.Hostname+"\n")
		s.write("/etc/machine-id", boot.MachineID+"\n")
		s.write("/etc/hosts", "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\t"+boot.Hostname+"\n")
	}
	return s.err
}
