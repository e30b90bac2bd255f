package console

import (
	"strconv"
	"strings"

	"github.com/go-chi/chi/v5"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) mountSSO(router chi.Router) {
	const title = "Single sign-on"
	router.Get("/sso", c.page(title, c.signedIn(c.sso)))
	for path, form := range map[string]struct {
		notice string
		change func(*visit) (*hutchv1.Sso, error)
	}{
		"/sso/provider": {"The provider is saved.", func(v *visit) (*hutchv1.Sso, error) {
			return c.Plane.SetProvider(v.Context(), v.who, &hutchv1.SetProviderRequest{
				Issuer: v.PostFormValue("issuer"), ClientId: v.PostFormValue("client_id"),
				ClientSecret: v.PostFormValue("client_secret"), GroupsClaim: v.PostFormValue("groups_claim"),
			})
		}},
		"/sso/provider/delete": {"The provider is removed.", func(v *visit) (*hutchv1.Sso, error) {
			return c.Plane.DeleteProvider(v.Context(), v.who, &hutchv1.DeleteProviderRequest{})
		}},
		"/sso/required": {"Saved.", func(v *visit) (*hutchv1.Sso, error) {
			return c.Plane.SetProviderRequired(v.Context(), v.who, &hutchv1.SetProviderRequiredRequest{Required: v.PostFormValue("required") != "false"})
		}},
		"/sso/roles": {"The roles are saved.", func(v *visit) (*hutchv1.Sso, error) {
			return c.Plane.SetGroupRoles(v.Context(), v.who, groupRolesOf(v))
		}},
		"/sso/domains": {"Now publish the domain's TXT record.", func(v *visit) (*hutchv1.Sso, error) {
			return c.Plane.AddDomain(v.Context(), v.who, &hutchv1.AddDomainRequest{Name: v.PostFormValue("domain")})
		}},
		"/sso/domains/verify": {"The domain is verified.", func(v *visit) (*hutchv1.Sso, error) {
			return c.Plane.VerifyDomain(v.Context(), v.who, &hutchv1.VerifyDomainRequest{Name: v.PostFormValue("domain")})
		}},
		"/sso/domains/remove": {"The domain is removed.", func(v *visit) (*hutchv1.Sso, error) {
			return c.Plane.RemoveDomain(v.Context(), v.who, &hutchv1.RemoveDomainRequest{Name: v.PostFormValue("domain")})
		}},
	} {
		router.Post(path, c.page(title, c.signedIn(func(v *visit) error {
			if _, err := form.change(v); err != nil {
				c.fail(v, err)
				return c.sso(v)
			}
			return v.done("/sso", "%s", form.notice)
		})))
	}
}

// groupRolesOf reads the form's numbered rows. One without a group is dropped.
func groupRolesOf(v *visit) *hutchv1.SetGroupRolesRequest {
	req := &hutchv1.SetGroupRolesRequest{DefaultRole: v.PostFormValue("default_role")}
	for i := 0; v.PostForm.Has("group" + strconv.Itoa(i)); i++ {
		if group := v.PostFormValue("group" + strconv.Itoa(i)); strings.TrimSpace(group) != "" {
			req.GroupRoles = append(req.GroupRoles, &hutchv1.GroupRole{Group: group, Role: v.PostFormValue("role" + strconv.Itoa(i))})
		}
	}
	return req
}

func (c *console) sso(v *visit) error {
	sso, err := c.Plane.GetSso(v.Context(), v.who, &hutchv1.GetSsoRequest{})
	if err != nil {
		return err
	}
	page := web.SSO{Sso: sso}
	if v.frame.Can("org.own") && sso.Issuer != "" {
		roles, err := c.Plane.ListRoles(v.Context(), v.who, &hutchv1.ListRolesRequest{})
		if err != nil {
			return err
		}
		for _, role := range roles.Roles {
			page.Roles = append(page.Roles, role.Name)
		}
	}
	v.render(web.SSOPage(v.frame, page))
	return nil
}
