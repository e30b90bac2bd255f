package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/egress"
	"hutch.dev/hutch/nodefleet/saved"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// volume is one that a sandbox has. Its image is the sandbox's own clone.
type volume struct {
	guestproto.Mount
	SizeMiB int32 `json:"size_mib"`
	// Snapshot is what it was cloned from, unless it is new.
	Snapshot string `json:"snapshot,omitempty"`
}

func volumeID(slotID string, i int) string { return fmt.Sprint(slotID, "-", i) }

// restoration is the start of a sandbox that no pooled box can be: one from a snapshot, or with volumes.
type restoration struct {
	node  *Node
	req   *nodev1.CreateSandboxRequest
	claim claim
	// state is nil without a snapshot.
	state *state
	// former is the name that the snapshot's sandbox had, if that is another.
	former string
	// booted is told before the template's own code runs.
	booted func(*slot)
}

func (n *Node) checkFiles(ctx context.Context, snapshotID string) error {
	err := n.shelf.Check(ctx, snapshotID, saved.Files)
	if errors.Is(err, saved.ErrUnsound) {
		return fault.New(fault.SnapshotNotLoaded, "the node has no sound copy of snapshot %s", snapshotID)
	}
	return err
}

// restore returns a started slot, and completes c.
func (n *Node) restore(ctx context.Context, req *nodev1.CreateSandboxRequest, c claim, booted func(*slot)) (*slot, *restoration, error) {
	r := &restoration{node: n, req: req, claim: c, booted: booted}
	if req.SnapshotId != "" {
		if err := r.read(ctx); err != nil {
			return nil, nil, err
		}
	}
	if r.state != nil && req.Memory != nodev1.Memory_MEMORY_NONE {
		why := r.whyNoMemory(ctx)
		// Twice, as what is not restored now never will be.
		for try := 0; why == "" && try < 2; try++ {
			s, err := r.start(ctx, true)
			if r.claim.WithMemory = err == nil; err == nil || fault.From(startFailed(err)).Code != fault.StartFailed {
				return s, r, err
			}
			n.Log.WarnContext(ctx, "restore a sandbox's memory", "sandbox", c.SandboxID, "error", err)
		}
		if r.claim.Note = cmp.Or(why, "The node failed to restore its memory."); req.Memory == nodev1.Memory_MEMORY_REQUIRED {
			return nil, nil, fault.New(fault.MemoryUnavailable, "the memory can't be restored").Because("%s", r.claim.Note)
		}
	}
	s, err := r.start(ctx, false)
	return s, r, err
}

func (r *restoration) read(ctx context.Context) (err error) {
	if err := r.node.checkFiles(ctx, r.req.SnapshotId); err != nil {
		return err
	} else if r.state, err = r.node.readState(r.req.SnapshotId); err != nil {
		return err
	}
	c, was := &r.claim, r.state.Claim
	// The host must never mount what a virtual machine has written.
	if was.Runtime != c.Runtime || was.Template != c.Template || was.Size != c.Size {
		return fmt.Errorf("the snapshot is of another runtime, template or size: %s, %s, %v", was.Runtime, was.Template, was.Size)
	}
	env := map[string]string{}
	maps.Copy(env, was.Env)
	maps.Copy(env, c.Env)
	if c.Env, c.Handed = env, c.Handed || was.Handed; was.SandboxID == c.SandboxID {
		c.Name, c.Restarts = was.Name, was.Restarts
	} else {
		r.former = was.Name
	}
	return nil
}

// whyNoMemory returns "" if the memory can be tried.
func (r *restoration) whyNoMemory(ctx context.Context) string {
	switch {
	case r.state.Frozen:
		return "It was frozen in place, and its node has since been restarted or lost, or needed the room, or it was suspended for long."
	case r.state.MemoryFit == "":
		return cmp.Or(r.state.Note, "Only its files were kept.")
	case r.state.MemoryFit != r.node.info.MemoryFit:
		return "Its memory is from a version of the runtime, or a CPU, that no node has."
	case !slices.Equal(r.state.Claim.Volumes, r.claim.Volumes):
		return "Its memory is of a sandbox that had other volumes."
	case r.node.shelf.Check(ctx, r.req.SnapshotId, saved.Memory) != nil:
		return "No sound copy of its memory is left."
	}
	return ""
}

func (r *restoration) start(ctx context.Context, memory bool) (*slot, error) {
	n := r.node
	var fresh []string
	s, t, err := n.makeSlot(ctx, r.claim.kind(), func(s *slot, spec *box.Spec) (err error) {
		s.name, s.volumes, s.offline = r.claim.Name, r.claim.Volumes, r.claim.Retired
		if spec.Fresh, spec.Former = r.state == nil, r.former; memory {
			spec.Memory = saved.Dir(r.req.SnapshotId, saved.Memory)
		}
		if fresh, err = r.cloneVolumes(ctx, s); err != nil || r.state == nil {
			return err
		}
		return errors.Join(n.disks.Restore(s.id, n.inSnapshot(r.req.SnapshotId, diskFile)), egress.CopyNames(n.inSnapshot(r.req.SnapshotId, ""), n.boxDir(s.id)))
	})
	if err != nil {
		return nil, err
	}
	for _, path := range fresh {
		err = errors.Join(err, box.Ask(ctx, s.box, &guestproto.Request{Op: guestproto.OpOwn, Path: path}, askPatience, nil))
	}
	if err == nil && !r.claim.Retired {
		r.booted(s)
	}
	switch {
	case err != nil, r.claim.Retired:
	case memory:
		err = n.markParked(s)
	case r.state == nil:
		err = runStartup(ctx, s.box, t.startup)
	default:
		n.rerunStartup(ctx, s, t, r.claim.SandboxID)
	}
	if err != nil {
		return nil, errors.Join(err, n.discard(s))
	}
	return s, nil
}

// cloneVolumes returns the paths of those that are new, and writable.
func (r *restoration) cloneVolumes(ctx context.Context, s *slot) (fresh []string, err error) {
	n := r.node
	for i, v := range s.volumes {
		id, unread := volumeID(s.id, i), r.claim.Retired && v.ReadOnly
		err = fs.ErrNotExist
		if r.state != nil && slices.Equal(r.state.Claim.Volumes, s.volumes) {
			err = n.disks.Restore(id, n.inSnapshot(r.req.SnapshotId, volumeFile(i)))
		}
		switch {
		case !errors.Is(err, fs.ErrNotExist):
		case r.claim.Epoch > 0 && !v.ReadOnly && !r.req.VolumesAsAttached:
			return nil, fmt.Errorf("the pause lacks its volume: %w", err)
		case v.Snapshot != "" && !unread:
			err = n.cloneVolume(ctx, id, v.Snapshot)
		default:
			if unread { // It may have been deleted by now.
				v.SizeMiB = limits.MinDiskMiB
			}
			var image *os.File
			if image, err = n.disks.Create(ctx, id, v.SizeMiB); err == nil {
				err = image.Close()
			}
			if !v.ReadOnly {
				fresh = append(fresh, v.Path)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return fresh, nil
}

func (n *Node) cloneVolume(ctx context.Context, id, snapshotID string) error {
	if err := n.checkFiles(ctx, snapshotID); err != nil {
		return err
	} else if state, err := n.readState(snapshotID); err != nil {
		return err
	} else if n.info.HostMounts && state.Claim.Runtime == box.Firecracker {
		return errors.New("a virtual machine has written the volume, so this host must not mount it")
	}
	return n.disks.Restore(id, n.inSnapshot(snapshotID, diskFile))
}
