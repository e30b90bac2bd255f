//go:build linux

package testhost

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
)

// State names the mounts, loop devices and Hutch cgroups that are not another package's, and this process's living descendants.
type State map[string]bool

// Snapshot returns the present state.
func Snapshot() State {
	s := State{}
	mounts, _ := mountinfo.GetMounts(nil)
	for _, mount := range mounts {
		if !isAnothers(mount.Mountpoint) {
			s["mount "+mount.Mountpoint] = true
		}
	}
	loops, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, loop := range loops {
		name := strings.Split(loop, "/")[3]
		if backing, _ := os.ReadFile(loop); bytes.Contains(backing, []byte("v1.")) {
			if file := outermost(name); file != "" && !isAnothers(file) {
				s[fmt.Sprintf("loop device %s on %s", name, bytes.TrimSpace(backing))] = true
			}
		}
	}
	for _, top := range ownCgroups {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && strings.HasPrefix(entry.Name(), "hutch-") {
				s["cgroup "+path] = true
				return fs.SkipDir
			}
			return nil
		})
	}
	for _, p := range Descendants(os.Getpid()) {
		s[fmt.Sprintf("process %d (%s)", p.PID, p.Name)] = true
	}
	return s
}

// New returns what exists now and did not in s.
func (s State) New() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(Snapshot())), func(item string) bool { return s[item] })
}

// Leaks is New, after a moment for the kernel to finish freeing things.
func (s State) Leaks() []string {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		if leaks := s.New(); len(leaks) == 0 || time.Now().After(deadline) {
			return leaks
		}
	}
}

// Process is a living process of the host.
type Process struct {
	PID  int
	Name string
}

// Descendants returns the living processes below pid.
func Descendants(pid int) []Process {
	children := map[int][]Process{}
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		data, _ := os.ReadFile(path)
		open, end := bytes.IndexByte(data, '('), bytes.LastIndexByte(data, ')')
		if open < 0 {
			continue
		}
		if fields := strings.Fields(string(data[end+1:])); fields[0] != "Z" {
			child, _ := strconv.Atoi(string(data[:open-1]))
			parent, _ := strconv.Atoi(fields[1])
			children[parent] = append(children[parent], Process{child, string(data[open+1 : end])})
		}
	}
	all := children[pid]
	for i := 0; i < len(all); i++ {
		all = append(all, children[all[i].PID]...)
	}
	return all
}
