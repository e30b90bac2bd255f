package e2b

import (
	"cmp"
	"net/http"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type snapshotInfo struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`
}

func (c *call) describeSnapshot(s controlplane.TaggedSnapshot) snapshotInfo {
	tag := ":" + swapTag(s.Tag)
	if s.Name == "" {
		return snapshotInfo{s.ID + tag, []string{}}
	}
	name := c.project() + "/" + s.Name + tag
	return snapshotInfo{name, []string{name}}
}

func createSnapshot(c *call) error {
	var asked struct {
		Name   string
		Memory *bool
	}
	var v controlplane.Version
	err := c.read(&asked)
	if err == nil && asked.Name != "" {
		v, err = c.ownVersion(asked.Name)
	}
	if err != nil {
		return err
	}
	req := &hutchv1.CreateSnapshotRequest{SandboxId: c.param("id"), Name: v.Name, Memory: asked.Memory}
	made, former, err := c.plane.CreateTaggedSnapshot(controlplane.WithoutWaking(c.step(req)), c.who, req, v.Tag)
	if err != nil {
		return err
	} else if former != "" {
		if _, err := c.plane.DeleteSnapshot(controlplane.WithCall(c.step(nil), nil), c.who, &hutchv1.DeleteSnapshotRequest{Snapshot: former}); err != nil {
			c.log.InfoContext(c.ctx, "a snapshot that has lost its name stays, under its id", "snapshot", former, "error", err)
		}
	}
	return c.reply(http.StatusCreated, c.describeSnapshot(made))
}

func listSnapshots(c *call) error {
	query, err := c.query("sandboxID", "name", "limit", "nextToken")
	size, errSize := number(query, "limit", 32)
	var v controlplane.Version
	if err = cmp.Or(err, errSize); err == nil && query.Get("name") != "" {
		v, err = c.version(query.Get("name"))
	}
	if err != nil {
		return err
	}
	filter := controlplane.SnapshotFilter{Sandbox: query.Get("sandboxID"), Name: v.Name, Tag: cmp.Or(v.Build, v.Tag)}
	page, next, err := c.plane.ListTaggedSnapshots(c.step(nil), c.who, filter, int32(size), query.Get("nextToken"))
	if err != nil {
		return err
	}
	var items []snapshotInfo
	for _, s := range page {
		items = append(items, c.describeSnapshot(s))
	}
	return replyPage(c, items, next)
}

// snapshotsOf glances at the first page of those that a name stands for. A key that can't see snapshots has none.
func (c *call) snapshotsOf(v controlplane.Version) ([]controlplane.TaggedSnapshot, error) {
	if !c.who.Can(controlplane.SandboxRead) {
		return nil, nil
	}
	page, _, err := c.plane.ListTaggedSnapshots(controlplane.AsRefresh(c.ctx), c.who, controlplane.SnapshotFilter{Name: v.Name, Tag: cmp.Or(v.Build, v.Tag)}, 0, "")
	return page, err
}

func (c *call) deleteSnapshots(v controlplane.Version) (deleted bool, _ error) {
	for {
		page, err := c.snapshotsOf(v)
		if err != nil || len(page) == 0 {
			return deleted, err
		}
		for _, s := range page {
			if _, err := do(c, c.plane.DeleteSnapshot, &hutchv1.DeleteSnapshotRequest{Snapshot: s.ID}); err == nil {
				deleted = true
			} else if !fault.Is(err, fault.SnapshotNotFound) {
				return deleted, err
			}
		}
	}
}
