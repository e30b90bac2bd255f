// Package setup has the parts of a sandbox's start that the agent does alike on every runtime.
package setup

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
)

// Inert are the mount flags of a filesystem that holds no programs or devices.
const Inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// Steps runs until the first failure, and keeps that.
type Steps struct{ Err error }

// Do runs a step, unless one has failed.
func (s *Steps) Do(what string, step func() error) {
	if s.Err != nil {
		return
	}
	if err := step(); err != nil {
		s.Err = fmt.Errorf("%s: %w", what, err)
	}
}

// Mkdir makes a directory and its parents.
func (s *Steps) Mkdir(dir string) { s.Do(dir, func() error { return os.MkdirAll(dir, 0o755) }) }

// Write replaces a file's content.
func (s *Steps) Write(name, content string) {
	s.Do(name, func() error { return os.WriteFile(name, []byte(content), 0o644) })
}

// overwrite is Write without emptying the file first, after which ext4 would write it out at once.
func (s *Steps) overwrite(name, content string) {
	fd := s.Open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_NONBLOCK)
	s.Do(name, func() error {
		defer unix.Close(fd)
		_, err := unix.Write(fd, []byte(content))
		if size, _ := unix.Seek(fd, 0, unix.SEEK_END); err == nil && size != int64(len(content)) {
			err = unix.Ftruncate(fd, int64(len(content)))
		}
		return err
	})
}

// Open returns a descriptor that commands don't inherit.
func (s *Steps) Open(name string, flags int) (fd int) {
	s.Do(name, func() (err error) {
		fd, err = unix.Open(name, flags|unix.O_CLOEXEC, 0o644)
		return err
	})
	return fd
}

// Mount mounts a filesystem that has no device, making dir if need be.
func (s *Steps) Mount(kind, dir string, flags uintptr, options string) {
	s.Mkdir(dir)
	s.Do(dir, func() error { return unix.Mount(kind, dir, kind, flags, options) })
}

// FurnishDev adds links, terminals and shared memory to a /dev that has only devices.
func (s *Steps) FurnishDev(memoryMiB int32) {
	for _, link := range [][2]string{
		{"/dev/fd", "/proc/self/fd"}, {"/dev/ptmx", "pts/ptmx"},
		{"/dev/stdin", "/proc/self/fd/0"}, {"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
	} {
		s.Do(link[0], func() error { return unix.Symlink(link[1], link[0]) })
	}
	s.Mount("devpts", "/dev/pts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620,gid=5,max="+strconv.Itoa(limits.Terminals))
	// Inodes cost memory that size doesn't count.
	shm := limits.SharedMemoryMiB(memoryMiB)
	s.Mount("tmpfs", "/dev/shm", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf("mode=1777,size=%dm,nr_inodes=%d", shm, shm*64))
}

// StandInSys mounts a /sys with the one file from which the C library counts CPUs.
func (s *Steps) StandInSys(cpus []int) {
	names := make([]string, len(cpus))
	for i, cpu := range cpus {
		names[i] = strconv.Itoa(cpu)
	}
	s.Mount("tmpfs", "/sys", Inert, "mode=755,size=64k")
	s.Mkdir("/sys/fs")
	s.Mkdir("/sys/devices/system/cpu")
	s.Write("/sys/devices/system/cpu/online", strings.Join(names, ",")+"\n")
}

// SetIdentity gives the sandbox its own name, and on its first boot the files that go with it.
func SetIdentity(id guestproto.Identity) error {
	var s Steps
	// gVisor has it from runsc, which renames a restored sandbox only if that has never named itself.
	if name, _ := os.Hostname(); name != id.Hostname {
		s.Do("hostname", func() error { return unix.Sethostname([]byte(id.Hostname)) })
	}
	if id.Fresh {
		s.Mkdir("/etc")
		s.overwrite("/etc/hostname", id.Hostname+"\n")
		s.overwrite("/etc/machine-id", id.MachineID+"\n")
	}
	if id.Former != "" {
		// The rest of it is the workload's.
		if hosts := start("/etc/hosts", limits.MiB); strings.Contains(hosts, id.Former) && len(hosts) < limits.MiB {
			s.overwrite("/etc/hosts", strings.ReplaceAll(hosts, id.Former, id.Hostname))
		}
	} else if id.Fresh {
		s.overwrite("/etc/hosts", "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\t"+id.Hostname+"\n")
	}
	// Also where it is missing, as on a disk from a Hutch whose sandboxes had no network. That disk may be full.
	const resolvConf = "/etc/resolv.conf"
	gateway := guestproto.SandboxNetwork.Gateway
	resolver := fmt.Sprintf("nameserver %d.%d.%d.%d\n", gateway[0], gateway[1], gateway[2], gateway[3])
	if id.Fresh && id.Former == "" {
		s.overwrite(resolvConf, resolver)
	} else {
		_ = create(resolvConf, []byte(resolver))
	}
	return s.Err
}
