package console

import (
	"hutch.dev/hutch/controlplane"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) sandboxes(v *visit) error {
	req, all := &hutchv1.ListSandboxesRequest{PageToken: v.FormValue("page")}, v.FormValue("show") != "live"
	if !all {
		req.States = []string{"starting", "running"}
	}
	list, err := c.Plane.ListSandboxes(v.Context(), v.who, req)
	if err != nil {
		return err
	}
	v.render(web.SandboxList(v.frame, web.Sandboxes{
		List: list, All: all, CanManage: v.who.Can(controlplane.SandboxManage), NextURL: v.nextURL(list.NextPageToken),
	}))
	return nil
}

func (c *console) terminate(v *visit) error {
	_, err := c.Plane.TerminateSandbox(v.Context(), v.who, &hutchv1.TerminateSandboxRequest{SandboxId: v.sandboxID()})
	if err != nil {
		return err
	}
	return v.redirect("/sandboxes")
}
