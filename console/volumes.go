package console

import (
	"strings"

	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) volumes(v *visit) error {
	list, err := c.Plane.ListVolumes(v.Context(), v.who, &hutchv1.ListVolumesRequest{PageToken: v.FormValue("page")})
	if err != nil {
		return err
	}
	v.frame.Path = "/volumes"
	v.render(web.VolumesPage(v.frame, list.Volumes, v.nextURL(list.NextPageToken)))
	return nil
}

func (c *console) createVolume(v *visit) error {
	size, err := v.number("size_mib")
	if err == nil {
		_, err = change(v, c.Plane.CreateVolume, &hutchv1.CreateVolumeRequest{Name: strings.TrimSpace(v.PostFormValue("name")), SizeMib: size})
	}
	return c.backToVolumes(v, blame(err, "name", fault.InvalidArgument, fault.NameTaken), "The volume is ready to mount.")
}

func (c *console) deleteVolume(v *visit) error {
	_, err := change(v, c.Plane.DeleteVolume, &hutchv1.DeleteVolumeRequest{Volume: v.PostFormValue("volume")})
	return c.backToVolumes(v, err, "The volume is deleted.")
}

func (c *console) backToVolumes(v *visit, err error, notice string) error {
	if err != nil {
		c.fail(v, err)
		return c.volumes(v)
	}
	return v.done("/volumes", "%s", notice)
}
