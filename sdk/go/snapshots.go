package hutch

import (
	"context"
	"iter"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Snapshot is a kept state of a sandbox. Options.Snapshot and RollBack use it.
type Snapshot = hutchv1.Snapshot

// SnapshotOptions say what a snapshot keeps.
type SnapshotOptions struct {
	// Memory is as for a pause. The kernel runtime's snapshots have files only.
	Memory *bool
}

// Snapshot keeps the sandbox's state under a name, and returns once that is safe in the store. The sandbox goes on running.
func (s *Sandbox) Snapshot(ctx context.Context, name string, o SnapshotOptions) (*Snapshot, error) {
	return call(ctx, s.client.snapshots.CreateSnapshot, &hutchv1.CreateSnapshotRequest{SandboxId: s.ID, Name: name, Memory: o.Memory})
}

// Snapshot returns the one of that name or id.
func (c *Client) Snapshot(ctx context.Context, nameOrID string) (*Snapshot, error) {
	return call(ctx, c.snapshots.GetSnapshot, &hutchv1.GetSnapshotRequest{Snapshot: nameOrID})
}

// Snapshots yields the named ones, newest first. A sandboxID that isn't empty narrows them.
func (c *Client) Snapshots(ctx context.Context, sandboxID string) iter.Seq2[*Snapshot, error] {
	return pages(func(token string) ([]*Snapshot, string, error) {
		res, err := call(ctx, c.snapshots.ListSnapshots, &hutchv1.ListSnapshotsRequest{SandboxId: sandboxID, PageToken: token})
		return res.GetSnapshots(), res.GetNextPageToken(), err
	})
}

// DeleteSnapshot removes one. Sandboxes that started from it go on running.
func (c *Client) DeleteSnapshot(ctx context.Context, nameOrID string) error {
	_, err := call(ctx, c.snapshots.DeleteSnapshot, &hutchv1.DeleteSnapshotRequest{Snapshot: nameOrID})
	return err
}
