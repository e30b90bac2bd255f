package console

import (
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) snapshots(v *visit) error {
	list, err := c.Plane.ListSnapshots(v.Context(), v.who, &hutchv1.ListSnapshotsRequest{PageToken: v.FormValue("page")})
	if err != nil {
		return err
	}
	v.frame.Path = "/snapshots"
	v.render(web.SnapshotsPage(v.frame, list.Snapshots, v.nextURL(list.NextPageToken)))
	return nil
}

func (c *console) deleteSnapshot(v *visit) error {
	if _, err := change(v, c.Plane.DeleteSnapshot, &hutchv1.DeleteSnapshotRequest{Snapshot: v.PostFormValue("snapshot")}); err != nil {
		c.fail(v, err)
		return c.snapshots(v)
	}
	return v.done("/snapshots", "The snapshot is deleted.")
}
