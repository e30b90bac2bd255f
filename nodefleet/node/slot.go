package node

import (
	"context"
	"errors"
	"fmt"
	"os"

	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/egress"
	"hutch.dev/hutch/nodefleet/template"
)

// slot is a box with its directory and its disk. The directory is made first and removed last,
// so whatever else exists can be found from it.
type slot struct {
	id string
	// box is nil while the slot is only files.
	box  box.Box
	door *egress.Door
}

func (n *Node) slotAt(id string) *slot { return &slot{id: id, door: n.egress.NewDoor(n.boxDir(id))} }

// newSlot starts a box on an empty disk.
func (n *Node) newSlot(ctx context.Context, t *template.Template, size box.Size) (*slot, error) {
	id := ids.New()
	if err := os.Mkdir(n.boxDir(id), 0o700); err != nil {
		return nil, err
	}
	s := n.slotAt(id)
	if err := n.boot(ctx, s, t, size, true); err != nil {
		return nil, errors.Join(err, n.discard(s))
	}
	return s, nil
}

func (n *Node) boot(ctx context.Context, s *slot, t *template.Template, size box.Size, fresh bool) (err error) {
	select {
	case n.starts <- struct{}{}:
		defer func() { <-n.starts }()
	case <-ctx.Done():
		return ctx.Err()
	}
	spec := box.Spec{ID: s.id, Dir: n.boxDir(s.id), Size: size, RootFS: t.RootFS, Image: t.Image, Disks: n.disks, Fresh: fresh}
	spec.Aside = func(wait func()) {
		<-n.starts
		wait()
		n.starts <- struct{}{}
	}
	if fresh {
		spec.Disk, err = n.disks.Create(ctx, s.id, size.DiskMiB)
	} else {
		spec.Disk, err = n.disks.Open(ctx, s.id)
	}
	if err != nil {
		return fmt.Errorf("disk: %w", err)
	}
	defer spec.Disk.Close()
	if s.box, err = n.Runtime.Start(ctx, spec); err != nil {
		return err
	}
	if err := s.connect(); err != nil {
		return errors.Join(err, n.stop(s))
	}
	return nil
}

// connect gives the slot's box its way out.
func (s *slot) connect() error {
	networked, ok := s.box.(box.Networked)
	if !ok {
		return nil
	}
	namespace, err := networked.Network()
	if err != nil {
		return err
	}
	defer namespace.Close()
	return s.door.Attach(namespace)
}

// stop ends the slot's box, and waits until its disk is whole and free.
func (n *Node) stop(s *slot) error {
	s.door.Detach()
	if s.box != nil {
		if err := s.box.Stop(); err != nil {
			return err
		}
		s.box = nil
	}
	return n.disks.Settle(context.Background(), s.id)
}

// discard frees all of a slot.
func (n *Node) discard(s *slot) error {
	// First, so that a node killed from here on doesn't take the remains for a sandbox.
	if err := os.RemoveAll(n.claimPath(s.id)); err != nil {
		return err
	}
	s.door.Close()
	if err := n.stop(s); err != nil {
		return err
	}
	if err := n.disks.Remove(s.id); err != nil {
		return err
	}
	return os.RemoveAll(n.boxDir(s.id))
}
