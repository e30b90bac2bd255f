package e2e

import (
	"maps"

	"hutch.dev/hutch/controlplane"
)

func init() {
	// Other tests need the one node open, so the changes are to one that is absent. e2e/survival has them on real ones.
	const service, operate, absent = "POST /hutch.v1.FleetService/", controlplane.Operate, `{"name": "absent"}`
	maps.Copy(apiRoutes, map[string]route{
		service + "ListNodes":    {needs: operate, body: `{}`},
		service + "GetNode":      {needs: operate, body: `{"name": "dev"}`},
		service + "UpdateNode":   {needs: operate, body: `{"name": "dev", "unlabel": ["absent"]}`},
		service + "UncordonNode": {needs: operate, body: `{"name": "dev"}`},
		service + "CordonNode":   {needs: operate, refusal: "node_not_found", body: absent},
		service + "DrainNode":    {needs: operate, refusal: "node_not_found", body: absent},
	})
	maps.Copy(pageRoutes, map[string]route{
		"GET /operator/nodes":                    {needs: operate},
		"GET /operator/nodes/{node}":             {needs: operate, path: "/operator/nodes/dev"},
		"POST /operator/nodes/{node}/cap":        {needs: operate, path: "/operator/nodes/dev/cap", body: "cap="},
		"POST /operator/nodes/{node}/labels":     {needs: operate, path: "/operator/nodes/dev/labels", body: "remove=absent"},
		"POST /operator/nodes/{node}/dedication": {needs: operate, path: "/operator/nodes/dev/dedication", body: "org="},
		"POST /operator/nodes/{node}/uncordon":   {needs: operate, path: "/operator/nodes/dev/uncordon"},
		"POST /operator/nodes/{node}/cordon":     {needs: operate, refusal: "node_not_found", path: "/operator/nodes/absent/cordon"},
		"POST /operator/nodes/{node}/drain":      {needs: operate, refusal: "node_not_found", path: "/operator/nodes/absent/drain"},
	})
}
