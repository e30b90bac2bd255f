package e2e

import "maps"

func init() {
	maps.Copy(apiRoutes, map[string]route{
		"POST /hutch.v1.SandboxService/GetMetrics":   {needs: "sandbox.read", names: true, body: `{"sandboxId": "$SANDBOX"}`},
		"POST /hutch.v1.SandboxService/ListTimeline": {needs: "sandbox.read", names: true, body: `{"sandboxId": "$SANDBOX"}`},
	})
	const at = "/sandboxes/$SANDBOX"
	maps.Copy(pageRoutes, map[string]route{
		"GET /start":                    {},
		"POST /start":                   {needs: "sandbox.create", body: "key=$OWN"},
		"GET /sandboxes/new":            {needs: "sandbox.create"},
		"POST /sandboxes/new":           {needs: "sandbox.create", body: "timeout_seconds=1&on_timeout=terminate"},
		"GET /sandboxes/{id}/timeline":  {needs: "sandbox.read", names: true, path: at + "/timeline"},
		"GET /sandboxes/{id}/network":   {needs: "sandbox.read", names: true, path: at + "/network"},
		"POST /sandboxes/{id}/allow":    {needs: "sandbox.manage", names: true, path: at + "/allow", body: "allow=example.com"},
		"GET /sandboxes/{id}/terminal":  {needs: "process.exec", also: "process.read", names: true, path: at + "/terminal"},
		"GET /sandboxes/{id}/processes": {needs: "process.read", also: "sandbox.read", names: true, path: at + "/processes"},
		"POST /sandboxes/{id}/signal":   {needs: "process.exec", names: true, path: at + "/signal?process=p", body: "signal=SIGKILL"},
		"GET /sandboxes/{id}/files":     {needs: "files.read", also: "sandbox.read", names: true, path: at + "/files?path=dir"},
		"GET /sandboxes/{id}/file":      {needs: "files.read", names: true, path: at + "/file?path=dir/file"},
		"PUT /sandboxes/{id}/file":      {needs: "files.write", names: true, path: at + "/file?path=dir/file", body: "x"},
		"POST /sandboxes/{id}/mkdir":    {needs: "files.write", names: true, path: at + "/mkdir?path=dir", body: "name=new"},
		"POST /sandboxes/{id}/remove":   {needs: "files.write", names: true, path: at + "/remove?path=dir&name=file"},
	})
}
