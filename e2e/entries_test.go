package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/e2benv"
)

// The tests in e2e/e2b have E2B's clients, on one runtime. This has what their file calls need of every runtime.
func TestE2BsFileCallsOnEachRuntime(t *testing.T) {
	t.Parallel()
	var made struct{ SandboxID, EnvdAccessToken string }
	post := func(path, kind, body string) string {
		req := Must(http.NewRequestWithContext(t.Context(), http.MethodPost, baseURL+path, strings.NewReader(body)))
		req.Header = http.Header{"Content-Type": {kind}, "X-Api-Key": {apiKey}, "X-Access-Token": {made.EnvdAccessToken}, "X-Metadata-Author": {"Ann"}, "Connection": {"close"}}
		return Page(http.DefaultClient.Do(req))
	}
	rpc := func(method, body string) string {
		return post(e2benv.SandboxPath+"/filesystem.Filesystem/"+method, "application/json", body)
	}
	OK(t, json.Unmarshal([]byte(post(e2benv.APIPath+"/v2/sandboxes", "application/json", "{}")), &made))
	sb := client.Sandbox(made.SandboxID)
	t.Cleanup(func() { _ = sb.Terminate(context.Background()) })

	Contains(t, rpc("MakeDir", `{"path": "/w/below"}`), `"owner":"user"`)
	watcher := rpc("CreateWatcher", `{"path": "/w", "recursive": true}`)
	Contains(t, post(e2benv.SandboxPath+"/files?path=/w/below/a", "application/octet-stream", "text"), `"metadata":{"author":"Ann"}`)
	Equal(t, "the file", Sh(t, sb, `cd /w; mv below/a b; ln -s b link; stat -c %U b; python3 -c 'import os; print(os.getxattr("b", "user.e2b.author"))'`), "user\nb'Ann'")
	Contains(t, rpc("Stat", `{"path": "/w/link"}`), `"symlinkTarget":"/w/b"`, `"metadata":{"author":"Ann"}`)
	Contains(t, rpc("GetWatcherEvents", watcher), `{"name":"below/a","type":"EVENT_TYPE_CREATE"}`, `{"name":"below/a","type":"EVENT_TYPE_WRITE"}`,
		`{"name":"below/a","type":"EVENT_TYPE_RENAME"}`, `{"name":"b","type":"EVENT_TYPE_CREATE"}`)
	Equal(t, "stopping it", rpc("RemoveWatcher", watcher), "{}")
}
