package e2e

import "maps"

// These requests are no WebSockets. e2e/ssh uses the streams.
func init() {
	maps.Copy(apiRoutes, map[string]route{
		"GET /v1/sandboxes/{id}/ports/{port}": {needs: "process.exec", names: true, refusal: "port_closed", path: "/v1/sandboxes/$SANDBOX/ports/1"},
		"GET /v1/sandboxes/{id}/ssh":          {needs: "process.exec", names: true, refusal: "invalid_argument", path: "/v1/sandboxes/$SANDBOX/ssh"},
		"GET /v1/sandboxes/{id}/ssh/host-key": {needs: "process.exec", names: true, path: "/v1/sandboxes/$SANDBOX/ssh/host-key"},
	})
}
