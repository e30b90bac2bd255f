//go:build linux

package testhost

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/safefile"
)

// A package's tests have a directory and cgroups of their own, so that they can tell their leaks from another's sandboxes.
var (
	ownDir     = "/var/tmp"
	ownCgroups = []string{"/sys/fs/cgroup"}
)

const dirPrefix = "/var/tmp/hutch-test-"

// Dir is where data directories go. It is on a disk, as /tmp may be memory.
func Dir() string { return ownDir }

// claim returns the function that gives the directory and the cgroups back.
func claim() (release func() error, err error) {
	if ownDir, err = os.MkdirTemp(filepath.Split(dirPrefix)); err != nil {
		return nil, err
	}
	parents, err := v1Cgroups()
	if err = errors.Join(err, os.Chmod(ownDir, 0o755)); err != nil {
		return nil, err
	}
	// On cgroup v2 every node makes its own at the top, so packages take turns.
	if len(parents) == 0 {
		turn, err := safefile.Lock(context.Background(), dirPrefix+"turn", time.Hour)
		return func() error { return errors.Join(os.RemoveAll(ownDir), turn.Close()) }, err
	}
	enter := func(dir string) error { return os.WriteFile(dir+"/cgroup.procs", []byte("0"), 0) }
	ownCgroups = nil
	for _, parent := range parents {
		dir := filepath.Join(parent, ownName())
		ownCgroups, err = append(ownCgroups, dir), errors.Join(err, os.Mkdir(dir, 0o755), enter(dir))
	}
	return func() error {
		err := os.RemoveAll(ownDir)
		for _, dir := range ownCgroups {
			err = errors.Join(err, enter(filepath.Dir(dir)), os.Remove(dir))
		}
		return err
	}, err
}

func ownName() string { return "test-" + strconv.Itoa(os.Getpid()) }

// v1Cgroups returns this process's, of the controllers that Hutch uses.
func v1Cgroups() (dirs []string, err error) {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup"))
	own, readErr := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		controller, _, _ := strings.Cut(fields[1], ",")
		i := slices.IndexFunc(mounts, func(m *mountinfo.Info) bool { return slices.Contains(strings.Split(m.VFSOptions, ","), controller) })
		if i >= 0 && slices.Contains([]string{"memory", "cpu", "cpuacct", "pids", "blkio", "freezer"}, controller) {
			dirs = append(dirs, filepath.Join(mounts[i].Mountpoint, strings.TrimPrefix(fields[2], mounts[i].Root)))
		}
	}
	return dirs, errors.Join(err, readErr)
}

// InSandbox reports whether a process is in one of these tests' sandboxes.
func InSandbox(procDir string) bool {
	cgroups, _ := os.ReadFile(procDir + "/cgroup")
	if len(ownCgroups) == 1 {
		return strings.Contains(string(cgroups), "/hutch-")
	}
	return strings.Contains(string(cgroups), ownName()+"/hutch-")
}

func isAnothers(path string) bool {
	return strings.HasPrefix(path, dirPrefix) && !strings.HasPrefix(path, ownDir+"/")
}

// outermost returns the file on the host that a loop device is in, by way of any pools. It is empty if the device has gone.
func outermost(name string) string {
	backing, _ := os.ReadFile("/sys/block/" + name + "/loop/backing_file")
	device, err := os.Open("/dev/" + name)
	if err != nil {
		return ""
	}
	info, err := unix.IoctlLoopGetStatus64(int(device.Fd()))
	if device.Close(); err != nil {
		return ""
	}
	holder, _ := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(info.Device), unix.Minor(info.Device)))
	if holder = filepath.Base(holder); strings.HasPrefix(holder, "loop") {
		return outermost(holder)
	}
	return string(backing)
}
