package cgroup

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// Detect returns the driver for this host, and enables its controllers.
func Detect() (Driver, error) {
	driver, err := find()
	if unified, ok := driver.(v2); ok {
		return newV2(unified.root)
	}
	return driver, err
}

// Version returns the version that Detect would use, and changes nothing.
func Version() (int, error) {
	driver, err := find()
	if _, ok := driver.(v2); ok {
		return 2, err
	}
	return 1, err
}

func find() (Driver, error) {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return nil, err
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	parents := v1Parents(mounts, string(own), v1Controllers...)
	lackV1 := missing(slices.Collect(maps.Keys(parents)), v1Controllers)
	if lackV1 == "" && AtTop {
		return newV1AtTop(mounts), nil
	} else if lackV1 == "" {
		return v1{parents}, nil
	}
	lackV2 := "its mount"
	for _, mount := range mounts {
		if mount.FSType != "cgroup2" {
			continue
		}
		have, _ := os.ReadFile(filepath.Join(mount.Mountpoint, "cgroup.controllers"))
		if lackV2 = missing(strings.Fields(string(have)), v2Controllers); lackV2 == "" {
			return v2{mount.Mountpoint}, nil
		}
	}
	return nil, fmt.Errorf("no cgroup version has every controller (v2 lacks %s; v1 lacks %s): "+
		"enable them on the kernel's command line, or delegate them to this container", lackV2, lackV1)
}

// v1Parents returns this process's own cgroup directory for each of some v1 controllers.
func v1Parents(mounts []*mountinfo.Info, own string, controllers ...string) map[string]string {
	parents := map[string]string{}
	for line := range strings.Lines(own) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		for controller := range strings.SplitSeq(fields[1], ",") {
			for _, mount := range mounts {
				relative, err := filepath.Rel(mount.Root, fields[2])
				if err == nil && filepath.IsLocal(relative) && slices.Contains(controllers, controller) &&
					slices.Contains(strings.Split(mount.VFSOptions, ","), controller) {
					parents[controller] = filepath.Join(mount.Mountpoint, relative)
				}
			}
		}
	}
	return parents
}
