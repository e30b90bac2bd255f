package cgroup

import (
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
)

var v1Controllers = []string{"memory", "cpu", "cpuacct", "pids", "blkio", "freezer"}

// v1 puts sandboxes beneath the node's own cgroups. The agent stays in the sandbox's, and commands join
// "work" below it. A rescue command has its own pids cgroup, and competes for CPU with "work" as a whole.
type v1 struct {
	parents map[string]string
}

func (d v1) Plan(name string) Group {
	g := Group{}
	for controller, parent := range d.parents {
		g[controller] = filepath.Join(parent, name)
	}
	return g
}

func (v1) Create(g Group, l Limits) error {
	var e editor
	for _, dir := range g {
		e.mkdir(dir)
	}
	e.giveMemoryNodes(g)
	e.limitMemory(g["memory"], l.totalMemory())
	// v1 counts TCP buffers apart, and only once they have a limit.
	e.set(g["memory"], "memory.kmem.tcp.limit_in_bytes", l.workMemory())
	e.set(g["pids"], "pids.max", l.totalPids())
	e.set(g["cpu"], "cpu.cfs_period_us", strconv.Itoa(cpuPeriod))
	e.set(g["cpu"], "cpu.cfs_quota_us", l.quota())
	return e.err
}

func (e *editor) limitMemory(dir, bytes string) {
	e.set(dir, "memory.limit_in_bytes", bytes)
	e.set(dir, "memory.swappiness", "0")
	e.noSwap(dir, "memory.memsw.limit_in_bytes", bytes)
}

// Enter moves the thread itself, which unlike moving a process takes no host-wide lock.
func (v1) Enter(g Group, _ *syscall.SysProcAttr) (*os.File, error) {
	var e editor
	for _, dir := range g {
		e.set(dir, "tasks", "0")
	}
	return nil, e.err
}

func (v1) Split(g Group, l Limits, _, _ int) ([]Handle, error) {
	var e editor
	memory, cpu, pids := filepath.Join(g["memory"], "work"), filepath.Join(g["cpu"], "work"), filepath.Join(g["pids"], "work")
	rescue := filepath.Join(g["pids"], "rescue")
	for _, dir := range []string{memory, cpu, pids} {
		e.mkdir(dir)
		e.open(guestproto.RoleWorkTasks, dir, "tasks", unix.O_WRONLY)
	}
	e.mkdir(rescue)
	e.limitMemory(memory, l.workMemory())
	e.set(pids, "pids.max", workPids)
	e.set(rescue, "pids.max", rescuePids)
	e.open(guestproto.RoleRescueTasks, memory, "tasks", unix.O_WRONLY)
	e.open(guestproto.RoleRescueTasks, rescue, "tasks", unix.O_WRONLY)
	e.open(guestproto.RoleMemoryEvents, memory, "memory.oom_control", unix.O_RDONLY)
	e.open(guestproto.RolePidsEvents, pids, "pids.events", unix.O_RDONLY)
	e.open(guestproto.RolePidsCurrent, pids, "pids.current", unix.O_RDONLY)
	return e.handles, e.err
}

func (v1) Throttle(g Group, device uint64) error {
	var e editor
	for _, way := range []string{"read", "write"} {
		e.set(g["blkio"], "blkio.throttle."+way+"_bps_device", deviceName(device)+" "+strconv.Itoa(BytesPerSecond))
		e.set(g["blkio"], "blkio.throttle."+way+"_iops_device", deviceName(device)+" "+strconv.Itoa(OpsPerSecond))
	}
	return e.err
}
