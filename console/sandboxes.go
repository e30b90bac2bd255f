package console

import (
	"slices"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) mountSandboxes(router chi.Router) {
	router.Get("/", c.page("Hutch", c.signedIn(func(v *visit) error { return v.redirect("/sandboxes") })))
	router.Get("/sandboxes", c.page("Sandboxes", c.signedIn(c.sandboxes)))
	router.Post("/sandboxes/{id}/terminate", c.page("Sandboxes", c.signedIn(c.terminate)))
	router.Get("/sandboxes/{id}", c.page("Sandbox", c.signedIn(c.sandbox)))
	router.Post("/sandboxes/{id}/network", c.page("Sandbox", c.signedIn(c.setNetwork)))
	router.Post("/sandboxes/{id}/lend", c.page("Sandbox", c.signedIn(c.lend)))
	router.Post("/sandboxes/{id}/withdraw", c.page("Sandbox", c.signedIn(c.withdraw)))
	router.Post("/sandboxes/{id}/pause", c.page("Sandbox", c.signedIn(c.pause)))
	router.Post("/sandboxes/{id}/resume", c.page("Sandbox", c.signedIn(c.resume)))
	router.Post("/sandboxes/{id}/fork", c.page("Sandbox", c.signedIn(c.fork)))
}

func (c *console) sandboxes(v *visit) error {
	req, all := &hutchv1.ListSandboxesRequest{PageToken: v.FormValue("page")}, v.FormValue("show") != "live"
	if !all {
		req.States = []string{"starting", "running", "pausing", "paused", "resuming", "terminating"}
	}
	list, err := c.Plane.ListSandboxes(v.Context(), v.who, req)
	if err != nil {
		return err
	}
	noticed, err := c.noticed(v)
	if err != nil {
		return err
	}
	v.render(web.SandboxList(v.frame, web.Sandboxes{
		List: list, Noticed: noticed, All: all, CanManage: v.who.Can(controlplane.SandboxManage), NextURL: v.nextURL(list.NextPageToken),
	}))
	return nil
}

// maxNoticePages bounds the search for sandboxes that are about to be deleted.
const maxNoticePages = 5

// noticed returns those, soonest first. They are old, so they would seldom be on the page that is shown.
func (c *console) noticed(v *visit) (noticed []*hutchv1.Sandbox, _ error) {
	req := &hutchv1.ListSandboxesRequest{States: []string{"paused"}, PageSize: limits.MaxPageSize}
	for range maxNoticePages {
		list, err := c.Plane.ListSandboxes(v.Context(), v.who, req)
		if err != nil {
			return nil, err
		}
		for _, s := range list.Sandboxes {
			if s.Pause.GetNoticedAt() != nil {
				noticed = append(noticed, s)
			}
		}
		if req.PageToken = list.NextPageToken; req.PageToken == "" {
			break
		}
	}
	slices.SortFunc(noticed, func(a, b *hutchv1.Sandbox) int { return a.Pause.DeleteAt.AsTime().Compare(b.Pause.DeleteAt.AsTime()) })
	return noticed, nil
}

func (c *console) terminate(v *visit) error {
	_, err := c.Plane.TerminateSandbox(v.Context(), v.who, &hutchv1.TerminateSandboxRequest{SandboxId: v.sandboxID(), Discard: v.PostForm.Has("discard")})
	if err != nil {
		return err
	}
	return v.redirect("/sandboxes")
}
