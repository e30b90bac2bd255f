package console

import (
	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
)

func (c *console) mountTeam(router chi.Router) {
	for _, p := range []credentialPages{
		{c, controlplane.KindKey, "/keys", "API keys", controlplane.KeysManage},
		{c, controlplane.KindToken, "/tokens", "Personal tokens", controlplane.TokensManage},
	} {
		router.Get(p.path, c.page(p.title, c.signedIn(p.list)))
		router.Post(p.path, c.page(p.title, c.signedIn(p.create)))
		router.Post(p.path+"/{id}/revoke", c.page(p.title, c.signedIn(p.revoke)))
	}
}
