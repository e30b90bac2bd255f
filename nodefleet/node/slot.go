package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cache"
	"hutch.dev/hutch/nodefleet/cores"
	"hutch.dev/hutch/nodefleet/egress"
)

// slot is a box with its directory and its disk. The directory is made first and removed last,
// so whatever else exists can be found from it.
type slot struct {
	id string
	// box is nil while the slot is only files.
	box  box.Box
	door *egress.Door
	// lease is nil for a built-in template.
	lease *cache.Lease
	// name is box.Spec's.
	name    string
	volumes []volume
	// offline is a retired sandbox's, whose box has no network.
	offline bool
	// parked means that its box has been stopped for a snapshot, and is not known to run again.
	parked bool
	warmUp warmUp
	brake  brake
	seat   *cores.Seat
}

func (n *Node) slotAt(id string) *slot { return &slot{id: id, door: n.egress.NewDoor(n.boxDir(id))} }

// newSlot starts a box on an empty disk, and returns once its template is ready. Rare is box.Spec's.
// Booted is told before the template's own code runs. It is nil for a pool's box.
func (n *Node) newSlot(ctx context.Context, of kind, rare bool, booted func(*slot)) (*slot, error) {
	s, t, err := n.makeSlot(ctx, of, func(_ *slot, spec *box.Spec) error {
		spec.Fresh, spec.Rare = true, rare
		return nil
	})
	if err != nil {
		return nil, err
	}
	if booted != nil {
		booted(s)
	} else {
		s.warmUp.cpuBefore, _ = s.box.CPUTime()
		defer func(began time.Time) { s.warmUp.took = time.Since(began) }(time.Now())
	}
	if err := runStartup(ctx, s.box, t.startup); err != nil {
		return nil, errors.Join(err, n.discard(s))
	}
	return s, nil
}

// makeSlot starts a box that prepare has readied the disks and the spec of.
func (n *Node) makeSlot(ctx context.Context, of kind, prepare func(*slot, *box.Spec) error) (_ *slot, t source, err error) {
	id := ids.New()
	if err := os.Mkdir(n.boxDir(id), 0o700); err != nil {
		return nil, t, err
	}
	s := n.slotAt(id)
	s.seat = of.seat
	if s.lease, err = n.hold(of.image); err == nil {
		t, err = n.source(ctx, of, s.lease)
	}
	if err == nil {
		err = prepare(s, &t.Spec)
	}
	if err == nil {
		err = n.boot(ctx, s, t.Spec)
	}
	if err != nil {
		return nil, t, errors.Join(err, n.discard(s))
	}
	return s, t, nil
}

// boot completes spec, and starts the slot's box.
func (n *Node) boot(ctx context.Context, s *slot, spec box.Spec) (err error) {
	select {
	case n.starts <- struct{}{}:
		defer func() { <-n.starts }()
	case <-ctx.Done():
		return ctx.Err()
	}
	spec.ID, spec.Name, spec.Dir, spec.Disks = s.id, s.name, n.boxDir(s.id), n.disks
	spec.Confine = n.confine(s.seat)
	spec.Aside = func(wait func()) {
		<-n.starts
		wait()
		n.starts <- struct{}{}
	}
	if spec.Fresh {
		spec.Disk, err = n.disks.Create(ctx, s.id, spec.Size.DiskMiB)
	} else {
		spec.Disk, err = n.disks.Open(ctx, s.id)
	}
	if err != nil {
		return fmt.Errorf("disk: %w", err)
	}
	defer spec.Disk.Close()
	for i, v := range s.volumes {
		image, err := n.disks.Open(ctx, volumeID(s.id, i))
		if err != nil {
			return fmt.Errorf("volume: %w", err)
		}
		defer image.Close()
		if s.offline { // Where nothing of the workload's can be in the way, or lead it into the workspace.
			v.Path = fmt.Sprint("/dev/shm/volume", i)
		}
		spec.Volumes = append(spec.Volumes, box.Volume{Mount: v.Mount, Image: image, ID: volumeID(s.id, i)})
	}
	if s.box, err = n.Runtime.Start(ctx, spec); err != nil {
		return err
	}
	s.brake.fit(s.box)
	if err := s.connect(); err != nil {
		return errors.Join(err, n.stop(s))
	}
	return nil
}

// connect gives the slot's box its way out.
func (s *slot) connect() error {
	networked, ok := s.box.(box.Networked)
	if !ok || s.offline {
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
		s.brake.fit(nil)
		if err := s.box.Stop(); err != nil {
			return err
		}
		s.box, s.parked = nil, false
	}
	err := n.disks.Settle(context.Background(), s.id)
	for i := range s.volumes {
		err = errors.Join(err, n.disks.Settle(context.Background(), volumeID(s.id, i)))
	}
	return err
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
	s.lease.Release()
	// They are made in order, and removed from the last, as a slot without a claim doesn't say how many it has.
	count := 0
	for n.disks.Has(volumeID(s.id, count)) {
		count++
	}
	for ; count > 0; count-- {
		if err := n.disks.Remove(volumeID(s.id, count-1)); err != nil {
			return err
		}
	}
	if err := n.disks.Remove(s.id); err != nil {
		return err
	}
	return os.RemoveAll(n.boxDir(s.id))
}

func (n *Node) discardAll(slots []*slot) error {
	var group errgroup.Group
	group.SetLimit(32)
	for _, s := range slots {
		group.Go(func() error { return n.discard(s) })
	}
	return group.Wait()
}
