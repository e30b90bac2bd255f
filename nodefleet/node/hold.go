package node

import (
	"context"
	"errors"
	"path/filepath"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/saved"
)

// A pause only holds its sandbox. The control plane has it destroyed once the pause is committed, so whichever of
// them is killed, and whichever call comes late, either the sandbox or its snapshot has all its work.

// setClaim journals a change, and then makes it. The caller holds mu.
func (s *sandbox) setClaim(c claim) error {
	if err := s.node.rewriteClaim(s.slot.id, c); err != nil {
		return err
	}
	s.claim = c
	s.shown.Store(&c)
	s.account()
	return nil
}

// letGo ends a hold, if there is one. The caller holds mu.
func (s *sandbox) letGo(ctx context.Context, epoch int64) error {
	c, held := s.claim, s.claim.Held != ""
	c.Held, c.Epoch, c.WithMemory, c.Note = "", epoch, true, ""
	if err := s.setClaim(c); err != nil || !held {
		return err
	}
	s.idleness.reset()
	if b := s.slot.box; b == nil || !b.Alive() {
		return nil
	}
	return errors.Join(s.slot.connect(), s.node.thaw(ctx, s.slot, nil))
}

func (s *sandbox) releaseHold(ctx context.Context, epoch int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot == nil || epoch <= s.claim.Epoch {
		return nil
	}
	return s.letGo(ctx, epoch)
}

// retire reports false if the sandbox has gone.
func (s *sandbox) retire(ctx context.Context, epoch int64) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot == nil || s.claim.Retired {
		return s.slot != nil, nil
	}
	s.calls.cut()
	s.slot.door.Detach()
	s.account()
	defer s.slot.brake.ease()()
	defer func() { _ = s.obey() }()
	c, b := s.claim, s.slot.box
	// A held box has written all that it had. Its agent, or one that is stuck, is replaced at the next call.
	if c.Held != "" || b == nil || box.Ask(ctx, b, &guestproto.Request{Op: guestproto.OpRetire}, syncPatience, nil) != nil {
		if err := s.node.stop(s.slot); err != nil {
			return true, err
		}
	}
	c.Held, c.Epoch, c.Retired = "", max(epoch, c.Epoch), true
	s.slot.offline = true
	return true, s.setClaim(c)
}

// saveVolume makes a snapshot whose disk is the volume, unmounted.
func (s *sandbox) saveVolume(ctx context.Context, index int, snapshotID string) error {
	// It must have been mounted since any crash, which replays its journal.
	if _, err := s.running(ctx, nil); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot == nil || s.slot.box == nil || !s.claim.Retired || index < 0 || index >= len(s.claim.Volumes) {
		return fault.New(fault.SaveFailed, "sandbox %s has no volume %d to give back", s.claim.SandboxID, index)
	}
	n := s.node
	draft, err := n.shelf.Begin(snapshotID, saved.Files)
	if err != nil {
		return saveFailed(err)
	}
	defer draft.Abandon()
	if err = box.Ask(ctx, s.slot.box, &guestproto.Request{Op: guestproto.OpRetire}, savePatience, nil); err == nil {
		err = n.stop(s.slot)
	}
	if err == nil {
		err = n.disks.Save(volumeID(s.slot.id, index), filepath.Join(draft.Path, diskFile))
	}
	if err == nil {
		err = writeState(draft, state{Version: stateVersion, Claim: claim{Runtime: s.claim.Runtime}})
	}
	if err == nil {
		err = draft.Commit(true)
	}
	if err != nil {
		return saveFailed(err)
	}
	return nil
}
