// Package jail is the inside half of starting a kernel sandbox. The node has put this process in new namespaces
// and cgroups; here it enters its root filesystem and gives up its rights. Any failure stops the start.
package jail

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/process"
	"hutch.dev/hutch/nodefleet/guest/setup"
)

// secondRun is in the environment once the agent has exec'd itself.
const secondRun = "HUTCH_ENTERED"

// FDSelf is package self's listener, which has to be made while /dev can still be written. It is above all that the
// boot message brings, and within the descriptor table that a process starts with.
const FDSelf = 63

// Enter sets the sandbox up as the node asks, and returns how commands are to run in it.
//
// Halfway, it execs this program again. Landlock restricts one thread, and threads restricted one by one would each
// have a domain of their own, whose commands could not look at another's processes. After an exec, all share one.
func Enter() (process.Config, error) {
	if os.Getenv(secondRun) == "" {
		return process.Config{}, firstHalf()
	}
	return secondHalf()
}

// Report tells the node how the start went.
func Report(err error) error { return setup.Report(guestproto.FDBoot, err) }

func firstHalf() error {
	runtime.LockOSThread()
	unix.Umask(0o022)
	// A peek, so that the second half gets the message too.
	boot, fds, err := receive(unix.MSG_PEEK)
	if err != nil {
		return err
	}
	err = apply(boot,
		step{"mounts", func() error { return enterRoot(boot, fds) }},
		step{guestproto.LayerMasks, maskProc},
		step{"identity", func() error { return setup.SetIdentity(boot.Identity) }},
		step{"domain name", func() error { return unix.Setdomainname([]byte("(none)")) }},
		step{guestproto.LayerLandlock, restrictFiles},
	)
	if err != nil {
		return err
	}
	return unix.Exec(fmt.Sprintf("/proc/self/fd/%d", guestproto.FDProgram), os.Args, append(os.Environ(), secondRun+"=1"))
}

func secondHalf() (config process.Config, err error) {
	// Started by descriptor, it would otherwise be named after that. The task's file is the one that it may write.
	_ = os.WriteFile("/proc/self/task/1/comm", []byte("hutch-guest"), 0)
	unix.Close(guestproto.FDProgram)
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return config, fmt.Errorf("keep descriptors from commands: %w", err)
	}
	boot, fds, err := receive(0)
	if err != nil {
		return config, err
	}
	config = adopt(boot, fds)
	err = apply(boot,
		// Like Landlock, this needs CAP_SYS_ADMIN, as no_new_privs would break sudo.
		step{guestproto.LayerSeccomp, func() error { return setup.RestrictCalls(boot.Seccomp) }},
		step{guestproto.LayerCapabilities, func() error { return setup.DropCapabilities(setup.ContainerCaps) }},
		// Last, as the step that reaches every thread needs one of the handlers.
		step{guestproto.LayerSignals, setup.DropSignalHandlers},
	)
	config.Users = account.NewBook(boot.Image)
	return config, err
}

type step struct {
	layer guestproto.Layer
	run   func() error
}

func apply(boot *guestproto.Boot, all ...step) error {
	var s steps
	for _, step := range all {
		if !slices.Contains(boot.Omit, step.layer) {
			s.Do(string(step.layer), step.run)
		}
	}
	return s.Err
}

func receive(flags int) (_ *guestproto.Boot, _ []int, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("receive the boot message: %w", err)
		}
	}()
	size, _, _, _, err := unix.Recvmsg(guestproto.FDBoot, nil, nil, unix.MSG_PEEK|unix.MSG_TRUNC)
	if err != nil {
		return nil, nil, err
	}
	data, control := make([]byte, size), make([]byte, unix.CmsgSpace(4*32))
	_, controlSize, _, _, err := unix.Recvmsg(guestproto.FDBoot, data, control, flags|unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	var boot guestproto.Boot
	if err := json.Unmarshal(data, &boot); err != nil {
		return nil, nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	if err != nil || len(messages) != 1 {
		return nil, nil, errors.Join(errors.New("no descriptors came with it"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err == nil && len(fds) != len(boot.Files) {
		err = fmt.Errorf("got %d descriptors, want %d", len(fds), len(boot.Files))
	}
	return &boot, fds, err
}

// adopt takes what commands need from the boot message.
func adopt(boot *guestproto.Boot, fds []int) (config process.Config) {
	config = setup.Config(boot)
	config.Work.CloneKey, config.Rescue.CloneKey = boot.CloneKey, boot.CloneKey
	for i, fd := range fds {
		switch boot.Files[i] {
		case guestproto.RoleRoot, guestproto.RoleVolume:
			unix.Close(fd)
		case guestproto.RoleWorkTasks:
			config.Work.Tasks = append(config.Work.Tasks, fd)
		case guestproto.RoleRescueTasks:
			config.Rescue.Tasks = append(config.Rescue.Tasks, fd)
		case guestproto.RoleWorkDir:
			config.Work.Dir = fd
		case guestproto.RoleRescueDir:
			config.Rescue.Dir = fd
		case guestproto.RoleMemoryEvents:
			config.Gauge.MemoryEvents = fd
		case guestproto.RolePidsEvents:
			config.Gauge.PidsEvents = fd
		case guestproto.RolePidsCurrent:
			config.Gauge.PidsCurrent = fd
		}
	}
	return config
}
