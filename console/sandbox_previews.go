package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) sandboxPreviews(v *visit) error { return c.showPreviews(v, nil) }

// showPreviews also shows a link that has just been made, which can't be shown another time.
func (c *console) showPreviews(v *visit, made *hutchv1.PreviewLink) error {
	page, err := c.readPreviews(v)
	if err != nil && made != nil {
		c.fail(v, err)
		v.render(web.NewLinkPage(v.frame, made))
		return nil
	} else if err != nil {
		return err
	}
	page.Made = made
	v.render(web.SandboxPreviewsPage(v.frame, page))
	return nil
}

func (c *console) readPreviews(v *visit) (page web.SandboxPreviews, _ error) {
	tab, ctx, err := c.openTab(v, "previews")
	if err != nil {
		return page, err
	}
	v.w.Header().Del("Hx-Refresh") // It would lose what is being typed into the form.
	page = web.SandboxPreviews{Sandbox: tab, Shares: controlplane.Shares, Editing: v.FormValue("edit")}
	if page.EndReason != "" {
		return page, nil
	}
	if page.Settings, err = c.Plane.GetPreviewSettings(ctx, v.who, &hutchv1.GetPreviewSettingsRequest{}); err != nil {
		return page, err
	}
	page.CanUse = v.who.Can(controlplane.ProcessExec)
	if page.Settings.BaseUrl == "" {
		return page, nil
	}
	previews, err := c.Plane.ListPreviews(ctx, v.who, &hutchv1.ListPreviewsRequest{SandboxId: page.Id})
	if err != nil {
		return page, err
	}
	links, err := c.Plane.ListPreviewLinks(ctx, v.who, &hutchv1.ListPreviewLinksRequest{SandboxId: page.Id})
	page.Previews, page.Links = previews.Previews, links.GetLinks()
	return page, err
}

func (c *console) expose(v *visit) error {
	req, err := c.exposeRequest(v)
	var preview *hutchv1.Preview
	if err == nil {
		preview, err = change(v, c.Plane.Expose, req)
	}
	switch {
	case err != nil:
		return c.backTo(v, "previews", err)
	case preview.Link != nil:
		v.Form.Del("edit")
		return c.showPreviews(v, preview.Link)
	}
	return v.done(v.tabURL("previews"), "Port %d is exposed, with the share %s.", preview.Port, preview.Share)
}

func (c *console) exposeRequest(v *visit) (*hutchv1.ExposeRequest, error) {
	port, portErr := v.requiredNumber("port")
	req := &hutchv1.ExposeRequest{
		SandboxId: v.sandboxID(), Port: port, Share: v.word("share"), Networks: v.words("networks"), Audience: v.words("audience"),
		Label: v.word("label"), KeepHost: v.PostForm.Has("keep_host"), Http2: v.PostForm.Has("http2"), ServiceWorkers: v.PostForm.Has("service_workers"),
	}
	var lifetimeErr error
	if req.Share == "link" && v.PostForm.Has("link_seconds") {
		req.LinkSeconds, lifetimeErr = v.requiredNumber("link_seconds")
	}
	if err := cmp.Or(portErr, lifetimeErr); err != nil || v.PostForm.Has("edit") || !v.who.Can(controlplane.ProcessExec) {
		return req, err
	}
	// The empty form must not replace an audience that its sender hasn't seen.
	list, err := c.Plane.ListPreviews(controlplane.AsRefresh(v.Context()), v.who, &hutchv1.ListPreviewsRequest{SandboxId: req.SandboxId})
	if slices.ContainsFunc(list.GetPreviews(), func(p *hutchv1.Preview) bool { return p.Port == port }) {
		err = fault.New(fault.InvalidArgument, "port %d is exposed already", port).Remedy("Use Change in its row.").On("port")
	}
	return req, err
}

func (c *console) unexpose(v *visit) error {
	port, err := v.requiredNumber("port")
	if err == nil {
		_, err = change(v, c.Plane.Unexpose, &hutchv1.UnexposeRequest{SandboxId: v.sandboxID(), Port: port})
	}
	if err != nil {
		return c.backTo(v, "previews", err)
	} else if port == controlplane.EveryPort {
		return v.done(v.tabURL("previews"), "Only the ports that you expose have a URL now.")
	}
	return v.done(v.tabURL("previews"), "Port %d is no longer exposed.", port)
}

func (c *console) createPreviewLink(v *visit) error {
	lifetime, err := v.requiredNumber("lifetime_seconds")
	req := &hutchv1.CreatePreviewLinkRequest{SandboxId: v.sandboxID(), LifetimeSeconds: lifetime}
	for _, text := range v.PostForm["ports"] {
		port, unreadable := strconv.ParseInt(text, 10, 32)
		if req.Ports = append(req.Ports, int32(port)); unreadable != nil {
			err = fault.New(fault.InvalidArgument, "%.20q is not a port", text).On("ports")
		}
	}
	if len(req.Ports) == 0 {
		err = fault.New(fault.InvalidArgument, "no port is ticked").Remedy("Tick at least one.").On("ports")
	}
	var link *hutchv1.PreviewLink
	if err == nil {
		link, err = change(v, c.Plane.CreatePreviewLink, req)
	}
	if err != nil {
		return c.backTo(v, "previews", err)
	}
	return c.showPreviews(v, link)
}

func (c *console) revokePreviewLink(v *visit) error {
	_, err := change(v, c.Plane.RevokePreviewLink, &hutchv1.RevokePreviewLinkRequest{SandboxId: v.sandboxID(), LinkId: v.PostFormValue("link")})
	if err != nil {
		return c.backTo(v, "previews", err)
	}
	return v.done(v.tabURL("previews"), "The link is revoked.")
}

func (v *visit) requiredNumber(name string) (int32, error) {
	n, err := v.number(name)
	if n == nil {
		return 0, cmp.Or[error](err, fault.New(fault.InvalidArgument, "%s is empty", name).On(name))
	}
	return *n, nil
}

// words returns the items of a field that has lines, spaces or commas between them.
func (v *visit) words(field string) []string {
	return strings.Fields(strings.NewReplacer(",", " ", "\uFEFF", " ").Replace(v.PostFormValue(field)))
}
