package e2e

import "maps"

// The target's build has no id here. TestBuildsAreAProjectsOwn, in e2e/images, aims these at one that another org or project has.
func init() {
	const service, id = "POST /hutch.v1.TemplateService/", "aaaaaaaaaaaaaaaaaaaaaaaaaa"
	const absent = `{"buildId": "` + id + `"}`
	maps.Copy(apiRoutes, map[string]route{
		service + "StartBuild":   {needs: "templates.write", also: "sandbox.create", body: `{"name": "detached", "template": "absent"}`},
		service + "ListBuilds":   {needs: "templates.read", body: `{}`},
		service + "GetBuild":     {needs: "templates.read", refusal: "template_not_found", body: absent},
		service + "ReadBuildLog": {needs: "templates.read", refusal: "template_not_found", body: absent},
		service + "CancelBuild":  {needs: "templates.write", refusal: "template_not_found", body: absent},
	})
	maps.Copy(pageRoutes, map[string]route{
		"GET /approvals/count":                  {},
		"GET /templates/builds":                 {needs: "templates.read"},
		"GET /templates/builds/{build}":         {needs: "templates.read", refusal: "template_not_found", path: "/templates/builds/" + id},
		"POST /templates/builds/{build}/cancel": {needs: "templates.write", refusal: "template_not_found", path: "/templates/builds/" + id + "/cancel"},
		"POST /workspaces/restore":              {needs: "files.write", names: true, body: "workspace=$OWN&revision=$REVISION"},
		"POST /workspaces/delete":               {needs: "files.write", names: true, body: "workspace=$OWN"},
	})
}
