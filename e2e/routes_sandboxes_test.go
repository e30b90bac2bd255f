package e2e

import "maps"

func init() {
	maps.Copy(apiRoutes, map[string]route{
		"POST /hutch.v1.SandboxService/GetMetrics":   {needs: "sandbox.read", names: true, body: `{"sandboxId": "$SANDBOX"}`},
		"POST /hutch.v1.SandboxService/ListTimeline": {needs: "sandbox.read", names: true, body: `{"sandboxId": "$SANDBOX"}`},
	})
}
