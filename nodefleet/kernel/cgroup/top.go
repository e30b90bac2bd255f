package cgroup

import (
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
)

// AtTop puts sandboxes' cgroups at the top of each hierarchy on v1 too. It is set once, before Detect.
var AtTop bool

// v1AtTop keeps sandboxes out of every cgroup of the node's. A container's runtime ends a container by killing
// all that is in or beneath one of them, which need not be one that Hutch has a use for.
type v1AtTop struct {
	v1
	// others are the tops of those hierarchies, and unified that of v2, if it is mounted beside them.
	others  []string
	unified string
}

func newV1AtTop(mounts []*mountinfo.Info) Driver {
	// A mount hides any earlier one at its place.
	visible := map[string]*mountinfo.Info{}
	for _, mount := range mounts {
		visible[mount.Mountpoint] = mount
	}
	d := v1AtTop{v1: v1{parents: map[string]string{}}}
	for top, mount := range visible {
		used := false
		for controller := range strings.SplitSeq(mount.VFSOptions, ",") {
			if slices.Contains(v1Controllers, controller) {
				d.parents[controller], used = top, true
			}
		}
		if mount.FSType == "cgroup2" {
			d.unified = top
		} else if !used {
			d.others = append(d.others, top)
		}
	}
	return d
}

func (d v1AtTop) Enter(g Group, attr *syscall.SysProcAttr) (*os.File, error) {
	var e editor
	for _, top := range d.others {
		e.set(top, "tasks", "0")
	}
	if e.err != nil {
		return nil, e.err
	}
	if _, err := d.v1.Enter(g, attr); err != nil || d.unified == "" {
		return nil, err
	}
	return v2{}.Enter(Group{"pids": d.unified}, attr)
}
