package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
)

var v2Controllers = []string{"memory", "cpu", "pids", "io"}

// v2 puts sandboxes at the top of the hierarchy: the node's own cgroup has processes, so it can have no
// limited children. Processes live only in leaves: "agent", "work/main" and "work/rescue".
type v2 struct {
	root string
}

func newV2(root string) (Driver, error) {
	var e editor
	if e.set(root, "cgroup.subtree_control", "+memory +cpu +pids +io"); e.err != nil {
		return nil, fmt.Errorf("%w (in a container, move its processes out of its root cgroup first)", e.err)
	}
	return v2{root}, nil
}

func (d v2) Plan(name string) Group { return Group{"pids": filepath.Join(d.root, name)} }

func (v2) Create(g Group, l Limits) error {
	var e editor
	top := g["pids"]
	e.mkdir(top)
	e.set(top, "memory.max", l.totalMemory())
	e.noSwap(top, "memory.swap.max", "0")
	e.set(top, "pids.max", l.totalPids())
	e.set(top, "cpu.max", l.quota()+" "+strconv.Itoa(cpuPeriod))
	return e.err
}

// Enter starts the agent in the sandbox's cgroup, not yet in its leaf, since that fixes the root of its cgroup
// namespace, and with nsdelegate it could not fork into a cgroup outside that.
func (v2) Enter(g Group, attr *syscall.SysProcAttr) (*os.File, error) {
	dir, err := os.Open(g["pids"])
	if err == nil {
		attr.UseCgroupFD, attr.CgroupFD = true, int(dir.Fd())
	}
	return dir, err
}

func (v2) Split(g Group, l Limits, pid, uid int) ([]Handle, error) {
	var e editor
	top := g["pids"]
	agent, work := filepath.Join(top, "agent"), filepath.Join(top, "work")
	main, rescue := filepath.Join(work, "main"), filepath.Join(work, "rescue")
	e.mkdir(agent)
	e.set(agent, "cgroup.procs", strconv.Itoa(pid))
	e.set(top, "cgroup.subtree_control", "+memory +cpu +pids")
	e.mkdir(work)
	e.set(work, "memory.max", l.workMemory())
	e.set(work, "cgroup.subtree_control", "+cpu +pids")
	e.mkdir(main)
	e.mkdir(rescue)
	e.set(main, "pids.max", workPids)
	e.set(rescue, "pids.max", rescuePids)
	// Forking into a cgroup needs the right to write its cgroup.procs, and the common ancestor's.
	for _, dir := range []string{top, main, rescue} {
		if e.err == nil {
			e.err = os.Chown(filepath.Join(dir, "cgroup.procs"), uid, uid)
		}
	}
	e.open(guestproto.RoleWorkDir, main, ".", unix.O_PATH)
	e.open(guestproto.RoleRescueDir, rescue, ".", unix.O_PATH)
	e.open(guestproto.RoleMemoryEvents, work, "memory.events", unix.O_RDONLY)
	e.open(guestproto.RolePidsEvents, main, "pids.events", unix.O_RDONLY)
	e.open(guestproto.RolePidsCurrent, main, "pids.current", unix.O_RDONLY)
	return e.handles, e.err
}

func (v2) Throttle(g Group, device uint64) error {
	var e editor
	e.set(g["pids"], "io.max", fmt.Sprintf("%s rbps=%d wbps=%[2]d riops=%d wiops=%[3]d", deviceName(device), BytesPerSecond, OpsPerSecond))
	return e.err
}
