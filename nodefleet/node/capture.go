package node

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/disk"
	"hutch.dev/hutch/nodefleet/egress"
	"hutch.dev/hutch/nodefleet/saved"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// capture is one snapshot on its way.
type capture struct {
	*sandbox
	req   *nodev1.SaveSandboxRequest
	state state
	// box is nil if it has stopped.
	box box.Box
	// images are the pool's, by their names in the snapshot.
	images        map[string]string
	files, memory *saved.Draft
	parked        []*call
	// failures counts the earlier tries in which the memory could not be saved.
	failures     int
	memoryFailed bool
}

// memoryTries allows for a process that is caught in the middle of its start.
const memoryTries = 2

// plan decides what is kept.
func (c *capture) plan() error {
	holds := c.req.HoldEpoch != 0
	if b := c.slot.box; b != nil && b.Alive() {
		c.box = b
	}
	if c.given != nil {
		c.state.Trust = c.given.Trust
	}
	c.images = map[string]string{diskFile: c.slot.id}
	for i, v := range c.claim.Volumes {
		// Any other is a snapshot itself.
		if (holds || c.req.Checkpoint) && !v.ReadOnly || v.ReadOnly && v.Snapshot == "" {
			c.images[volumeFile(i)] = volumeID(c.slot.id, i)
		}
	}
	var why string
	switch {
	case c.req.Memory == nodev1.Memory_MEMORY_NONE:
	case c.box == nil:
		why = "Its processes have ended, as when its host restarts."
	case c.failures >= memoryTries:
		why = "Its runtime failed to save its memory."
	case !holds && slices.ContainsFunc(c.claim.Volumes, func(v volume) bool { return !v.ReadOnly }):
		why = "It writes a volume, which a snapshot doesn't hold."
	case saver(c.box) != nil:
		c.state.MemoryFit = c.node.info.MemoryFit
	case holds && c.node.info.MemoryFit == "":
		c.state.Frozen = true
	case c.node.info.MemoryFit == "":
		why = "The kernel runtime keeps memory only in a pause."
	default:
		why = "It was started by an older Hutch."
	}
	if c.state.Note = why; why != "" && c.req.Memory == nodev1.Memory_MEMORY_REQUIRED {
		return fault.New(fault.MemoryUnavailable, "the memory of sandbox %s can't be kept", c.claim.SandboxID).Because("%s", why)
	}
	return nil
}

// saveReserve is left free for the sandboxes that run.
const saveReserve = 128 * limits.MiB

func (c *capture) run(ctx context.Context) (err error) {
	n, holds := c.node, c.req.HoldEpoch != 0
	need := int64(saveReserve)
	if c.state.MemoryFit != "" {
		need += int64(c.claim.Size.MemoryMiB) * limits.MiB
	}
	if n.disks.Room() < need {
		return disk.ErrFull
	}
	if c.files, err = n.shelf.Begin(c.req.SnapshotId, saved.Files); err != nil {
		return err
	}
	defer c.files.Abandon()
	if c.state.MemoryFit != "" {
		if c.memory, err = n.shelf.Begin(c.req.SnapshotId, saved.Memory); err != nil {
			return err
		}
		defer c.memory.Abandon()
	}

	if err = c.standStillAndCopy(ctx); !holds {
		err = errors.Join(err, c.goOn(ctx))
	}
	if err == nil && !c.state.unchanged {
		err = c.commit()
	}
	if err == nil && holds {
		held := c.claim
		held.Held, held.Epoch = c.req.SnapshotId, c.req.HoldEpoch
		err = c.setClaim(held)
	}
	if holds && err != nil {
		return errors.Join(err, c.goOn(ctx))
	} else if holds {
		c.calls.cut()
		c.slot.door.Detach()
	}
	return err
}

func (c *capture) goOn(ctx context.Context) error {
	if c.box == nil {
		return nil
	}
	return c.node.thaw(ctx, c.slot, c.parked)
}

func (c *capture) standStillAndCopy(ctx context.Context) error {
	n := c.node
	var mounts []*os.File
	flush := func() (err error) {
		for _, mount := range mounts {
			err = errors.Join(err, unix.Syncfs(int(mount.Fd())))
		}
		return err
	}
	if c.box == nil {
		if err := n.stop(c.slot); err != nil {
			return err
		}
	} else {
		for _, id := range c.images {
			if !n.info.HostMounts {
				break
			} else if mount, err := n.disks.Mounted(id); err != nil {
				return err
			} else if mount != nil {
				defer mount.Close()
				mounts = append(mounts, mount)
			}
		}
		// First while it runs, so that it stands still only for what it writes meanwhile.
		if err := errors.Join(flush(), n.markParked(c.slot)); err != nil {
			return err
		} else if err := c.standStill(ctx); err != nil {
			return err
		}
	}
	err := errors.Join(flush(), egress.CopyNames(n.boxDir(c.slot.id), c.files.Path))
	if err == nil && c.req.Checkpoint {
		c.state.mark, err = c.mark()
		if c.state.unchanged = err == nil && c.state.mark == c.req.UnlessMark; c.state.unchanged {
			return nil
		}
	}
	for name, id := range c.images {
		err = errors.Join(err, n.disks.Save(id, filepath.Join(c.files.Path, name)))
	}
	return err
}

// savePatience bounds the writing of a memory image.
const savePatience = 15 * time.Minute

func (c *capture) standStill(ctx context.Context) (err error) {
	if saver(c.box) != nil {
		c.parked, err = c.calls.park(ctx, c.box)
	} else if !c.node.info.HostMounts {
		err = box.Ask(ctx, c.box, &guestproto.Request{Op: guestproto.OpSync}, syncPatience, nil)
	}
	if err != nil && (!c.req.Insist || c.memory != nil) {
		c.memoryFailed = c.req.Insist
		return err
	} else if c.memory != nil {
		ctx, cancel := context.WithTimeout(ctx, savePatience)
		defer cancel()
		defer c.slot.brake.ease()() // It is the runtime that runs, and not the guest.
		if err = saver(c.box).Save(ctx, c.memory.Path); err != nil && c.node.disks.Room() < saveReserve {
			return errors.Join(disk.ErrFull, err)
		}
		c.memoryFailed = err != nil
		return err
	} else if _, err := c.slot.brake.hold(true); err != nil {
		return err
	}
	return c.box.AwaitFrozen()
}

// commit ends with the files, which say whether there is memory.
func (c *capture) commit() error {
	err := writeState(c.files, c.state)
	if err == nil && c.memory != nil {
		err = c.memory.Commit(!c.req.Passing)
	}
	if err != nil {
		return err
	}
	return c.files.Commit(!c.req.Passing)
}
