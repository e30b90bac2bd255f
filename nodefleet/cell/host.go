package cell

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
)

// runDir holds what all the nodes of one host share.
const runDir = "/run/hutch"

// Empty directories, on which a start mounts what it needs in a mount namespace of its own.
const (
	lowerDir = runDir + "/layers/template"
	diskDir  = runDir + "/layers/disk"
	// RootDir and PoolDir are for runtimes.
	RootDir = runDir + "/layers/root"
	PoolDir = runDir + "/layers/pool"
)

// PrepareHost readies this process and its host for cells.
func PrepareHost() (cgroup.Driver, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("sandboxes need root, to make cgroups, loop devices and mounts: run this with sudo")
	}
	// Whatever this process was started with, such as a shell's spare descriptors, must not pass on to a sandbox.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, fmt.Errorf("close_range: %w (Hutch needs Linux 5.19 or later)", err)
	}
	// Whatever the umask, a cell's uids must be able to reach RootDir.
	dirs := []string{runDir, runDir + "/layers", uidDir, lowerDir, diskDir, RootDir, PoolDir}
	for i := range limits.Mounts {
		dirs = append(dirs, VolumeDir(i))
	}
	for _, dir := range dirs {
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
			return nil, err
		}
	}
	return cgroup.Detect()
}

// CPUModel returns the host's, with a digest of its features.
func CPUModel() (string, error) {
	cpuinfo, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		return "", err
	}
	first, _, _ := strings.Cut(string(cpuinfo), "\n\n")
	var model string
	var features []string
	for line := range strings.Lines(first) {
		switch key, value, _ := strings.Cut(line, ":"); {
		case strings.TrimSpace(key) == "model name":
			model = strings.TrimSpace(value)
		case slices.Contains([]string{"vendor_id", "cpu family", "model", "stepping", "microcode", "flags"}, strings.TrimSpace(key)):
			features = append(features, value)
		}
	}
	sum := sha256.Sum256(fmt.Appendln(nil, features))
	return fmt.Sprintf("%s %x", model, sum[:16]), nil
}

// CPUs deals out the CPUs that this process may use.
type CPUs struct {
	all  []int
	next atomic.Uint32
}

// AllowedCPUs returns a dealer.
func AllowedCPUs() (*CPUs, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, err
	}
	c := &CPUs{}
	for cpu := 0; len(c.all) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			c.all = append(c.all, cpu)
		}
	}
	return c, nil
}

// All returns them in order.
func (c *CPUs) All() []int { return slices.Clone(c.all) }

// Pick returns n CPUs, or all there are. Successive calls go round the host.
func (c *CPUs) Pick(n int) []int {
	first := int(c.next.Add(uint32(n)))
	cpus := make([]int, min(n, len(c.all)))
	for i := range cpus {
		cpus[i] = c.all[(first+i)%len(c.all)]
	}
	slices.Sort(cpus)
	return cpus
}
