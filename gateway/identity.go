package gateway

import (
	"net/http"

	"hutch.dev/hutch/controlplane"
	api "hutch.dev/hutch/proto/hutch/v1/hutchv1connect"
)

func (m mounter) mountIdentity() {
	p := m.plane
	unary(m, api.SsoServiceGetSsoProcedure, p.GetSso)
	unary(m, api.SsoServiceSetProviderProcedure, p.SetProvider)
	unary(m, api.SsoServiceDeleteProviderProcedure, p.DeleteProvider)
	unary(m, api.SsoServiceSetProviderRequiredProcedure, p.SetProviderRequired)
	unary(m, api.SsoServiceSetGroupRolesProcedure, p.SetGroupRoles)
	unary(m, api.SsoServiceAddDomainProcedure, p.AddDomain)
	unary(m, api.SsoServiceVerifyDomainProcedure, p.VerifyDomain)
	unary(m, api.SsoServiceRemoveDomainProcedure, p.RemoveDomain)
	unary(m, api.LoginServiceEndLoginProcedure, p.EndLogin)
}

// mountLogin has the calls that get a credential, and so take none.
func (m mounter) mountLogin() {
	unary(m, api.LoginServiceStartLoginProcedure, m.plane.StartLogin)
	unary(m, api.LoginServicePollLoginProcedure, m.plane.PollLogin)
}

// maxAnonymous is all that is read from a caller who has no credential.
const maxAnonymous = 8 << 10

func (g *gateway) anonymous(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, id := controlplane.WithRequestID(g.plane.WithClient(r.Context(), r))
		w.Header().Set(RequestIDHeader, id)
		r.Body = http.MaxBytesReader(w, r.Body, maxAnonymous)
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}
