package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// AwaitFrozen follows Freeze, and returns once no process is in the middle of a system call.
func (g Group) AwaitFrozen() error {
	file, want := filepath.Join(g["pids"], "cgroup.events"), "frozen 1"
	if dir, v1 := g["freezer"]; v1 {
		file, want = filepath.Join(dir, "freezer.state"), "FROZEN"
	}
	for began := time.Now(); time.Since(began) < 30*time.Second; time.Sleep(max(50*time.Microsecond, time.Since(began)/8)) {
		if state, err := os.ReadFile(file); err != nil || bytes.Contains(state, []byte(want)) {
			return err
		}
	}
	return errors.New("a process is stuck in the kernel, and doesn't freeze")
}

// CPUTime returns what all in g have used.
func (g Group) CPUTime() (time.Duration, error) {
	file, format, unit := filepath.Join(g["pids"], "cpu.stat"), "usage_usec %d", time.Microsecond
	if dir, v1 := g["cpuacct"]; v1 {
		file, format, unit = filepath.Join(dir, "cpuacct.usage"), "%d", time.Nanosecond
	}
	text, err := os.ReadFile(file)
	var used time.Duration
	if err == nil {
		_, err = fmt.Sscanf(string(text), format, &used)
	}
	return used * unit, err
}

// Memory returns the anonymous and the shared memory of all in g.
func (g Group) Memory() (int64, error) {
	dir, names := g["pids"], []string{"anon ", "shmem "}
	if v1, ok := g["memory"]; ok {
		dir, names = v1, []string{"total_rss ", "total_shmem "}
	}
	text, err := os.ReadFile(filepath.Join(dir, "memory.stat"))
	var held int64
	for line := range bytes.Lines(text) {
		for _, name := range names {
			if value, ok := bytes.CutPrefix(line, []byte(name)); ok {
				n, _ := strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
				held += n
			}
		}
	}
	return held, err
}
