// Package kernel is the runtime that isolates with the host's own kernel: namespaces, cgroups, seccomp,
// Landlock and a network with loopback alone. It is the outside half; nodefleet/guest/jail is the inside.
package kernel

import (
	"errors"
	"os"
	"strings"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/tier"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
)

// Runtime starts kernel sandboxes.
type Runtime struct {
	guest   *os.File
	cgroups cgroup.Driver
	// Commands start pinned to a sandbox's share of these, so that nproc is right.
	cpus *cell.CPUs
	// omit is set only by tests.
	omit []guestproto.Layer
}

// New returns a runtime whose sandboxes run the agent at guestPath.
func New(guestPath string) (_ *Runtime, err error) {
	r := &Runtime{}
	if r.cgroups, err = cell.PrepareHost(); err != nil {
		return nil, err
	}
	// A command shares the agent's memory between its fork and its exec, and only being undumpable guards that.
	if setting, _ := os.ReadFile("/proc/sys/fs/suid_dumpable"); strings.TrimSpace(string(setting)) == "1" {
		return nil, errors.New("fs.suid_dumpable is 1, which would let a sandbox read its agent's memory: set it to 0 or 2")
	}
	if r.cpus, err = cell.AllowedCPUs(); err != nil {
		return nil, err
	}
	if r.guest, err = cell.SealedAgent(guestPath); err != nil {
		return nil, err
	}
	return r, nil
}

// Info implements box.Runtime.
func (*Runtime) Info() box.Info {
	return box.Info{Name: box.Kernel, Tier: tier.Kernel, Capabilities: []string{box.Linux}, HostMounts: true}
}

// Adopt implements box.Runtime.
func (r *Runtime) Adopt(dir string) (box.Box, error) {
	c, err := cell.Adopt(dir, box.Kernel, isInit)
	if c == nil {
		return nil, err
	}
	return &sandbox{c}, nil
}
