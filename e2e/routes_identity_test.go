package e2e

import "maps"

// These tests have no network, so the target has no provider. e2e/identity carries the routes out, the open ones too.
func init() {
	const sso, login = "POST /hutch.v1.SsoService/", "POST /hutch.v1.LoginService/"
	maps.Copy(apiRoutes, map[string]route{
		sso + "GetSso":              {needs: "org.manage", body: `{}`},
		sso + "SetProvider":         {needs: "org.own", refusal: "invalid_argument", body: `{"issuer": "nowhere", "clientId": "c"}`},
		sso + "DeleteProvider":      {needs: "org.own", refusal: "provider_not_found", body: `{}`},
		sso + "SetProviderRequired": {needs: "org.own", refusal: "provider_not_found", body: `{"required": true}`},
		sso + "SetGroupRoles":       {needs: "org.own", refusal: "provider_not_found", body: `{"defaultRole": "viewer"}`},
		sso + "AddDomain":           {needs: "org.own", body: `{"name": "example.com"}`},
		sso + "VerifyDomain":        {needs: "org.own", refusal: "domain_not_found", body: `{"name": "absent.example"}`},
		sso + "RemoveDomain":        {needs: "org.own", refusal: "domain_not_found", body: `{"name": "absent.example"}`},
	})
	maps.Copy(pageRoutes, map[string]route{
		"GET /sso":                  {needs: "org.manage"},
		"POST /sso/provider":        {needs: "org.own", refusal: "invalid_argument", body: "issuer=nowhere&client_id=c"},
		"POST /sso/provider/delete": {needs: "org.own", refusal: "provider_not_found"},
		"POST /sso/required":        {needs: "org.own", refusal: "provider_not_found", body: "required=true"},
		"POST /sso/roles":           {needs: "org.own", refusal: "provider_not_found", body: "default_role=viewer"},
		"POST /sso/domains":         {needs: "org.own", body: "domain=example.com"},
		"POST /sso/domains/verify":  {needs: "org.own", refusal: "domain_not_found", body: "domain=absent.example"},
		"POST /sso/domains/remove":  {needs: "org.own", refusal: "domain_not_found", body: "domain=absent.example"},
	})
	openRoutes = append(openRoutes, login+"StartLogin", login+"PollLogin", login+"EndLogin", "GET /cli", "POST /cli",
		"GET /signin/code", "POST /signin/code", "GET /signin/sso", "POST /signin/sso", "GET /signin/callback", "GET /signin/callback/{org}",
		"GET /forgot", "POST /forgot", "GET /reset", "POST /reset", "GET /verify", "POST /verify",
		"GET /account", "POST /account/verify", "POST /account/password", "POST /account/unlink", "POST /account/sessions/end", "POST /account/sessions/end-others",
		"GET /account/two-step", "POST /account/two-step", "POST /account/two-step/begin", "POST /account/two-step/codes", "POST /account/two-step/off")
}
