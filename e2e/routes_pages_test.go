package e2e

import "maps"

func init() {
	const service, build = "POST /hutch.v1.TemplateService/", `{"buildId": "$BUILD"}`
	maps.Copy(apiRoutes, map[string]route{
		service + "StartBuild":   {needs: "templates.write", also: "sandbox.create", body: `{"name": "detached", "template": "absent"}`},
		service + "ListBuilds":   {needs: "templates.read", body: `{}`},
		service + "GetBuild":     {needs: "templates.read", names: true, body: build},
		service + "ReadBuildLog": {needs: "templates.read", names: true, body: build},
		service + "CancelBuild":  {needs: "templates.write", names: true, body: build},
	})
	maps.Copy(pageRoutes, map[string]route{
		"GET /approvals/count":                  {},
		"GET /templates/builds":                 {needs: "templates.read"},
		"GET /templates/builds/{build}":         {needs: "templates.read", names: true, path: "/templates/builds/$BUILD"},
		"POST /templates/builds/{build}/cancel": {needs: "templates.write", names: true, path: "/templates/builds/$BUILD/cancel"},
		"POST /workspaces/restore":              {needs: "files.write", names: true, body: "workspace=$OWN&revision=$REVISION"},
		"POST /workspaces/delete":               {needs: "files.write", names: true, body: "workspace=$OWN"},
	})
}
