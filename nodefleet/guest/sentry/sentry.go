// Package sentry is the agent under gVisor, whose kernel has that name. runsc has mounted the root filesystem;
// here the agent adds the sandbox's limits and gives up its rights. nodefleet/gvisor is the outside half.
package sentry

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/guest"
	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/call"
	"hutch.dev/hutch/nodefleet/guest/process"
	"hutch.dev/hutch/nodefleet/guest/self"
	"hutch.dev/hutch/nodefleet/guest/setup"
	"hutch.dev/hutch/nodefleet/guest/spawn"
)

// Run sets the sandbox up and serves calls. It returns only if either fails.
func Run() error {
	if os.Getenv(copied) == "" {
		return setup.Report(guestproto.FDBoot, runCopy())
	}
	config, err := enter()
	listener := -1
	if err == nil {
		listener, err = self.Listen()
	}
	if err != nil {
		return setup.Report(guestproto.FDBoot, err)
	}
	own := self.Serve(listener)
	flush := func(wanted bool) error {
		if wanted {
			unix.Sync()
		}
		return nil
	}
	agent := guest.New(config, guest.WithAccept(receiveCall), guest.WithParking(flush), guest.WithRetired(func() error { return flush(true) }),
		guest.WithHandler(guestproto.OpSync, func(*call.Call) error { return flush(true) }),
		guest.WithHandler(guestproto.OpRenew, func(in *call.Call) error {
			defer own.AskAgain(in.Renewal)
			return setup.Renew(in, nil)
		}))
	if err := setup.Report(guestproto.FDBoot, nil); err != nil {
		return err
	}
	return agent.Serve(guestproto.FDDoor)
}

// copied is in the environment once the agent runs from gVisor's memory.
const copied = "HUTCH_COPIED"

// runCopy execs a copy of this program. A checkpoint doesn't hold the host's file that it was started from.
func runCopy() error {
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	fd, err := unix.MemfdCreate("hutch-guest", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return err
	}
	duplicate := os.NewFile(uintptr(fd), "copy")
	defer duplicate.Close()
	if _, err := io.CopyBuffer(struct{ io.Writer }{duplicate}, struct{ io.Reader }{program}, make([]byte, 256*limits.KiB)); err != nil {
		return err
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SEAL|unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK); err != nil {
		return err
	}
	return unix.Exec(fmt.Sprintf("/proc/self/fd/%d", fd), os.Args, append(os.Environ(), copied+"=1"))
}

func enter() (config process.Config, err error) {
	unix.Umask(0o022)
	_ = os.WriteFile("/proc/self/comm", []byte("hutch-guest"), 0)
	message := make([]byte, limits.MiB)
	n, err := unix.Read(guestproto.FDBoot, message)
	var boot guestproto.Boot
	if err = errors.Join(err, json.Unmarshal(message[:max(n, 0)], &boot)); err != nil {
		return config, fmt.Errorf("receive the boot message: %w", err)
	}
	config = setup.Config(&boot)
	config.OwnOOMKiller = true
	// As inert as the usual one: Linux has not enforced it since 2.4, and nor does gVisor.
	spawn.MarkLimit = unix.RLIMIT_RSS

	var s setup.Steps
	s.Do("descriptors", func() error { return unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) })
	s.Do("cgroups", func() error { return limitProcesses(&config) })
	s.Do("mounts", func() error { return mount(&boot) })
	s.Do("identity", func() error { return setup.SetIdentity(boot.Identity) })
	if !slices.Contains(boot.Omit, guestproto.LayerLimits) {
		s.Do("limits", setup.GuardLimits)
	}
	if !slices.Contains(boot.Omit, guestproto.LayerSeccomp) {
		s.Do("seccomp", func() error { return setup.RestrictCalls(boot.Seccomp) })
	}
	s.Do("capabilities", func() error { return setup.DropCapabilities(setup.ContainerCaps) })
	s.Do("signals", setup.DropFatalSignalHandlers)
	config.Users = account.NewBook(boot.Image)
	if !slices.Contains(boot.Omit, guestproto.LayerWarden) {
		config.Gauge.Events = newWarden(config.Gauge).events
	}
	return config, s.Err
}

// limitProcesses uses gVisor's own pids controller, which is v1. It is unmounted, out of the way of accidents.
func limitProcesses(config *process.Config) error {
	const top = "/sys/fs/cgroup"
	var s setup.Steps
	s.Mount("cgroup", top, setup.Inert, "pids")
	leaf := func(dir string, processes int) []int {
		s.Mkdir(dir)
		s.Write(dir+"/pids.max", strconv.Itoa(processes))
		return []int{s.Open(dir+"/tasks", unix.O_WRONLY)}
	}
	config.Work.Tasks, config.Rescue.Tasks = leaf(top+"/work", limits.Processes), leaf(top+"/rescue", limits.RescueProcesses)
	config.Gauge.PidsCurrent = s.Open(top+"/work/pids.current", unix.O_RDONLY)
	s.Do("unmount", func() error { return unix.Unmount(top, unix.MNT_DETACH) })
	return s.Err
}

func mount(boot *guestproto.Boot) error {
	var s setup.Steps
	// runsc covers an empty /tmp with memory, where files would be neither limited by the disk nor kept.
	s.Do("/tmp", func() error {
		if err := unix.Unmount("/tmp", unix.UMOUNT_NOFOLLOW); !errors.Is(err, unix.EINVAL) {
			return err
		}
		return nil
	})
	s.Mount("tmpfs", "/dev/shm", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf("mode=1777,size=%d", int(limits.SharedMemoryMiB(boot.MemoryMiB))*limits.MiB))
	for i, volume := range boot.Volumes {
		staged := guestproto.StagedVolume(i)
		s.MountPoint(volume.Path, boot.Used)
		s.Do(volume.Path, func() error {
			return errors.Join(unix.Mount(staged, volume.Path, "", unix.MS_BIND, ""), unix.Unmount(staged, 0), unix.Rmdir(staged))
		})
	}
	s.StandInSys(boot.CPUs)
	s.Do("/sys", func() error { return unix.Mount("", "/sys", "", unix.MS_REMOUNT|unix.MS_RDONLY|setup.Inert, "") })
	return s.Err
}

// receiveCall takes a connection that the node has sent as a descriptor. gVisor can't accept on a host's socket
// unless the workload may make such sockets too.
func receiveCall(door int) (int, error) {
	for {
		control := make([]byte, unix.CmsgSpace(4))
		_, size, _, _, err := unix.Recvmsg(door, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
		if err != nil {
			return -1, err
		}
		if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) == 1 {
			if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
				return fds[0], unix.SetNonblock(fds[0], true)
			}
		}
	}
}
