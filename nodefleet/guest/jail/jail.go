// Package jail is the inside half of starting a kernel sandbox. The node has put this process in new namespaces
// and cgroups; here it enters its root filesystem and gives up its rights. Any failure stops the start.
package jail

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/gauge"
	"hutch.dev/hutch/nodefleet/guest/process"
)

// Enter sets the sandbox up as the node asks, and returns how commands are to run in it.
func Enter() (process.Config, error) {
	var config process.Config
	unix.Umask(0o022)
	// Started by descriptor, it would otherwise be named after that. The task's file is the one that it may write.
	_ = os.WriteFile("/proc/self/task/1/comm", []byte("hutch-guest"), 0)
	unix.Close(guestproto.FDProgram)
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return config, fmt.Errorf("keep descriptors from commands: %w", err)
	}
	boot, fds, err := receive()
	if err != nil {
		return config, fmt.Errorf("receive the boot message: %w", err)
	}
	root := adopt(boot, fds, &config)
	defer unix.Close(root)

	steps := []struct {
		layer guestproto.Layer
		run   func() error
	}{
		{"mounts", func() error { return enterRoot(root, boot) }},
		{guestproto.LayerMasks, maskProc},
		{"identity", func() error { return setIdentity(boot) }},
		// Both need CAP_SYS_ADMIN, as no_new_privs would break sudo.
		{guestproto.LayerLandlock, restrictFiles},
		{guestproto.LayerSeccomp, func() error { return restrictCalls(boot.Seccomp) }},
		{guestproto.LayerCapabilities, dropCapabilities},
		// Last, as the steps that reach every thread need one of the handlers.
		{guestproto.LayerSignals, dropSignalHandlers},
	}
	for _, step := range steps {
		if slices.Contains(boot.Omit, step.layer) {
			continue
		}
		if err := step.run(); err != nil {
			return config, fmt.Errorf("%s: %w", step.layer, err)
		}
	}
	config.Users = account.NewBook(boot.Image)
	return config, nil
}

// Report tells the node how the start went.
func Report(err error) error {
	defer unix.Close(guestproto.FDBoot)
	message := guestproto.BootReady
	if err != nil {
		message = err.Error()
	}
	_, writeErr := unix.Write(guestproto.FDBoot, []byte(message))
	return errors.Join(err, writeErr)
}

func receive() (*guestproto.Boot, []int, error) {
	size, _, _, _, err := unix.Recvmsg(guestproto.FDBoot, nil, nil, unix.MSG_PEEK|unix.MSG_TRUNC)
	if err != nil {
		return nil, nil, err
	}
	data, control := make([]byte, size), make([]byte, unix.CmsgSpace(4*32))
	_, controlSize, _, _, err := unix.Recvmsg(guestproto.FDBoot, data, control, unix.MSG_CMSG_CLOEXEC)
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

// adopt fills config from the boot message, and returns the root filesystem.
func adopt(boot *guestproto.Boot, fds []int, config *process.Config) (root int) {
	config.Image = boot.Image
	config.Gauge = &gauge.Gauge{MemoryMiB: boot.MemoryMiB, DiskMiB: boot.DiskMiB}
	config.Work.CloneKey, config.Rescue.CloneKey = boot.CloneKey, boot.CloneKey
	for _, cpu := range boot.CPUs {
		config.CPUs.Set(cpu)
	}
	for i, fd := range fds {
		switch boot.Files[i] {
		case guestproto.RoleRoot:
			root = fd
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
	return root
}
