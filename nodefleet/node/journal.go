package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cores"
)

// Version 1 may lack Runtime, and is always the kernel runtime's. Version 3 has Image, and 4 all from Epoch on.
const claimVersion = 4

// claim is the file that makes a slot a tenant's sandbox. A slot without one is the pool's, or half-made.
type claim struct {
	Version   int    `json:"version"`
	SandboxID string `json:"sandbox_id"`
	Runtime   string `json:"runtime"`
	Template  string `json:"template_digest"`
	// Image is nil for a built-in template.
	Image    *image            `json:"image,omitempty"`
	Size     box.Size          `json:"size"`
	Env      map[string]string `json:"env,omitempty"`
	Restarts int32             `json:"restarts,omitempty"`
	// Name is the id of its first slot, from which it has its hostname.
	Name        string `json:"name,omitempty"`
	IdleSeconds int32  `json:"idle_seconds,omitempty"`
	// Handed means that it, or what it is a copy of, was ever given a secret's value.
	Handed bool `json:"handed,omitempty"`
	// WithMemory means that this epoch began with the memory of the last, or of a snapshot.
	WithMemory bool `json:"with_memory,omitempty"`
	// Note says why not.
	Note string `json:"note,omitempty"`
	// Tenant is whose cores it has, on a node that pins CPUs.
	Tenant string `json:"tenant,omitempty"`
	seat   *cores.Seat

	Epoch int64 `json:"epoch,omitempty"`
	// Held is the snapshot at which it stands still.
	Held string `json:"held,omitempty"`
	// Retired means that it is only there to have its files read.
	Retired bool     `json:"retired,omitempty"`
	Volumes []volume `json:"volumes,omitempty"`
}

// version is the oldest that can say it all. That keeps a Hutch that has only the kernel runtime from reading another's
// claim, and then mounting a disk that a virtual machine has written.
func (c claim) version(slotID string) int {
	switch {
	case c.Epoch > 0 || len(c.Volumes) > 0 || c.Name != "" && c.Name != slotID:
		return claimVersion
	case c.Image != nil:
		return 3
	case c.Runtime != box.Kernel:
		return 2
	}
	return 1
}

const claimFile = "claim.json"

func (n *Node) claimPath(slotID string) string { return filepath.Join(n.boxDir(slotID), claimFile) }

// syncDelay keeps a new claim's fsync out of the way of the sandbox's first command.
const syncDelay = 100 * time.Millisecond

// writeClaim survives this process's death at once, and the host's after syncDelay.
func (n *Node) writeClaim(slotID string, c claim) error {
	c.Version = c.version(slotID)
	data, _ := json.Marshal(c)
	path := n.claimPath(slotID)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	n.background.Add(1)
	time.AfterFunc(syncDelay, func() {
		defer n.background.Done()
		for _, name := range []string{path, n.boxDir(slotID), n.boxDir("")} {
			if err := safefile.Sync(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				n.Log.Error("sync a claim", "error", err)
			}
		}
	})
	return nil
}

func (n *Node) rewriteClaim(slotID string, c claim) error {
	c.Version = c.version(slotID)
	data, _ := json.Marshal(c)
	return safefile.Write(n.claimPath(slotID), data)
}

// readClaim returns nil for a slot whose claim was never finished. One that it can't read is an error,
// not a reason to delete someone's work.
func readClaim(path string) (*claim, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	c := claim{Runtime: box.Kernel}
	if err := json.Unmarshal(data, &c); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): repair it, or delete it to give that sandbox up", path, err)
	}
	if c.Version < 1 || c.Version > claimVersion {
		return nil, fmt.Errorf("%s has version %d, and this Hutch reads up to %d", path, c.Version, claimVersion)
	}
	return &c, nil
}

// RuntimeOf returns the runtime of the sandboxes in a node's directory, or "" if it has none.
func RuntimeOf(dir string) (string, error) {
	slots, err := os.ReadDir(filepath.Join(dir, "boxes"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	for _, slot := range slots {
		if c, err := readClaim(filepath.Join(dir, "boxes", slot.Name(), claimFile)); err != nil {
			return "", err
		} else if c != nil {
			return c.Runtime, nil
		}
	}
	return "", nil
}

// takeOver adopts the claimed slots that an earlier node left, and frees the others.
func (n *Node) takeOver() error {
	if runtime, err := RuntimeOf(n.Dir); err != nil {
		return err
	} else if runtime != "" && runtime != n.info.Name {
		return fmt.Errorf("%s has sandboxes of the %s runtime, which they keep for life: start with --runtime %[2]s and terminate them, or choose another --data-dir",
			n.Dir, runtime)
	}
	entries, err := os.ReadDir(n.boxDir(""))
	if err = cmp.Or(err, n.readSuspended()); err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(32)
	for _, entry := range entries {
		group.Go(func() error { return n.adopt(entry.Name()) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return n.settleCores()
}

func (n *Node) adopt(slotID string) error {
	c, err := readClaim(n.claimPath(slotID))
	if err != nil {
		return err
	}
	s := n.slotAt(slotID)
	if s.box, err = n.Runtime.Adopt(n.boxDir(slotID)); err != nil {
		return err
	}
	if c == nil {
		return n.discard(s)
	}
	if s.lease, err = n.hold(c.Image); err != nil {
		return err
	} else if err := n.adoptSeat(s, c); err != nil {
		return err
	}
	c.Name = cmp.Or(c.Name, slotID)
	s.name, s.volumes, s.offline = c.Name, c.Volumes, c.Retired
	adopted := n.newSandbox(*c)
	adopted.slot = s
	adopted.bind(s)
	s.brake.box, s.brake.still = s.box, c.Held != ""
	_ = adopted.obey() // Else when the node is next told.
	// One sandbox must not keep the node from the others. It has no network until it restarts.
	if c.Held == "" {
		if err := errors.Join(n.thawAbandoned(s), s.connect()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			n.Log.Error("reconnect a sandbox", "sandbox", c.SandboxID, "error", err)
		}
	}
	// A node that was killed while it replaced a sandbox has left both.
	n.mu.Lock()
	other := n.sandboxes[c.SandboxID]
	if other != nil && other.claim.Epoch > c.Epoch {
		adopted, other = other, adopted
	}
	n.sandboxes[c.SandboxID] = adopted
	n.mu.Unlock()
	if other != nil {
		defer other.claim.seat.Leave()
		return n.discard(other.slot)
	}
	return nil
}

func (n *Node) thawAbandoned(s *slot) error {
	if _, err := os.Stat(filepath.Join(n.boxDir(s.id), parkedFile)); err != nil || s.box == nil {
		return nil
	}
	s.parked = true
	return n.thaw(context.Background(), s, nil)
}
