package e2e

import (
	"maps"

	"hutch.dev/hutch/controlplane"
)

func init() {
	const service, operate = "POST /hutch.v1.JoinService/", controlplane.Operate
	// TestJoinTokens, in e2e/survival, has what it refuses.
	openRoutes = append(openRoutes, "POST /v1/nodes/join")
	maps.Copy(apiRoutes, map[string]route{
		service + "CreateJoinToken":   {needs: operate, body: `{"maxTier": "kernel"}`},
		service + "ListJoinTokens":    {needs: operate, body: `{}`},
		service + "WithdrawJoinToken": {needs: operate, refusal: "credential_not_found", body: `{"id": "absent"}`},
		service + "RevokeNode":        {needs: operate, refusal: "node_not_found", body: `{"name": "absent"}`},
		service + "RemoveNode":        {needs: operate, refusal: "node_not_found", body: `{"name": "absent"}`},
	})
	maps.Copy(pageRoutes, map[string]route{
		"GET /operator/join-tokens":           {needs: operate},
		"POST /operator/join-tokens":          {needs: operate, body: "max_tier=kernel"},
		"POST /operator/join-tokens/withdraw": {needs: operate, refusal: "credential_not_found", body: "id=absent"},
		"POST /operator/nodes/{node}/revoke":  {needs: operate, refusal: "node_not_found", path: "/operator/nodes/absent/revoke"},
		"POST /operator/nodes/{node}/remove":  {needs: operate, refusal: "node_not_found", path: "/operator/nodes/absent/remove"},
	})
}
