package console

import (
	"net/http"
	"net/url"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
	"hutch.dev/hutch/web"
)

// enterPreview sends someone who is signed in back to a preview, with a grant.
func (c *console) enterPreview(v *visit) error {
	trip := controlplane.PreviewTrip{Label: v.FormValue("label"), State: v.FormValue("state"), Path: v.FormValue("path"), Agreed: v.Method == http.MethodPost}
	grant, err := c.Plane.GrantPreview(v.Context(), secret.New(c.cookieValue(v, sessionCookie)), trip)
	// These pages are a door, and have none of an org's navigation.
	bare := web.Frame{Title: v.frame.Title, Path: v.frame.Path}
	switch {
	case fault.Is(err, fault.ProviderRequired):
		return v.toProvider(err)
	case fault.Is(err, fault.VisitorDenied):
		c.fail(v, err)
		bare.Title = "This preview is not shared with you"
		again := controlplane.PreviewEntry + "?" + url.Values{"label": {trip.Label}, "state": {trip.State}, "path": {trip.Path}}.Encode()
		v.render(web.PreviewDenied(bare, v.frame.Error.Cause, v.frame.Who.GetEmail(), again))
	case err != nil:
		return err
	case grant.URL == "":
		v.render(web.EnterPreview(bare, grant.Origin, grant.OrgName, v.frame.Who.GetEmail(), []string{"label", trip.Label, "state", trip.State, "path", trip.Path}))
	case v.Method == http.MethodGet && v.Header.Get("Sec-Fetch-Site") != "same-origin":
		return v.redirect(grant.URL)
	default:
		// Not a redirect: the policy's form-action governs those after a form, such as the one for signing in.
		v.w.Header().Set("Refresh", "0; url="+grant.URL)
		v.render(web.LeavingForPreview(bare, grant.URL))
	}
	return nil
}
