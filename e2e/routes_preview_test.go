package e2e

import "maps"

// The target has no port exposed. e2e/preview tries who gets into one.
func init() {
	const service, sandbox = "POST /hutch.v1.PreviewService/", `{"sandboxId": "$SANDBOX"}`
	maps.Copy(apiRoutes, map[string]route{
		service + "Expose":             {needs: "process.exec", names: true, body: inSandbox + `"port": 3000}`},
		service + "ListPreviews":       {needs: "sandbox.read", names: true, body: sandbox},
		service + "Unexpose":           {needs: "process.exec", names: true, refusal: "preview_not_found", body: inSandbox + `"port": 1}`},
		service + "CreatePreviewLink":  {needs: "process.exec", names: true, refusal: "preview_not_found", body: inSandbox + `"ports": [1]}`},
		service + "ListPreviewLinks":   {needs: "sandbox.read", names: true, body: sandbox},
		service + "RevokePreviewLink":  {needs: "process.exec", names: true, refusal: "preview_link_not_found", body: inSandbox + `"linkId": "absent"}`},
		service + "GetPreviewSettings": {body: `{}`},
		service + "SetPreviewSettings": {needs: "org.manage", wide: true, body: `{}`},
		service + "RotatePreviewKey":   {needs: "org.manage", wide: true, body: `{}`},
	})
	openRoutes = append(openRoutes, "GET /previews/enter", "POST /previews/enter")
}
