// Package cores deals a host's cores out to orgs, so that no two share the threads of one.
package cores

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
)

// Core has the CPUs that are the threads of one.
type Core []int

// OfHost returns a dealer of the cores that this process may use.
func OfHost() (*Dealer, error) {
	allowed, err := cell.AllowedCPUs()
	if err != nil {
		return nil, err
	}
	cores, err := Topology(os.DirFS("/"), allowed.All())
	if err != nil {
		return nil, err
	}
	return NewDealer(cores), nil
}

// Topology returns the cores of a host, whose root is given, that have only allowed threads. What runs on another's is not known.
func Topology(root fs.FS, allowed []int) (cores []Core, err error) {
	coreOf := map[int]Core{}
	for _, cpu := range allowed {
		name := fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu)
		text, err := fs.ReadFile(root, name)
		if err == nil {
			coreOf[cpu], err = cgroup.ParseCPUs(string(text))
		}
		if err == nil && !slices.Contains(coreOf[cpu], cpu) {
			err = errors.New("it lacks the CPU itself")
		}
		if err != nil {
			return nil, fmt.Errorf("/%s: %w", name, err)
		}
	}
	for _, cpu := range allowed {
		core := coreOf[cpu]
		if core[0] == cpu && !slices.ContainsFunc(core, func(sibling int) bool { return !slices.Equal(coreOf[sibling], core) }) {
			cores = append(cores, core)
		}
	}
	if len(cores) == 0 {
		return nil, fmt.Errorf("the CPUs that this process may use, %v, include no whole core", allowed)
	}
	return cores, nil
}
