package e2e

// e2bRoute is how to aim one of the routes for E2B's clients at a target.
type e2bRoute struct {
	name, needs string
	// path has the route's own where it is empty, with the target's ids.
	path, body string
	// anyones means that it names nothing of the target's, and acts on the caller's own project.
	anyones bool
	// ofOrg means that all of an org's projects share what it names.
	ofOrg bool
	// refusal is what even the owner gets, from behind every check of who they are.
	refusal string
}

const byPID, aFile = `{"process": {"pid": $PID}`, `{"path": "/tmp/dir/file"}`

// e2bRoutes are in an order in which the owner can use each.
var e2bRoutes = []e2bRoute{
	{name: "POST /e2b/sandboxes", needs: "sandbox.create", body: `{"templateID": "tpl", "timeout": 1}`, ofOrg: true},
	{name: "POST /e2b/v2/sandboxes", needs: "sandbox.create", body: `{"templateID": "$OWN", "timeout": 1}`},
	{name: "GET /e2b/v2/sandboxes", needs: "sandbox.read", anyones: true},
	{name: "GET /e2b/sandboxes/{id}", needs: "sandbox.read"},
	{name: "GET /e2b/sandboxes/{id}/metrics", needs: "sandbox.read"},
	{name: "POST /e2b/sandboxes/{id}/timeout", needs: "sandbox.manage", body: `{"timeout": 999}`},
	{name: "PUT /e2b/sandboxes/{id}/paused-retention", needs: "sandbox.manage", body: `{"pausedRetentionSeconds": 9999}`},
	{name: "PUT /e2b/sandboxes/{id}/network", needs: "sandbox.manage", body: `{"allow_internet_access": false}`},
	{name: "POST /e2b/sandboxes/{id}/fork", needs: "sandbox.create", body: `{"timeout": 1}`},
	{name: "POST /e2b/sandboxes/{id}/snapshots", needs: "sandbox.manage", body: `{"name": "new"}`},
	{name: "GET /e2b/snapshots", needs: "sandbox.read", anyones: true},

	{name: "GET /e2b/sandbox/health", needs: "sandbox.read"},
	{name: "POST /e2b/sandbox/process.Process/Start", needs: "process.exec", body: `{"process": {"cmd": "true"}}`},
	{name: "POST /e2b/sandbox/process.Process/List", needs: "process.read", body: `{}`},
	{name: "POST /e2b/sandbox/process.Process/Connect", needs: "process.read", body: byPID + `}`},
	{name: "POST /e2b/sandbox/process.Process/SendInput", needs: "process.exec", body: byPID + `, "input": {"pty": "YQ=="}}`},
	{name: "POST /e2b/sandbox/process.Process/StreamInput", needs: "process.read", body: `{"start": ` + byPID + `}}`},
	{name: "POST /e2b/sandbox/process.Process/Update", needs: "process.exec", body: byPID + `, "pty": {"size": {"cols": 5, "rows": 5}}}`},
	{name: "POST /e2b/sandbox/process.Process/CloseStdin", needs: "process.exec", body: byPID + `}`},
	{name: "POST /e2b/sandbox/process.Process/SendSignal", needs: "process.exec", body: byPID + `, "signal": "SIGNAL_SIGWINCH"}`},

	{name: "GET /e2b/sandbox/files", needs: "files.read", path: "/e2b/sandbox/files?path=/tmp/dir/file"},
	{name: "HEAD /e2b/sandbox/files", needs: "files.read", path: "/e2b/sandbox/files?path=/tmp/dir/file"},
	{name: "POST /e2b/sandbox/files", needs: "files.write", path: "/e2b/sandbox/files?path=new"},
	{name: "GET /files", needs: "files.read", path: "/files?path=/tmp/dir/file"},
	{name: "HEAD /files", needs: "files.read", path: "/files?path=/tmp/dir/file"},
	{name: "POST /files", needs: "files.write", path: "/files?path=new"},
	{name: "POST /e2b/sandbox/filesystem.Filesystem/Stat", needs: "files.read", body: aFile},
	{name: "POST /e2b/sandbox/filesystem.Filesystem/ListDir", needs: "files.read", body: `{"path": "/tmp/dir"}`},
	{name: "POST /e2b/sandbox/filesystem.Filesystem/MakeDir", needs: "files.write", body: `{"path": "made"}`},
	{name: "POST /e2b/sandbox/filesystem.Filesystem/Move", needs: "files.write", body: `{"source": "made", "destination": "moved"}`},
	{name: "POST /e2b/sandbox/filesystem.Filesystem/Remove", needs: "files.write", body: `{"path": "moved"}`},
	{name: "POST /e2b/sandbox/filesystem.Filesystem/WatchDir", needs: "files.read", body: `{"path": "/tmp/dir"}`},
	{name: "POST /e2b/sandbox/filesystem.Filesystem/CreateWatcher", needs: "files.read", body: `{"path": "/tmp/dir"}`},
	{name: "POST /e2b/sandbox/filesystem.Filesystem/GetWatcherEvents", needs: "files.read", body: `{"watcherId": "$WATCHER"}`},
	{name: "POST /e2b/sandbox/filesystem.Filesystem/RemoveWatcher", needs: "files.read", body: `{"watcherId": "$WATCHER"}`},

	{name: "POST /e2b/sandbox/execute", needs: "process.exec", body: `{"code": "1"}`, refusal: "kernel_unavailable"},
	{name: "POST /e2b/sandbox/contexts", needs: "process.exec", body: `{}`, refusal: "kernel_unavailable"},
	{name: "GET /e2b/sandbox/contexts", needs: "process.read", refusal: "kernel_unavailable"},
	{name: "POST /e2b/sandbox/contexts/{id}/restart", needs: "process.exec", refusal: "kernel_unavailable"},
	{name: "DELETE /e2b/sandbox/contexts/{id}", needs: "process.exec", refusal: "kernel_unavailable"},

	{name: "POST /e2b/secrets", needs: "secrets.write", body: `{"name": "new", "value": "a value"}`, anyones: true},
	{name: "GET /e2b/secrets", needs: "secrets.read", anyones: true},
	{name: "GET /e2b/secrets/{secret}", needs: "secrets.read"},
	{name: "POST /e2b/secrets/{secret}", needs: "secrets.write", body: `{"value": "another value"}`},
	{name: "DELETE /e2b/secrets/{secret}", needs: "secrets.write"},

	{name: "POST /e2b/v3/templates", needs: "templates.write", body: `{"name": "another"}`, anyones: true},
	{name: "GET /e2b/v2/templates", needs: "templates.read", anyones: true, ofOrg: true},
	{name: "GET /e2b/v2/templates/{template}", needs: "templates.read", ofOrg: true},
	{name: "GET /e2b/templates/aliases/{template}", needs: "templates.read", ofOrg: true},
	{name: "GET /e2b/templates/{template}/tags", needs: "templates.read", ofOrg: true},
	{name: "GET /e2b/templates/{template}/builds", needs: "templates.read", ofOrg: true},
	{name: "GET /e2b/templates/{template}/files/{hash}", needs: "templates.write"},
	{name: "PUT /e2b/template-files", path: "$UPLOAD"},
	{name: "GET /e2b/templates/{template}/builds/{build}/status", needs: "templates.read"},
	{name: "POST /e2b/v2/templates/{template}/builds/{build}", needs: "templates.write", body: `{"fromTemplate": "tpl"}`},
	{name: "POST /e2b/templates/tags", needs: "templates.write", body: `{"target": "tpl", "tags": ["new"]}`, ofOrg: true},
	{name: "DELETE /e2b/templates/tags", needs: "templates.write", body: `{"name": "tpl", "tags": ["new"]}`, ofOrg: true},
	{name: "DELETE /e2b/templates/{template}", needs: "sandbox.manage", path: "/e2b/templates/$OWN"},

	{name: "POST /e2b/volumes", needs: "files.write", body: `{"name": "new"}`, anyones: true},
	{name: "GET /e2b/volumes", needs: "files.read", anyones: true},
	{name: "GET /e2b/volumes/{id}", needs: "files.read"},
	{name: "POST /e2b/volumecontent/{id}/dir", needs: "files.write", path: "/e2b/volumecontent/$VOLUME/dir?path=/d"},
	{name: "PUT /e2b/volumecontent/{id}/file", needs: "files.write", path: "/e2b/volumecontent/$VOLUME/file?path=/d/f", body: privateText},
	{name: "GET /e2b/volumecontent/{id}/file", needs: "files.read", path: "/e2b/volumecontent/$VOLUME/file?path=/d/f"},
	{name: "GET /e2b/volumecontent/{id}/dir", needs: "files.read", path: "/e2b/volumecontent/$VOLUME/dir?path=/d"},
	{name: "GET /e2b/volumecontent/{id}/path", needs: "files.read", path: "/e2b/volumecontent/$VOLUME/path?path=/d"},
	{name: "PATCH /e2b/volumecontent/{id}/path", needs: "files.write", path: "/e2b/volumecontent/$VOLUME/path?path=/d", body: `{"mode": 448}`},
	{name: "DELETE /e2b/volumecontent/{id}/path", needs: "files.write", path: "/e2b/volumecontent/$VOLUME/path?path=/d"},
	{name: "DELETE /e2b/volumes/{id}", needs: "files.write"},

	{name: "POST /e2b/sandboxes/{id}/pause", needs: "sandbox.manage"},
	{name: "POST /e2b/sandboxes/{id}/connect", needs: "sandbox.read"},
	{name: "POST /e2b/v2/sandboxes/{id}/connect", needs: "sandbox.read"},
	{name: "DELETE /e2b/sandboxes/{id}", needs: "sandbox.manage"},
}
