package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// cpuset is a key of the groups that have one. The others are left out of that controller, which costs time at each start.
const cpuset = "cpuset"

var v1CpusetParent = sync.OnceValues(func() (string, error) {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup"))
	if err != nil {
		return "", err
	}
	for _, mount := range slices.Backward(mounts) {
		if AtTop && slices.Contains(strings.Split(mount.VFSOptions, ","), cpuset) {
			return mount.Mountpoint, nil
		}
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if parent := v1Parents(mounts, string(own), cpuset)[cpuset]; parent != "" || err != nil {
		return parent, err
	}
	return "", errors.New("the cpuset controller is not mounted")
})

func (v1) PlanCpuset(g Group) error {
	parent, err := v1CpusetParent()
	if err == nil {
		g[cpuset] = filepath.Join(parent, filepath.Base(g["pids"]))
	}
	return err
}

// giveMemoryNodes is needed on v1, where a cpuset takes no process until it has some.
func (e *editor) giveMemoryNodes(g Group) {
	if dir := g[cpuset]; dir != "" && e.err == nil {
		var nodes []byte
		nodes, e.err = os.ReadFile(filepath.Join(filepath.Dir(dir), "cpuset.effective_mems"))
		e.set(dir, "cpuset.mems", string(nodes))
	}
}

func (d v2) PlanCpuset(g Group) error {
	g[cpuset] = g["pids"]
	if enabled, _ := os.ReadFile(filepath.Join(d.root, "cgroup.subtree_control")); slices.Contains(strings.Fields(string(enabled)), cpuset) {
		return nil
	}
	var e editor
	e.set(d.root, "cgroup.subtree_control", "+cpuset")
	return e.err
}

// HasCpuset reports whether g was planned with one.
func (g Group) HasCpuset() bool { return g[cpuset] != "" }

// Pin returns once all in g and below run only on those CPUs, whatever affinity they ask for.
// The error is fs.ErrNotExist if g has been removed.
func (g Group) Pin(cpus []int) error {
	if len(cpus) == 0 { // On v2 that would be all.
		return errors.New("a cpuset needs a CPU")
	}
	names := make([]string, len(cpus))
	for i, cpu := range cpus {
		names[i] = strconv.Itoa(cpu)
	}
	var e editor
	e.set(g[cpuset], "cpuset.cpus", strings.Join(names, ","))
	return removed(e.err)
}

// Pinned returns what Pin has set.
func (g Group) Pinned() ([]int, error) {
	text, err := os.ReadFile(filepath.Join(g[cpuset], "cpuset.cpus"))
	if err != nil {
		return nil, removed(err)
	}
	return ParseCPUs(string(text))
}

// removed covers a cgroup that goes while one of its files is open.
func removed(err error) error {
	if errors.Is(err, unix.ENODEV) {
		return fs.ErrNotExist
	}
	return err
}

// mostCPUs is the kernel's greatest NR_CPUS.
const mostCPUs = 8192

// ParseCPUs reads a list as the kernel writes them, such as 0-3,8, and sorts it.
func ParseCPUs(text string) (cpus []int, err error) {
	for part := range strings.FieldsFuncSeq(strings.TrimSpace(text), func(r rune) bool { return r == ',' }) {
		from, to, isRange := strings.Cut(part, "-")
		first, err := strconv.Atoi(from)
		last := first
		if isRange && err == nil {
			last, err = strconv.Atoi(to)
		}
		if err != nil || last < first || last >= mostCPUs {
			return nil, fmt.Errorf("%.40q is no list of CPUs", text)
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	slices.Sort(cpus)
	return slices.Compact(cpus), nil
}
