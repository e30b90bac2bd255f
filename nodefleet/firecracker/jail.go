package firecracker

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	sdk "github.com/firecracker-microvm/firecracker-go-sdk"
	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/osthread"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/disk"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
)

// The names in a jail. They are the same in each, so a snapshot fits any.
const (
	apiFile       = "api.sock"
	vsockFile     = "vsock.sock"
	kernelFile    = "vmlinux"
	initramfsFile = "initramfs.cpio"
	templateFile  = "template.erofs"
	diskFile      = "disk.ext4"
	memoryFile    = "memory"
	stateFile     = "state"
	// These two take its own snapshots.
	nextMemoryFile = "next.memory"
	nextStateFile  = "next.state"
)

func volumeFile(i int) string { return fmt.Sprint("volume", i, ".ext4") }

// bootFile is where the VMM passes on the guest's connections to guestproto.PortBoot.
var bootFile = vsockFile + "_" + strconv.Itoa(guestproto.PortBoot)

// share is a file of the host that a jail has under name.
type share struct {
	name, path string
	// private means that the VMM owns and writes it. Any other is mounted read-only.
	private bool
}

// inPool names a file of the disk pool, for a share.
func inPool(name string) string { return filepath.Join(cell.PoolDir, name) }

// vmmLimits leaves room for the VMM itself, its page tables and its cache of the disk, and for the thread that
// does the machine's I/O.
func vmmLimits(size box.Size) cgroup.Limits {
	memory := guestMemoryMiB(size)
	return cgroup.Limits{VCPU: size.VCPU, MemoryMiB: size.MemoryMiB, Whole: &cgroup.Whole{
		MemoryMiB: memory + memory/128 + 128, Tasks: int(size.VCPU) + 16, SparePercent: 25,
	}}
}

// spawn starts a VMM that has no machine yet. Its jail is a small tmpfs that is mounted only in its own namespace,
// so it can fill no disk, and nothing of it is left when it dies.
func (s *start) spawn(shares ...share) (err error) {
	c, err := cell.New(s.cgroups, box.Firecracker, s.spec, vmmLimits(s.spec.Size))
	if s.machine = (&machine{Cell: c}); err != nil {
		return err
	}
	if s.uid, err = c.ReserveUIDs(); err != nil {
		return err
	}
	if s.log, err = cell.NewLog(); err != nil {
		return err
	}
	pool, err := s.spec.Disks.Mount()
	if err != nil {
		return err
	}
	defer pool.Close()
	scratch, err := s.scratch()
	if err = errors.Join(err, os.WriteFile(filepath.Join(s.spec.Dir, driveFile), []byte(s.drive), 0o600)); err != nil {
		return err
	}
	for i, volume := range s.spec.Volumes {
		shares = append(shares, share{volumeFile(i), inPool(disk.ImageName(volume.ID)), true})
	}
	shares = append(append(shares, scratch...), share{templateFile, s.drive, false}, share{diskFile, inPool(disk.ImageName(s.spec.ID)), true})
	return osthread.Disposable(func() error {
		if err := errors.Join(cell.EnterNetwork(s.uid), osthread.PrivateMounts(), unix.Unshare(unix.CLONE_NEWIPC|unix.CLONE_NEWUTS)); err != nil {
			return fmt.Errorf("namespaces: %w", err)
		}
		if err := addTap(s.uid); err != nil {
			return fmt.Errorf("network: %w", err)
		}
		if err := s.furnish(pool, shares); err != nil {
			return fmt.Errorf("jail: %w", err)
		}
		return s.fork()
	})
}

func (s *start) furnish(pool *os.File, shares []share) (err error) {
	if err := unix.MoveMount(int(pool.Fd()), "", unix.AT_FDCWD, cell.PoolDir, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return err
	}
	// Room for the jailer's copy of the VMM and an initramfs. The jailer makes device nodes here.
	if err := unix.Mount("jail", cell.RootDir, "tmpfs", unix.MS_NOSUID, "mode=700,size=96m,nr_inodes=64"); err != nil {
		return err
	}
	root := filepath.Join(cell.RootDir, filepath.Base(s.programs.VMM), s.spec.ID, "root")
	if err := os.MkdirAll(root, 0o700); err != nil {
		return err
	}
	if s.machine.jail, err = os.Open(root); err != nil {
		return err
	}
	for _, share := range shares {
		if err := s.mount(share, filepath.Join(root, share.name)); err != nil {
			return fmt.Errorf("%s: %w", share.name, err)
		}
	}
	return nil
}

func (s *start) mount(share share, at string) error {
	attributes := uint64(unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOEXEC)
	if !share.private {
		attributes |= unix.MOUNT_ATTR_RDONLY
	} else if err := os.Chown(share.path, s.uid, s.uid); err != nil {
		return err
	}
	if err := errors.Join(os.WriteFile(at, nil, 0o600), unix.Mount(share.path, at, "", unix.MS_BIND, "")); err != nil {
		return err
	}
	return unix.MountSetattr(unix.AT_FDCWD, at, 0, &unix.MountAttr{Attr_set: attributes})
}

// fork starts the jailer, which becomes the VMM. It is given its cgroup and its network and PID namespaces
// instead of flags for them: it would join cgroups the slow way, and fork again for the last.
func (s *start) fork() error {
	// No NUMA node, or the SDK would ask for a cpuset cgroup.
	jailer := sdk.NewJailerCommandBuilder().WithID(s.spec.ID).WithUID(s.uid).WithGID(s.uid).WithNumaNode(-1).
		WithExecFile(s.programs.VMM).WithChrootBaseDir(cell.RootDir).WithFirecrackerArgs(append([]string{"--api-sock", apiFile, "--level", "Warning"}, s.vmmArgs...)...)
	// A subverted VMM can't grow a file past the largest that it has.
	largest := int64(max(s.spec.Size.DiskMiB, guestMemoryMiB(s.spec.Size))) << 20
	for _, volume := range s.spec.Volumes {
		size, _ := volume.Image.Seek(0, io.SeekEnd)
		largest = max(largest, size)
	}
	args := append([]string{"jailer", "--resource-limit", fmt.Sprint("fsize=", largest)}, jailer.Args()...)

	pidfd := -1
	attr := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Setsid: true, PidFD: &pidfd}
	dir, err := s.cgroups.Enter(s.machine.Group, attr)
	if err != nil {
		return fmt.Errorf("cgroups: %w", err)
	}
	defer dir.Close()
	// The jailer closes all but these three. As stdin, which the VMM reads only if it is a terminal or a pipe,
	// the disk stays locked for the VMM's life.
	files := []uintptr{s.spec.Disk.Fd(), s.log.Fd(), s.log.Fd()}
	pid, err := syscall.ForkExec(s.programs.Jailer, args, &syscall.ProcAttr{Dir: "/", Files: files, Sys: attr})
	if err != nil {
		return fmt.Errorf("start the jailer: %w", err)
	}
	s.machine.Lead(pid, pidfd)
	return nil
}
