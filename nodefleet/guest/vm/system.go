package vm

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/guest/setup"
)

// enterRoot makes an overlay of the second drive over the first the machine's root. The second has the same layout
// as every runtime's disk.
func enterRoot(boot *guestproto.Boot) (upper int, err error) {
	var s setup.Steps
	drive := func(device, kind, dir string, flags uintptr, options string) {
		s.Mkdir(dir)
		s.Do(device, func() error { return unix.Mount(device, dir, kind, flags, options) })
	}
	s.Mount("devtmpfs", "/dev", 0, "")
	drive("/dev/vda", "erofs", "/template", unix.MS_RDONLY, "")
	drive("/dev/vdb", "ext4", "/disk", unix.MS_NOATIME, "errors=remount-ro,noinit_itable,no_prefetch_block_bitmaps,commit=1")
	s.Mkdir("/disk/upper")
	s.Mkdir("/disk/work")
	upper, redirect := -1, "on"
	if boot.Build {
		upper, redirect = s.Open("/disk/upper", unix.O_DIRECTORY), "off"
	}
	s.Mount("overlay", "/next", unix.MS_NOATIME, "lowerdir=/template,upperdir=/disk/upper,workdir=/disk/work,index=off,metacopy=off,redirect_dir="+redirect)
	if boot.Image.Docker {
		// Docker's own overlays can't be written on an overlay.
		const data = "/next/var/lib/docker"
		s.Mkdir("/disk/docker")
		s.Mkdir(data)
		s.Do(data, func() error { return unix.Mount("/disk/docker", data, "", unix.MS_BIND, "") })
	}
	// An initramfs can't be pivoted away from, only covered.
	s.Do("enter", func() error { return unix.Chdir("/next") })
	s.Do("move", func() error { return unix.Mount(".", "/", "", unix.MS_MOVE, "") })
	s.Do("chroot", func() error { return unix.Chroot(".") })
	s.Do("chdir", func() error { return unix.Chdir("/") })
	return upper, s.Err
}

func mountSystem(memoryMiB int32) error {
	var s setup.Steps
	s.Mount("proc", "/proc", setup.Inert, "")
	s.Mount("sysfs", "/sys", setup.Inert, "")
	s.Mount("devtmpfs", "/dev", unix.MS_NOSUID, "mode=755,size=64k")
	s.Do("/dev/ptmx", func() error { return os.Remove("/dev/ptmx") })
	s.FurnishDev(memoryMiB)
	return s.Err
}

// limitCommands puts commands under the same limits as in a kernel sandbox. The machine's memory beyond
// theirs is its kernel's and the agent's.
func (m *machine) limitCommands(boot *guestproto.Boot) error {
	config := &m.config
	const top, work = "/sys/fs/cgroup", "/sys/fs/cgroup/work"
	var s setup.Steps
	s.Mount("cgroup2", top, setup.Inert, "")
	s.Write(top+"/cgroup.subtree_control", "+memory +cpu +pids")
	s.Mkdir(work)
	s.Write(work+"/memory.max", strconv.Itoa(int(boot.MemoryMiB)*limits.MiB))
	s.Write(work+"/cgroup.subtree_control", "+cpu +pids")
	m.work = s.Open(work, unix.O_PATH)
	leaf := func(dir string, processes int) int {
		s.Mkdir(dir)
		s.Write(dir+"/pids.max", strconv.Itoa(processes))
		return s.Open(dir, unix.O_PATH)
	}
	config.Work.Dir, config.Rescue.Dir = leaf(work+"/main", limits.Processes), leaf(work+"/rescue", limits.RescueProcesses)
	config.Gauge.MemoryEvents = s.Open(work+"/memory.events", unix.O_RDONLY)
	config.Gauge.PidsEvents = s.Open(work+"/main/pids.events", unix.O_RDONLY)
	config.Gauge.PidsCurrent = s.Open(work+"/main/pids.current", unix.O_RDONLY)
	if !boot.Image.Docker {
		// Or `rm -r /` would remove the empty ones.
		s.Do("unmount", func() error { return unix.Unmount(top, unix.MNT_DETACH) })
	}
	return s.Err
}

// tune sets what a distribution's init would.
func tune() error {
	var s setup.Steps
	for name, value := range map[string]string{
		// As on the other runtimes, any user can serve port 80 and ping.
		"net/ipv4/ip_unprivileged_port_start": "0",
		"net/ipv4/ping_group_range":           "0 65535",
		// What a command writes is lost if the machine is killed, until it has reached the host.
		"vm/dirty_expire_centisecs":    "200",
		"vm/dirty_writeback_centisecs": "200",
		// Only a panic goes to the slow console from here on.
		"kernel/printk": "1",
		// The kernel sizes these by memory, and a small machine's are below the sandbox's limits.
		"kernel/threads-max":          "65536",
		"fs/inotify/max_user_watches": "65536",
		"fs/file-max":                 "1048576",
	} {
		s.Write("/proc/sys/"+name, value)
	}
	for resource, limit := range map[int]unix.Rlimit{
		unix.RLIMIT_NOFILE: {Cur: 65536, Max: 1 << 20},
		unix.RLIMIT_NPROC:  {Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY},
	} {
		s.Do("resource limits", func() error { return unix.Setrlimit(resource, &limit) })
	}
	// Started as /init, it would otherwise be named after that.
	s.Write("/proc/1/comm", "hutch-guest")
	return s.Err
}
