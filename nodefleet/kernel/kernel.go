// Package kernel is the runtime that isolates with the host's own kernel: namespaces, cgroups, seccomp,
// Landlock and a network with loopback alone. It is the outside half; nodefleet/guest/jail is the inside.
package kernel

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
)

// runDir holds what all the nodes of one host share.
const runDir = "/run/hutch"

// Runtime starts kernel sandboxes.
type Runtime struct {
	guest   *os.File
	cgroups cgroup.Driver
	cpus    []int
	nextCPU atomic.Uint32
	// omit is set only by tests.
	omit []guestproto.Layer
}

// New returns a runtime whose sandboxes run the agent at guestPath.
func New(guestPath string) (*Runtime, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("kernel sandboxes need root, to make cgroups, loop devices and mounts: run this with sudo")
	}
	// A command shares the agent's memory between its fork and its exec, and only being undumpable guards that.
	if setting, _ := os.ReadFile("/proc/sys/fs/suid_dumpable"); strings.TrimSpace(string(setting)) == "1" {
		return nil, errors.New("fs.suid_dumpable is 1, which would let a sandbox read its agent's memory: set it to 0 or 2")
	}
	// Whatever this process was started with, such as a shell's spare descriptors, must not pass on to a sandbox.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, fmt.Errorf("close_range: %w (Hutch needs Linux 5.19 or later)", err)
	}
	r := &Runtime{}
	var err error
	if r.cgroups, err = cgroup.Detect(); err != nil {
		return nil, err
	}
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, err
	}
	for cpu := 0; len(r.cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			r.cpus = append(r.cpus, cpu)
		}
	}
	for _, dir := range []string{uidDir, lowerDir, diskDir} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, err
		}
	}
	if r.guest, err = sealedCopy(guestPath); err != nil {
		return nil, fmt.Errorf("load the guest agent: %w (`./task build` puts it beside hutch)", err)
	}
	return r, nil
}

// sealedCopy returns the agent as a file that nobody can change and any uid can run, wherever the original is.
func sealedCopy(path string) (*os.File, error) {
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	fd, err := unix.MemfdCreate("hutch-guest", flags|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) { // Before Linux 6.3.
		fd, err = unix.MemfdCreate("hutch-guest", flags)
	}
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), "hutch-guest")
	defer f.Close()
	if _, err := f.Write(program); err != nil {
		return nil, err
	}
	if _, err := unix.FcntlInt(f.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SEAL|unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK); err != nil {
		return nil, err
	}
	// A program that its user can't read runs with its /proc files owned by the host's root. So root in the sandbox
	// can't write those either, oom_score_adj above all.
	if err := f.Chmod(0o111); err != nil {
		return nil, err
	}
	return os.Open(fmt.Sprintf("/proc/self/fd/%d", fd))
}

// Info implements box.Runtime.
func (*Runtime) Info() box.Info { return box.Info{Name: "kernel", Tier: "kernel"} }

// pickCPUs spreads sandboxes over the host's CPUs. Commands start pinned to these, so that nproc is right.
func (r *Runtime) pickCPUs(n int) []int {
	first := int(r.nextCPU.Add(uint32(n)))
	cpus := make([]int, min(n, len(r.cpus)))
	for i := range cpus {
		cpus[i] = r.cpus[(first+i)%len(r.cpus)]
	}
	slices.Sort(cpus)
	return cpus
}

// state is all that Adopt needs. It has no pid: the agent is found through its cgroup.
type state struct {
	Version int          `json:"version"`
	Cgroup  cgroup.Group `json:"cgroup"`
}

const (
	stateFile    = "kernel.json"
	stateVersion = 1
)

// Adopt implements box.Runtime.
func (r *Runtime) Adopt(dir string) (box.Box, error) {
	data, err := os.ReadFile(filepath.Join(dir, stateFile))
	var s state
	if errors.Is(err, fs.ErrNotExist) || err == nil && json.Unmarshal(data, &s) != nil {
		return nil, nil // It is written before anything is made.
	} else if err != nil {
		return nil, err
	}
	if s.Version != stateVersion {
		return nil, fmt.Errorf("%s has version %d, and this Hutch reads %d", filepath.Join(dir, stateFile), s.Version, stateVersion)
	}
	b := &sandbox{dir: dir, group: s.Cgroup, agent: findAgent(s.Cgroup)}
	if b.Alive() {
		return b, nil
	}
	return nil, b.Stop()
}
