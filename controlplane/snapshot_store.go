package controlplane

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/pulse"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// The kinds of snapshot.
const (
	kindNamed  = "named"
	kindPause  = "pause"
	kindFork   = "fork"
	kindVolume = "volume"
)

func (p *Plane) useSnapshot(ctx context.Context, orgID, id string) (db.Snapshot, error) {
	snapshot, err := p.queries.UseSnapshot(ctx, db.UseSnapshotParams{OrgID: orgID, ID: id})
	return snapshot, whenAbsent(err, fault.New(fault.SnapshotNotFound, "snapshot %s has been deleted", id))
}

// storeSnapshot returns once a snapshot is in the store, whichever replica has put it there.
func (p *Plane) storeSnapshot(ctx context.Context, orgID, id string) (db.Snapshot, error) {
	for {
		snapshot, err := p.tryToStore(ctx, orgID, id)
		if !errors.Is(err, pgx.ErrNoRows) {
			return snapshot, err
		} else if snapshot, err = p.useSnapshot(ctx, orgID, id); err != nil || snapshot.Scope != nil {
			return snapshot, err
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return snapshot, ctx.Err()
		}
	}
}

// tryToStore's error is pgx.ErrNoRows if the snapshot is stored, is being stored or is gone.
func (p *Plane) tryToStore(ctx context.Context, orgID, id string) (snapshot db.Snapshot, err error) {
	lease := db.TakeStoringParams{OrgID: orgID, ID: id}
	if snapshot, err = p.queries.TakeStoring(ctx, lease); err != nil {
		return snapshot, err
	}
	work, cancel := context.WithCancel(ctx)
	defer cancel()
	lease.Renew = true
	stop := pulse.Every(time.Second, func() {
		if _, err := p.queries.TakeStoring(ctx, lease); errors.Is(err, pgx.ErrNoRows) {
			cancel()
		}
	})
	params, err := p.upload(work, snapshot)
	if stop(); work.Err() != nil && ctx.Err() == nil {
		return snapshot, pgx.ErrNoRows
	} else if err != nil {
		_ = p.queries.DropStoring(ctx, db.DropStoringParams{OrgID: orgID, ID: id})
		return snapshot, err
	}
	snapshot, err = p.queries.SetSnapshotStored(ctx, params)
	return snapshot, store.WhenCollected(err)
}

func (p *Plane) upload(ctx context.Context, snapshot db.Snapshot) (params db.SetSnapshotStoredParams, err error) {
	node, err := p.fleet.Node(snapshot.Node)
	if err != nil {
		return params, err
	}
	org, err := p.store.Org(ctx, snapshot.OrgID)
	if err != nil {
		return params, err
	}
	room, err := p.snapshotRoom(ctx, snapshot)
	if err != nil {
		return params, err
	}
	params = db.SetSnapshotStoredParams{OrgID: snapshot.OrgID, ID: snapshot.ID, Scope: org.Scope}
	part := func(name string) (string, error) {
		blob := org.Quick().NewWriter(ctx)
		defer blob.Abort()
		if err := node.ReadSnapshot(ctx, snapshot.ID, name, countingWriter{boundedWriter{blob, room}, &params.Size}); err != nil {
			return "", err
		}
		return blob.Commit()
	}
	if snapshot.MemoryFit != "" {
		// Damaged memory must not keep the files out of the store.
		if object, err := part(fleet.Memory); err == nil {
			params.MemoryObject = &object
		} else if !fault.Is(err, fault.SnapshotNotLoaded) || snapshot.Kind == kindNamed {
			return params, err
		}
	}
	params.FilesObject, err = part(fleet.Files)
	return params, err
}

type countingWriter struct {
	io.Writer
	count *int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	*w.count += int64(len(p))
	return w.Writer.Write(p)
}

// loadSnapshot sends a node a part that it has no sound copy of. Memory that is of no use to it, or damaged, is no error.
func (p *Plane) loadSnapshot(ctx context.Context, node *fleet.Node, orgID, id, part string) error {
	_, err := p.loads.Do(ctx, node.Name+" "+id+" "+part, func() (none struct{}, err error) {
		snapshot, err := p.useSnapshot(ctx, orgID, id)
		if err != nil || part == fleet.Memory && (snapshot.MemoryFit == "" || snapshot.MemoryFit != node.MemoryFit()) {
			return none, err
		} else if has, err := node.HasSnapshot(ctx, id, part); has || err != nil {
			return none, err
		}
		if snapshot.Scope == nil && snapshot.Node != node.Name {
			if snapshot, err = p.storeSnapshot(ctx, orgID, id); err != nil {
				return none, err
			}
		}
		object := snapshot.FilesObject
		if part == fleet.Memory {
			object = snapshot.MemoryObject
		}
		if object == nil {
			err = fault.New(fault.StoreDamaged, "the only copy of snapshot %s is missing or damaged", id).
				Because("Its node lost it before it was in the store.").Remedy("Tell the operator. Without that node's disk, the sandbox can only be terminated.")
		} else {
			err = p.sendSnapshot(ctx, node, snapshot, part, *object)
		}
		if part == fleet.Memory && fault.Is(err, fault.StoreDamaged) {
			p.config.Log.WarnContext(ctx, "a snapshot's memory is lost", "snapshot", id, "error", err)
			return none, nil
		}
		return none, err
	})
	return err
}

func (p *Plane) sendSnapshot(ctx context.Context, node *fleet.Node, snapshot db.Snapshot, part, object string) error {
	org, err := p.store.Org(ctx, snapshot.OrgID)
	if err != nil {
		return err
	}
	blob, err := org.OpenBlob(ctx, object)
	if err == nil {
		err = image.Pipe(func(to io.Writer) error {
			_, err := blob.WriteTo(to)
			return err
		}, func(from io.Reader) error { return node.PutSnapshot(ctx, snapshot.ID, part, from) })
	}
	if fault.Is(err, fault.StoreDamaged) {
		return fault.New(fault.StoreDamaged, "snapshot %s is damaged in the store", snapshot.ID).
			Remedy("Tell the operator, who may have a backup of the store.").Wrap(err)
	}
	return err
}

const (
	// forkDelay spares the store the snapshots of forks that end at once, and leaves the node to those that are starting.
	forkDelay = 10 * time.Second
	// cacheTime is how long a node keeps an unused copy of what is in the store, and crowdedTime if it is short of room.
	cacheTime, crowdedTime = time.Hour, time.Minute
	// uploadsAtOnce bounds those from one node that nobody waits for.
	uploadsAtOnce = 4
)

// reconcileSnapshots stores what only the node has, and has it drop what is of no more use.
func (p *Plane) reconcileSnapshots(ctx context.Context, node *fleet.Node, status *nodev1.GetStatusResponse, r *nodeRepairs) error {
	if len(status.Snapshots) == 0 {
		return nil
	}
	rows, err := p.queries.FilterSnapshots(ctx, slices.Collect(maps.Keys(status.Snapshots)))
	if err != nil {
		return err
	}
	keep, strays := cacheTime.Seconds(), maps.Clone(status.Snapshots)
	if status.ShortOfRoom {
		keep = crowdedTime.Seconds()
	}
	for _, row := range rows {
		age := status.Snapshots[row.ID]
		if !row.Stored || min(age, row.UnusedSeconds) < keep {
			delete(strays, row.ID)
		}
		// The others are stored by the request that makes them, unless that has died.
		if !row.Stored && row.Node == node.Name && (row.Kind == kindPause || row.Kind != "" && row.Kind != kindVolume && row.Kind != kindCheckpoint && age > forkDelay.Seconds()) {
			r.uploads.startFor(ctx, row.OrgID, row.ID, func() error {
				_, err := p.tryToStore(ctx, row.OrgID, row.ID)
				return whenAbsent(err, nil)
			})
		}
	}
	for id, age := range strays {
		// Its row follows it.
		if age > startGrace.Seconds() {
			r.start(ctx, id, func() error { return node.DropSnapshot(ctx, id) })
		}
	}
	return nil
}
