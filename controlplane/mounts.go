package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/controlplane/workspace"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// vmRuntime is the one whose disks no host may mount.
const vmRuntime = "firecracker"

// mount is a volume that a sandbox has, as its row stores it.
type mount struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only"`
	SizeMiB  int32  `json:"size_mib"`
	// Snapshot is the volume's when the sandbox was created.
	Snapshot string `json:"snapshot,omitempty"`
}

func mountsOf(row db.Sandbox) (mounts []mount) {
	_ = json.Unmarshal(row.Volumes, &mounts)
	return mounts
}

func (m mount) writable() bool { return !m.ReadOnly }

func usualPath(volume string) string { return "/mnt/" + volume }

func within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

// ownDirs are Hutch's in every sandbox.
var ownDirs = []string{"/dev", "/proc", "/sys", "/etc", workspace.Dir}

func parseMounts(who Actor, wanted []*hutchv1.VolumeMount) (mounts []mount, err error) {
	if err := checkRange("the number of volumes", len(wanted), 0, limits.Mounts); err != nil {
		return nil, err
	}
	for _, w := range wanted {
		m := mount{ReadOnly: w.GetReadOnly()}
		if m.Name, err = parseName("volume", w.GetVolume()); err != nil {
			return nil, err
		} else if err := checkText("a volume's path", w.Path, limits.KiB); err != nil {
			return nil, err
		}
		switch m.Path = path.Clean(cmp.Or(w.Path, usualPath(m.Name))); {
		case !path.IsAbs(m.Path) || m.Path == "/" || slices.ContainsFunc(ownDirs, func(dir string) bool { return within(m.Path, dir) }):
			return nil, invalid("a volume can't be at %.200q", w.Path).Remedy("Use an absolute path outside %s.", strings.Join(ownDirs, ", "))
		case slices.ContainsFunc(mounts, func(o mount) bool { return o.Name == m.Name || within(o.Path, m.Path) || within(m.Path, o.Path) }):
			return nil, invalid("the volume %q is named twice, or its path overlaps another's", m.Name)
		case !who.Can(FilesRead):
			return nil, who.lacks("a volume", FilesRead)
		case m.writable() && !who.Can(FilesWrite):
			return nil, who.lacks("a writable volume", FilesWrite)
		}
		mounts = append(mounts, m)
	}
	return mounts, nil
}

// attachVolumes takes the volumes for the sandbox that q is about to insert.
func (c *creation) attachVolumes(ctx context.Context, q *db.Queries) error {
	if len(c.mounts) == 0 {
		return nil
	}
	lock := db.LockVolumesParams{OrgID: c.params.OrgID, Project: c.params.Project}
	for _, m := range c.mounts {
		lock.Names = append(lock.Names, m.Name)
	}
	volumes, err := q.LockVolumes(ctx, lock)
	if err != nil {
		return err
	}
	users, err := volumeUsers(ctx, q, c.params.OrgID, volumes)
	if err != nil {
		return err
	}
	for i := range c.mounts {
		m := &c.mounts[i]
		at := slices.IndexFunc(volumes, func(v db.Volume) bool { return v.Name == m.Name })
		if at < 0 {
			return noVolume(m.Name)
		}
		v := volumes[at]
		if others := users[v.ID]; len(others) > 0 && (m.writable() || others[0].Writes) {
			return volumeInUse(m.Name, others[0])
		} else if err := c.checkWanted(ctx, q, v); err != nil {
			return err
		} else if err := c.room.bounds.checkVolume(v.SizeMib); err != nil && m.writable() {
			return fault.From(err).Because("The volume %q is larger than a sandbox's disk may be.", m.Name).Remedy("Mount it read-only, and copy it to a smaller one.")
		}
		m.ID, m.SizeMiB, m.Snapshot, c.vmOnly = v.ID, v.SizeMib, valueOr(v.SnapshotID, ""), c.vmOnly || v.VmOnly
	}
	if c.vmOnly && c.origin.snapshot != nil && c.origin.of.Runtime != vmRuntime {
		return invalid("a virtual machine has written one of the volumes, and the snapshot is of the %s runtime", c.origin.of.Runtime)
	}
	c.params.Volumes, _ = json.Marshal(c.mounts)
	return nil
}

// openNewVolumes lets every user write to them, as another protocol's clients expect whatever their later templates.
func (c *creation) openNewVolumes(ctx context.Context, node *fleet.Node) error {
	for _, m := range mountsOf(c.row) {
		if m.Snapshot == "" && m.writable() {
			req := &guestproto.Request{Op: guestproto.OpChange, Path: m.Path, Mode: new(uint32(0o777))}
			if err := node.Call(ctx, c.row.ID, req, nil, guestproto.Handlers{}); err != nil {
				return err
			}
		}
	}
	return nil
}

func refuseWriter(row db.Sandbox, what string) error {
	if i := slices.IndexFunc(mountsOf(row), mount.writable); i >= 0 {
		return fault.New(fault.InUse, "sandbox %s writes the volume %q, and so can't be %s", row.ID, mountsOf(row)[i].Name, what).
			Because("A volume has one writer, and no history.").Remedy("Mount it read-only, or keep such files in a workspace.")
	}
	return nil
}

// saveVolumes stores what a retired sandbox has written to its volumes.
func (p *Plane) saveVolumes(ctx context.Context, node *fleet.Node, row db.Sandbox) error {
	for i, m := range mountsOf(row) {
		if m.ReadOnly {
			continue
		}
		id := ids.New()
		if err := p.withTemplate(ctx, node, row, func() error { return node.SaveVolume(ctx, row.ID, i, id) }); err != nil {
			return err
		}
		_, err := p.queries.InsertSnapshot(ctx, db.InsertSnapshotParams{ID: id, OrgID: row.OrgID, SandboxID: row.ID, Kind: kindVolume})
		if err == nil {
			_, err = p.storeSnapshot(ctx, row.OrgID, id)
		}
		if err != nil {
			p.dropSnapshot(ctx, row.OrgID, id)
			return err
		}
		err = p.queries.SetVolumeSnapshot(ctx, db.SetVolumeSnapshotParams{OrgID: row.OrgID, ID: m.ID, SandboxID: row.ID, SnapshotID: id, ByVm: row.Runtime == vmRuntime})
		if err != nil {
			return err
		}
	}
	return nil
}
