package node

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// Disks are sparse. One that finds the pool full loses the writes that it had taken, and turns read-only.
// So while the pool is nearly full, sandboxes are frozen as for a suspension, with all that they have written in their images.

// shortFile means that boxes may be frozen for lack of room.
const shortFile = "short.v1"

// roomTick is how often the pool's room is looked at.
const roomTick = 200 * time.Millisecond

// leastRoom has to take what sandboxes write in a tick, and what they have not yet written out.
func (n *Node) leastRoom() int64 { return min(max(n.disks.Capacity()/50, 64*limits.MiB), 2<<30) }

func (n *Node) readShortage() {
	_, absent := os.Stat(filepath.Join(n.Dir, shortFile))
	n.short.Store(absent == nil)
}

func (n *Node) watchRoom() {
	room, least, path := n.disks.Room(), n.leastRoom(), filepath.Join(n.Dir, shortFile)
	if room < least && !n.short.Load() {
		journalErr := os.WriteFile(path, nil, 0o600)
		n.short.Store(true)
		// Twice, as a freeze takes a moment.
		err := errors.Join(journalErr, n.onAll((*sandbox).obey), n.onAll((*sandbox).writeOut), n.onAll((*sandbox).writeOut))
		n.pools.drain(func(kind) bool { return true })
		n.Log.Error("the disk is nearly full, so sandboxes stand still until it has room", "free_mib", room/limits.MiB, "error", err)
	} else if room > least+least/4 && n.short.Load() {
		n.short.Store(false)
		if err := n.onAll((*sandbox).obey); err != nil {
			n.short.Store(true) // So as to try again.
			return
		}
		_ = os.Remove(path) // Else the next node freezes them for one tick.
		n.Log.Info("the disk has room again, so sandboxes go on")
	}
}

func (n *Node) onAll(do func(*sandbox) error) error {
	var group errgroup.Group
	group.SetLimit(32)
	for _, s := range n.all() {
		group.Go(func() error { return do(s) })
	}
	return group.Wait()
}

// writeOut empties the host's cache of the sandbox's disks. A virtual machine's own stays in its memory.
func (s *sandbox) writeOut() (err error) {
	slot := s.current.Load()
	if slot == nil || !s.node.info.HostMounts {
		return nil
	}
	images := []string{slot.id}
	for i := range s.shown.Load().Volumes {
		images = append(images, volumeID(slot.id, i))
	}
	for _, id := range images {
		if mount, _ := s.node.disks.Mounted(id); mount != nil { // Or else it has been stopped.
			err = errors.Join(err, unix.Syncfs(int(mount.Fd())), mount.Close())
		}
	}
	return err
}

// whyFrozen is the answer to a call that finds the sandbox so.
func (s *sandbox) whyFrozen() error {
	id := s.shown.Load().SandboxID
	if s.node.suspensions.has(id) {
		return suspended(id)
	}
	return fault.New(fault.NoCapacity, "sandbox %s stands still, as its node's disk is nearly full", id).
		Because("It could lose what it writes. It has lost nothing, is not billed, and goes on once there is room.").
		Remedy("Try again later, terminate unused sandboxes, or have the operator free the node's disk.")
}
