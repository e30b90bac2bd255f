package console

import (
	"strings"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) mountPreviewSettings(router chi.Router) {
	const title = "Previews"
	router.Get("/previews", c.page(title, c.signedIn(c.previewSettings)))
	for path, form := range map[string]struct {
		notice string
		change func(*visit) error
	}{
		"/previews/sharing":             {"Saved. It holds for open previews too.", c.setPreviewSharing},
		"/previews/forward-auth":        {"Your proxy now says who visitors are.", c.setForwardAuth},
		"/previews/forward-auth/delete": {"Visitors sign in to Hutch again.", c.deleteForwardAuth},
		"/previews/rotate":              {"The org has a new key.", c.rotatePreviewKey},
	} {
		router.Post(path, c.page(title, c.signedIn(func(v *visit) error {
			if err := form.change(v); err != nil {
				c.fail(v, err)
				return c.previewSettings(v)
			}
			return v.done("/previews", "%s", form.notice)
		})))
	}
}

func (c *console) previewSettings(v *visit) error {
	settings, err := c.Plane.GetPreviewSettings(v.Context(), v.who, &hutchv1.GetPreviewSettingsRequest{})
	if err != nil {
		return err
	}
	v.frame.Path = "/previews"
	v.render(web.PreviewSettingsPage(v.frame, web.PreviewSettings{PreviewSettings: settings, Shares: controlplane.Shares}))
	return nil
}

// editPreviewSettings changes some, and keeps the others as they are now rather than as the page had them.
func (c *console) editPreviewSettings(v *visit, edit func(*hutchv1.SetPreviewSettingsRequest)) error {
	now, err := c.Plane.GetPreviewSettings(controlplane.AsRefresh(v.Context()), v.who, &hutchv1.GetPreviewSettingsRequest{})
	if err != nil {
		return err
	}
	req := &hutchv1.SetPreviewSettingsRequest{ForbiddenShares: now.ForbiddenShares, FrameOrigins: now.FrameOrigins, ForwardAuth: now.ForwardAuth}
	edit(req)
	_, err = change(v, c.Plane.SetPreviewSettings, req)
	return err
}

func (c *console) setPreviewSharing(v *visit) error {
	return c.editPreviewSettings(v, func(req *hutchv1.SetPreviewSettingsRequest) {
		req.ForbiddenShares, req.FrameOrigins = v.PostForm["forbidden_shares"], v.words("frame_origins")
	})
}

func (c *console) setForwardAuth(v *visit) error {
	auth := &hutchv1.ForwardAuth{
		Url: strings.TrimSpace(v.PostFormValue("url")), EmailHeader: strings.TrimSpace(v.PostFormValue("email_header")),
		Headers: v.words("headers"), Cookies: v.words("cookies"),
	}
	if auth.Url == "" {
		return fault.New(fault.InvalidArgument, "the URL is empty").On("url")
	}
	return c.editPreviewSettings(v, func(req *hutchv1.SetPreviewSettingsRequest) { req.ForwardAuth = auth })
}

func (c *console) deleteForwardAuth(v *visit) error {
	return c.editPreviewSettings(v, func(req *hutchv1.SetPreviewSettingsRequest) { req.ForwardAuth = nil })
}

func (c *console) rotatePreviewKey(v *visit) error {
	overlap, err := v.requiredNumber("overlap_seconds")
	if err == nil {
		_, err = change(v, c.Plane.RotatePreviewKey, &hutchv1.RotatePreviewKeyRequest{OverlapSeconds: overlap})
	}
	return err
}
