package console

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/controlplane"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) secrets(v *visit) error { return c.showSecrets(v, web.Secrets{}) }

func (c *console) showSecrets(v *visit, page web.Secrets) error {
	list, err := c.Plane.ListSecrets(v.Context(), v.who, &hutchv1.ListSecretsRequest{})
	if err != nil {
		return err
	}
	page.List, page.RedirectURI = list.Secrets, c.PublicURL+controlplane.OAuthCallback
	page.CanManageOrg = v.who.CanEverywhere(controlplane.SecretsManage)
	if page.Form == nil {
		page.Form = find(list, v.FormValue("edit"), v.FormValue("scope"))
	}
	v.frame.Path = "/secrets"
	v.render(web.SecretList(v.frame, page))
	return nil
}

func find(list *hutchv1.ListSecretsResponse, name, scope string) *hutchv1.Secret {
	if i := slices.IndexFunc(list.GetSecrets(), func(s *hutchv1.Secret) bool { return s.Name == name && s.Scope == scope }); i >= 0 {
		return list.Secrets[i]
	}
	return nil
}

// backToSecrets follows a change. The form keeps what it held, unless that was a value.
func (c *console) backToSecrets(v *visit, form *hutchv1.Secret, err error, done string) error {
	if err != nil {
		c.fail(v, err)
		return c.showSecrets(v, web.Secrets{Form: form})
	}
	return v.done("/secrets", "The secret is %s.", done)
}

func (c *console) putSecret(v *visit) error {
	field := func(name string) string { return strings.TrimSpace(v.PostFormValue(name)) }
	form := &hutchv1.Secret{
		Name: field("name"), Scope: field("scope"),
		Policy: &hutchv1.SecretPolicy{Mode: field("mode"), Hosts: v.lines("hosts"), Headers: v.lines("headers"), Query: v.lines("query"), Keys: v.lines("keys")},
		Oauth: &hutchv1.OAuthClient{
			AuthorizationUrl: field("authorization_url"), TokenUrl: field("token_url"), RevocationUrl: field("revocation_url"),
			ClientId: field("client_id"), Scopes: strings.Fields(field("scopes")),
		},
	}
	// A browser sends line breaks as CRLF.
	req := &hutchv1.PutSecretRequest{Name: form.Name, Scope: form.Scope, Policy: form.Policy, Value: strings.ReplaceAll(field("value"), "\r\n", "\n")}
	if proto.Size(form.Oauth) == 0 {
		form.Oauth = nil
	} else if list, _ := c.Plane.ListSecrets(v.Context(), v.who, &hutchv1.ListSecretsRequest{}); field("client_secret") != "" ||
		!proto.Equal(form.Oauth, find(list, form.Name, form.Scope).GetOauth()) {
		// Settings that are as they were are left alone, and the client's secret with them.
		req.Oauth = proto.CloneOf(form.Oauth)
		req.Oauth.ClientSecret = field("client_secret")
	}
	_, err := change(v, c.Plane.PutSecret, req)
	return c.backToSecrets(v, form, err, "saved")
}

func (c *console) deleteSecret(v *visit) error {
	_, err := change(v, c.Plane.DeleteSecret, &hutchv1.DeleteSecretRequest{Name: v.PostFormValue("name"), Scope: v.PostFormValue("scope")})
	return c.backToSecrets(v, nil, err, "deleted")
}

func (c *console) disconnectSecret(v *visit) error {
	_, err := change(v, c.Plane.DisconnectSecret, &hutchv1.DisconnectSecretRequest{Name: v.PostFormValue("name"), Scope: v.PostFormValue("scope")})
	return c.backToSecrets(v, nil, err, "disconnected")
}

// connectSecret shows a link, as the content security policy lets no form lead to another site.
func (c *console) connectSecret(v *visit) error {
	res, err := change(v, c.Plane.ConnectSecret, &hutchv1.ConnectSecretRequest{Name: v.PostFormValue("name"), Scope: v.PostFormValue("scope")})
	if err != nil {
		return c.backToSecrets(v, nil, err, "")
	}
	return c.showSecrets(v, web.Secrets{ConnectURL: res.AuthorizationUrl})
}

func (c *console) finishConnecting(v *visit) error {
	return c.backToSecrets(v, nil, c.Plane.FinishConnecting(v.Context(), v.who, v.URL.Query()), "connected")
}
