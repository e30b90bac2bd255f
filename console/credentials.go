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

func (p credentialPages) list(v *visit) error { return p.show(v, p.blankForm(v)) }

func (p credentialPages) blankForm(v *visit) web.Credentials {
	return web.Credentials{Scopes: v.who.Grantable(controlplane.KindKey)}
}

func (p credentialPages) show(v *visit, page web.Credentials) error {
	list, err := p.Plane.ListCredentials(v.Context(), v.who, &hutchv1.ListCredentialsRequest{Kind: p.kind, PageToken: v.FormValue("page")})
	if err != nil {
		if page.Secret == "" {
			return err
		}
		list = &hutchv1.ListCredentialsResponse{} // The secret can't be shown another time.
	}
	page.Noun, page.List, page.NextURL, page.APIURL = p.kind, list, v.nextURL(list.NextPageToken), p.PublicURL
	if v.who.Can(p.manage) {
		page.Grantable = v.who.Grantable(p.kind)
	}
	v.render(web.CredentialList(v.frame, page))
	return nil
}

func (p credentialPages) create(v *visit) error {
	form := web.Credentials{Name: v.PostFormValue("name"), ExpiryDays: v.PostFormValue("expiry"), Scopes: v.PostForm["scope"]}
	secret, err := p.issue(v, form)
	if err != nil {
		p.fail(v, err)
		return p.show(v, form)
	}
	form = p.blankForm(v)
	form.Secret = secret
	return p.show(v, form)
}

func (p credentialPages) issue(v *visit, form web.Credentials) (string, error) {
	// To the API, no scopes means the default ones.
	if len(form.Scopes) == 0 {
		return "", fault.New(fault.InvalidArgument, "no scope is ticked").Remedy("Tick at least one.")
	}
	if !slices.Contains(web.ExpiryChoices, form.ExpiryDays) {
		return "", fault.New(fault.InvalidArgument, "the expiry is not one of the choices")
	}
	req := &hutchv1.CreateCredentialRequest{Kind: p.kind, Name: form.Name, Scopes: form.Scopes}
	if days, err := strconv.Atoi(form.ExpiryDays); err == nil {
		req.ExpiresAt = timestamppb.New(time.Now().AddDate(0, 0, days))
	}
	res, err := p.Plane.CreateCredential(v.Context(), v.who, req)
	return res.GetSecret(), err
}

func (p credentialPages) revoke(v *visit) error {
	_, err := p.Plane.RevokeCredential(v.Context(), v.who, &hutchv1.RevokeCredentialRequest{Kind: p.kind, Id: chi.URLParam(v.Request, "id")})
	if err != nil {
		return err
	}
	return v.redirect(p.path)
}
