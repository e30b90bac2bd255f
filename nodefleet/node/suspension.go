package node

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/rpcerr"
	"hutch.dev/hutch/nodefleet/box"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// suspendedFile has a line for each sandbox that may be frozen for a suspension.
const suspendedFile = "suspended.v1"

// versionTrust is how long a version outranks lower ones after it was last heard. A database may have been restored.
const versionTrust = 30 * time.Second

// suspensions are what the control plane has last said. They include sandboxes that the node doesn't have yet.
type suspensions struct {
	// changing is held for the whole of a change.
	changing sync.Mutex
	version  int64
	heard    time.Time
	// journalled is what the file has.
	journalled map[string]bool

	mu  sync.Mutex
	ids map[string]bool
}

func (u *suspensions) has(id string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.ids[id]
}

func (n *Node) readSuspended() error {
	data, err := os.ReadFile(filepath.Join(n.Dir, suspendedFile))
	if u := &n.suspensions; err == nil {
		u.ids = setOf(strings.Fields(string(data)))
		u.journalled = u.ids
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (n *Node) writeSuspended(ids map[string]bool) error {
	u := &n.suspensions
	if maps.Equal(ids, u.journalled) {
		return nil
	}
	// It needn't wait for the disk: what is frozen doesn't outlive its host.
	path := filepath.Join(n.Dir, suspendedFile)
	if err := os.WriteFile(path+".new", []byte(strings.Join(slices.Collect(maps.Keys(ids)), "\n")), 0o600); err != nil {
		return err
	} else if err := os.Rename(path+".new", path); err != nil {
		return err
	}
	u.journalled = ids
	return nil
}

func setOf(ids []string) map[string]bool {
	set := map[string]bool{}
	for _, id := range ids {
		set[id] = true
	}
	return set
}

func (s service) SetSuspended(ctx context.Context, req *nodev1.SetSuspendedRequest) (*nodev1.SetSuspendedResponse, error) {
	u := &s.suspensions
	u.changing.Lock()
	defer u.changing.Unlock()
	if req.Version < u.version && time.Since(u.heard) < versionTrust {
		return &nodev1.SetSuspendedResponse{}, nil
	}
	ids, before := setOf(req.SandboxIds), u.ids
	for id := range before {
		// Within one version nothing is lifted, and a replica may have read before a sandbox was stored.
		if req.Version == u.version && !u.heard.IsZero() && s.find(id) != nil {
			ids[id] = true
		}
	}
	u.version, u.heard = req.Version, time.Now()
	u.mu.Lock()
	u.ids = ids
	u.mu.Unlock()
	// The journal has a sandbox from before its freeze until after its thaw. A full disk doesn't stop the freeze.
	both := maps.Clone(ids)
	maps.Copy(both, u.journalled)
	journalErr := s.writeSuspended(both)
	var group errgroup.Group
	group.SetLimit(32)
	for _, sandbox := range s.all() {
		if ids[sandbox.shown.Load().SandboxID] || sandbox.unsettled.Load() {
			group.Go(sandbox.obey)
		}
	}
	err := errors.Join(group.Wait(), journalErr)
	if err == nil {
		err = s.writeSuspended(ids)
	}
	if err != nil {
		return nil, rpcerr.Encode(s.public(ctx, err, ""), "")
	}
	return &nodev1.SetSuspendedResponse{}, nil
}

// obey freezes the sandbox and cuts it off if it is suspended, and undoes that if not. It doesn't wait for mu, and can be repeated.
func (s *sandbox) obey() error {
	s.obeying.Lock()
	defer s.obeying.Unlock()
	slot, c := s.current.Load(), s.shown.Load()
	want := s.node.suspensions.has(c.SandboxID)
	if slot == nil || !want && !s.unsettled.Load() {
		return nil
	}
	s.unsettled.Store(true)
	// A retired one has no processes and no network left, and its work is yet to be saved.
	frozen := want && !c.Retired
	was := s.suspended.Swap(frozen)
	slot.door.Suspend(want)
	err := slot.brake.suspend(frozen)
	if err == nil {
		s.tally.suspend(s.node.usage, c.SandboxID, frozen)
	}
	if s.unsettled.Store(want || err != nil); was != frozen {
		s.idleness.reset()
	}
	if was && !frozen {
		s.node.background.Go(s.finishThaw)
	}
	return err
}

// finishThaw is for a box that a snapshot had stopped when its suspension came.
func (s *sandbox) finishThaw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot != nil && s.slot.box != nil && s.slot.parked && s.claim.Held == "" {
		_ = s.node.thaw(s.node.running, s.slot, nil) // Else the next call will.
	}
}

// saveGrace is how long a suspended guest has to get ready for a snapshot. It is then frozen again, and that try fails.
const saveGrace = 15 * time.Second

// runToSave lets a suspended box run while a snapshot needs its agent. The caller holds mu.
func (s *sandbox) runToSave(ctx context.Context, b box.Box) (done func()) {
	if !s.suspended.Load() || b == nil || saver(b) == nil && s.node.info.HostMounts {
		return func() {}
	}
	refreeze := sync.OnceFunc(s.slot.brake.ease())
	timer := time.AfterFunc(saveGrace, refreeze)
	if s.slot.parked {
		_ = s.node.thaw(ctx, s.slot, nil) // Else the snapshot fails.
	}
	return func() {
		timer.Stop()
		refreeze()
	}
}

func suspended(id string) error { return fault.New(fault.Suspended, "sandbox %s is suspended", id) }
