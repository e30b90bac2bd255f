package console

import (
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) mountSandboxes(router chi.Router) {
	router.Get("/", c.page("Hutch", c.signedIn(c.home)))
	router.Get("/start", c.page("Get started", c.signedIn(c.start)))
	router.Post("/start", c.page("Get started", c.signedIn(c.firstRun)))
	router.Get("/sandboxes", c.page("Sandboxes", c.signedIn(c.sandboxes)))
	router.Get("/sandboxes/new", c.page("New sandbox", c.signedIn(c.newSandbox)))
	router.Post("/sandboxes/new", c.page("New sandbox", c.signedIn(c.createSandbox)))
	router.Post("/sandboxes/pause", c.page("Sandboxes", c.signedIn(c.pauseMatching)))
	router.Post("/sandboxes/terminate", c.page("Sandboxes", c.signedIn(c.terminateMatching)))
	for path, tab := range map[string]func(*visit) error{
		"": c.overview, "/terminal": c.terminal, "/files": c.files, "/file": c.downloadFile,
		"/processes": c.processes, "/timeline": c.timeline, "/network": c.sandboxNetwork, "/previews": c.sandboxPreviews,
	} {
		router.Get("/sandboxes/{id}"+path, c.page("Sandbox", c.signedIn(tab)))
	}
	for path, change := range map[string]func(*visit) error{
		"/pause": c.pause, "/resume": c.resume, "/restore": c.restore, "/fork": c.fork, "/terminate": c.terminate,
		"/network": c.setNetwork, "/allow": c.allow, "/lend": c.lend, "/withdraw": c.withdraw,
		"/mkdir": c.makeDir, "/remove": c.removeFile, "/signal": c.signal,
		"/expose": c.expose, "/unexpose": c.unexpose, "/links": c.createPreviewLink, "/links/revoke": c.revokePreviewLink,
	} {
		router.Post("/sandboxes/{id}"+path, c.page("Sandbox", c.signedIn(change)))
	}
	router.Put("/sandboxes/{id}/file", c.stream("Sandbox", c.signedIn(c.uploadFile)))
}

// shownRows is a page of sandboxes, or of what one did.
const shownRows = 25

func (c *console) sandboxes(v *visit) (err error) {
	live, ctx := v.live()
	page := web.Sandboxes{
		State: v.word("state"), Template: v.word("template"), ID: v.word("id"), Parent: v.word("parent"), States: controlplane.States, LiveURL: live,
		Metadata: slices.DeleteFunc(v.Form["metadata"], func(pair string) bool { return strings.TrimSpace(pair) == "" }),
	}
	page.Template, _, _ = strings.Cut(page.Template, ":") // A sandbox keeps its template's name and digest, and no tag.
	if v.FormValue("show") == "live" {
		page.State = "live"
	}
	req, err := listRequest(page)
	if err == nil {
		req.PageToken = v.FormValue("page")
		page.List, err = c.Plane.ListSandboxes(ctx, v.who, req)
	}
	if err == nil {
		// They are old, so they would seldom be on the page that is shown.
		page.Noticed, err = c.Plane.ListNoticed(controlplane.AsRefresh(ctx), v.who, web.MostNotices+1)
	}
	if err != nil {
		if !v.who.Can(controlplane.SandboxRead) {
			return err
		}
		c.fail(v, err)
	}
	page.NextURL, page.Paged = v.nextURL(page.List.GetNextPageToken()), v.FormValue("page") != ""
	v.render(web.SandboxList(v.frame, page))
	return nil
}

// word returns a field in which spaces and case mean nothing.
func (v *visit) word(name string) string {
	return strings.ToLower(strings.TrimSpace(v.FormValue(name)))
}

func listRequest(page web.Sandboxes) (*hutchv1.ListSandboxesRequest, error) {
	req := &hutchv1.ListSandboxesRequest{Template: page.Template, IdPrefix: page.ID, ParentId: page.Parent, Metadata: map[string]string{}, PageSize: shownRows}
	if page.State == "live" {
		req.States = slices.DeleteFunc(slices.Clone(controlplane.States), func(state string) bool { return state == "terminated" })
	} else if page.State != "" {
		req.States = []string{page.State}
	}
	for _, pair := range page.Metadata {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, fault.New(fault.InvalidArgument, "the metadata %.50q has no value", pair).Remedy("Write it as name=value.").On("metadata")
		}
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if other, twice := req.Metadata[key]; twice && other != value {
			return nil, fault.New(fault.InvalidArgument, "the metadata %.50q has two values", key).Remedy("A sandbox has only one.").On("metadata")
		}
		req.Metadata[key] = value
	}
	return req, nil
}
