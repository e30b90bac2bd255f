package e2e

import "maps"

func init() {
	const at = "/sandboxes/$SANDBOX"
	maps.Copy(pageRoutes, map[string]route{
		"GET /sandboxes/{id}/previews":       {needs: "sandbox.read", names: true, path: at + "/previews"},
		"POST /sandboxes/{id}/expose":        {needs: "process.exec", names: true, path: at + "/expose", body: "port=3000"},
		"POST /sandboxes/{id}/unexpose":      {needs: "process.exec", names: true, refusal: "preview_not_found", path: at + "/unexpose", body: "port=1"},
		"POST /sandboxes/{id}/links":         {needs: "process.exec", names: true, refusal: "preview_not_found", path: at + "/links", body: "ports=1&lifetime_seconds=60"},
		"POST /sandboxes/{id}/links/revoke":  {needs: "process.exec", names: true, refusal: "preview_link_not_found", path: at + "/links/revoke", body: "link=absent"},
		"GET /previews":                      {},
		"POST /previews/sharing":             {needs: "org.manage", wide: true, body: "forbidden_shares=public"},
		"POST /previews/forward-auth":        {needs: "org.manage", wide: true, body: "url=https://auth.example.com"},
		"POST /previews/forward-auth/delete": {needs: "org.manage", wide: true},
		"POST /previews/rotate":              {needs: "org.manage", wide: true, body: "overlap_seconds=0"},
	})
}
