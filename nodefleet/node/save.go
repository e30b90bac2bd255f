package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/nodefleet/disk"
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

	// These are a checkpoint's, and are not written. Unchanged means that nothing is.
	mark      string
	unchanged bool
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
	if s.slot != nil {
		// It may have had no call since the loan, or only under an older Hutch, which kept no note.
		lent, _ := s.slot.door.Furnishings(ctx, 0)
		if c := s.claim; lent.Delivers && !c.Handed {
			c.Handed = true
			if err := s.setClaim(c); err != nil {
				return nil, saveFailed(err)
			}
		}
	}
	switch {
	case s.slot == nil, s.claim.Retired && (holds || req.Passing):
		return nil, notHere(id)
	case holds && s.claim.Held == req.SnapshotId:
		return s.node.readState(req.SnapshotId)
	case holds && req.HoldEpoch <= s.claim.Epoch, !holds && s.claim.Held != "":
		return nil, paused(id)
	case !holds && s.suspended.Load():
		return nil, suspended(id)
	case req.OnlyIfIdle && !s.isIdle():
		return nil, fault.New(fault.SandboxBusy, "sandbox %s is no longer idle", id)
	case req.RefuseSecrets && s.claim.Handed:
		return nil, fault.New(fault.SecretsNotInherited, "sandbox %s was handed a secret's value", id)
	case s.claim.Held != "": // For a pause that was given up.
		if err := s.letGo(ctx, req.HoldEpoch-1); err != nil {
			return nil, saveFailed(err)
		}
	}
	for try := 0; ; try++ {
		c := &capture{sandbox: s, req: req, state: state{Version: stateVersion, Claim: s.claim}, failures: try}
		if err := c.plan(); err != nil {
			return nil, err
		}
		done := s.runToSave(ctx, c.box)
		err := c.run(ctx)
		if done(); err == nil {
			return &c.state, nil
		}
		err = saveFailed(errors.Join(err, s.node.shelf.Remove(req.SnapshotId)))
		// Merely being idle must not cost a sandbox its processes.
		if !c.memoryFailed || req.OnlyIfIdle || !fault.Is(err, fault.SaveFailed) {
			return nil, err
		}
		s.node.Log.WarnContext(ctx, "save a sandbox's memory", "sandbox", id, "error", err)
	}
}
