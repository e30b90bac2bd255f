package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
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

// The files of a snapshot's files part, besides the table of names.
const (
	stateFile = "state.json"
	diskFile  = "disk" + saved.DiskSuffix
)

func volumeFile(i int) string { return fmt.Sprint("volume", i, saved.DiskSuffix) }

const stateVersion = 1

// state is what a snapshot says about its sandbox.
type state struct {
	Version int   `json:"version"`
	Claim   claim `json:"claim"`
	// MemoryFit is empty without a memory part.
	MemoryFit string `json:"memory_fit,omitempty"`
	// Frozen means that the sandbox was held with its memory, and without an image of that.
	Frozen bool `json:"frozen,omitempty"`
	// Note says why there is no memory.
	Note string `json:"note,omitempty"`
	// Trust is the CAs that it had been given.
	Trust string `json:"trust,omitempty"`
}

func (n *Node) readState(snapshotID string) (*state, error) {
	data, err := os.ReadFile(n.inSnapshot(snapshotID, stateFile))
	if err != nil {
		return nil, err
	}
	var s state
	if err := json.Unmarshal(data, &s); err != nil || s.Version != stateVersion {
		return nil, fmt.Errorf("a snapshot has version %d, and this Hutch reads %d", s.Version, stateVersion)
	}
	return &s, nil
}

func writeState(files *saved.Draft, s state) error {
	data, _ := json.Marshal(s)
	return os.WriteFile(filepath.Join(files.Path, stateFile), data, 0o600)
}

func (n *Node) inSnapshot(id, name string) string {
	return n.disks.Path(filepath.Join(saved.Dir(id, saved.Files), name))
}

func paused(id string) error { return fault.New(fault.SandboxPaused, "sandbox %s is paused", id) }

func saveFailed(err error) error {
	if errors.Is(err, disk.ErrFull) || errors.Is(err, syscall.ENOSPC) {
		return fault.New(fault.NoCapacity, "the node has no room for the snapshot").Because("Its disk is full. The sandbox is as it was.").
			Remedy("Keep files only, terminate unused sandboxes, or have the operator free the node's disk.").Wrap(err)
	}
	return fault.New(fault.SaveFailed, "the sandbox could not be saved").Wrap(err)
}

// save writes a snapshot. If that fails, the sandbox goes on as it was.
func (s *sandbox) save(ctx context.Context, req *nodev1.SaveSandboxRequest) (*state, error) {
	s.calls.gate.Lock()
	defer s.calls.gate.Unlock()
	holds := req.HoldEpoch != 0
	if holds {
		s.calls.awaitYoung()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	id := s.claim.SandboxID
	switch {
	case s.slot == nil, s.claim.Retired && (holds || req.Passing):
		return nil, notHere(id)
	case holds && s.claim.Held == req.SnapshotId:
		return s.node.readState(req.SnapshotId)
	case holds && req.HoldEpoch <= s.claim.Epoch, !holds && s.claim.Held != "":
		return nil, paused(id)
	case req.OnlyIfIdle && !s.isIdle():
		return nil, fault.New(fault.SandboxBusy, "sandbox %s is no longer idle", id)
	case req.RefuseSecrets && s.claim.Handed:
		return nil, fault.New(fault.SecretsNotInherited, "sandbox %s was handed a secret's value", id)
	case s.claim.Held != "": // For a pause that was given up.
		if err := s.letGo(ctx, req.HoldEpoch-1); err != nil {
			return nil, saveFailed(err)
		}
	}
	c := &capture{sandbox: s, req: req, state: state{Version: stateVersion, Claim: s.claim}}
	if err := c.plan(); err != nil {
		return nil, err
	}
	if err := c.run(ctx); err != nil {
		return nil, saveFailed(errors.Join(err, s.node.shelf.Remove(req.SnapshotId)))
	}
	return &c.state, nil
}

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
}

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
		if holds && !v.ReadOnly || v.ReadOnly && v.Snapshot == "" {
			c.images[volumeFile(i)] = volumeID(c.slot.id, i)
		}
	}
	var why string
	switch {
	case c.req.Memory == nodev1.Memory_MEMORY_NONE:
	case c.box == nil:
		why = "Its processes have ended, as when its host restarts."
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
	if err == nil {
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
	if err != nil {
		return err
	} else if c.memory != nil {
		ctx, cancel := context.WithTimeout(ctx, savePatience)
		defer cancel()
		return saver(c.box).Save(ctx, c.memory.Path)
	} else if err := c.box.Freeze(true); err != nil {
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
