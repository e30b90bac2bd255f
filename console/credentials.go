package console

import (
	"slices"
	"strconv"
	"time"

	"github.com/go-chi/chi/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

// credentialPages are the pages of keys, or those of personal tokens.
type credentialPages struct {
	*console
	kind, path, title string
	manage            controlplane.Permission
}

func (c *console) mountCredentials(router chi.Router) {
	for _, p := range []credentialPages{
		{c, controlplane.KindKey, "/keys", "API keys", controlplane.KeysManage},
		{c, controlplane.KindToken, "/tokens", "Personal tokens", controlplane.TokensManage},
	} {
		router.Get(p.path, c.page(p.title, c.signedIn(p.list)))
		router.Post(p.path, c.page(p.title, c.signedIn(p.create)))
		router.Post(p.path+"/{id}/rotate", c.page(p.title, c.signedIn(p.rotate)))
		router.Post(p.path+"/{id}/revoke", c.page(p.title, c.signedIn(p.revoke)))
	}
}

func (p credentialPages) list(v *visit) error {
	return p.show(v, web.Credentials{Rotating: v.FormValue("rotate")})
}

func (p credentialPages) show(v *visit, page web.Credentials) error {
	list, err := p.Plane.ListCredentials(v.Context(), v.who, &hutchv1.ListCredentialsRequest{Kind: p.kind, PageToken: v.FormValue("page")})
	if err != nil {
		if page.Secret == "" {
			return err
		}
		list = &hutchv1.ListCredentialsResponse{} // The secret can't be shown another time.
	}
	v.frame.Path, page.PageToken = p.path, v.FormValue("page")
	page.Noun, page.List, page.NextURL, page.APIURL = p.kind, list, v.nextURL(list.NextPageToken), p.PublicURL
	page.Suspended, page.PreviewHost = v.who.KeySuspended, p.Plane.PreviewDomain().Host()
	page.RotatesAny = v.who.CanEverywhere(controlplane.SecretsManage)
	if page.Scopes = v.who.Grantable(controlplane.KindKey); v.who.Can(p.manage) {
		page.Grantable = v.who.Grantable(p.kind)
	}
	v.render(web.CredentialList(v.frame, page))
	return nil
}

// showNew shows a secret that has just been made, or why none was.
func (p credentialPages) showNew(v *visit, page web.Credentials, res *hutchv1.CreateCredentialResponse, err error) error {
	if err != nil {
		p.fail(v, err)
		return p.show(v, page)
	}
	return p.show(v, web.Credentials{Secret: res.Secret})
}

func (p credentialPages) create(v *visit) error {
	res, err := p.issue(v)
	return p.showNew(v, web.Credentials{}, res, err)
}

func (p credentialPages) issue(v *visit) (*hutchv1.CreateCredentialResponse, error) {
	req, expiry := &hutchv1.CreateCredentialRequest{Kind: p.kind, Name: v.PostFormValue("name"), Scopes: v.PostForm["scope"]}, v.PostFormValue("expiry")
	// To the API, no scopes means the default ones.
	if len(req.Scopes) == 0 {
		return nil, fault.New(fault.InvalidArgument, "no scope is ticked").On("scope").Remedy("Tick at least one.")
	} else if !slices.Contains(web.ExpiryChoices, expiry) {
		return nil, fault.New(fault.InvalidArgument, "the expiry is not one of the choices").On("expiry")
	}
	if days, err := strconv.Atoi(expiry); err == nil {
		// To the hour, so that the form is the same request when it is sent again after an approval.
		req.ExpiresAt = timestamppb.New(time.Now().Truncate(time.Hour).Add(time.Hour).AddDate(0, 0, days))
	}
	return change(v, p.Plane.CreateCredential, req)
}

func (p credentialPages) rotate(v *visit) error {
	req := &hutchv1.RotateCredentialRequest{Kind: p.kind, Id: chi.URLParam(v.Request, "id")}
	overlap, err := v.number("overlap")
	if err != nil {
		return err
	} else if overlap != nil {
		req.OverlapSeconds = *overlap
	}
	res, err := change(v, p.Plane.RotateCredential, req)
	return p.showNew(v, web.Credentials{Rotating: req.Id}, res, err)
}

func (p credentialPages) revoke(v *visit) error {
	revoked, err := p.Plane.RevokeCredential(v.Context(), v.who, &hutchv1.RevokeCredentialRequest{Kind: p.kind, Id: chi.URLParam(v.Request, "id")})
	if err != nil {
		return err
	}
	return v.done(p.path, "Revoked %s.", revoked.Name)
}
