package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"hutch.dev/hutch/console"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/gateway"
)

// route is how to aim one route at a target.
type route struct {
	// also is a second permission, and refusal what even the owner gets.
	needs, also, refusal string
	// path has the route's own where it is empty.
	path, body string
	// names means that it names the target's resource, which another org must not find. Others act on the caller's own org.
	names bool
	// own means that this is the owner's alone. wide means that the permission must hold in every project.
	own, wide bool
	// grants means that the caller must hold what they hand out, or take away.
	grants bool
}

const inSandbox, onProcess = `{"sandboxId": "$SANDBOX", `, `{"sandboxId": "$SANDBOX", "processId": "p"`

var apiRoutes = map[string]route{
	"POST /hutch.v1.SandboxService/CreateSandbox":       {needs: "sandbox.create", body: `{"timeoutSeconds": 1, "onTimeout": "terminate"}`},
	"POST /hutch.v1.SandboxService/ListSandboxes":       {needs: "sandbox.read", body: `{}`},
	"POST /hutch.v1.SandboxService/GetSandbox":          {needs: "sandbox.read", names: true, body: `{"sandboxId": "$SANDBOX"}`},
	"POST /hutch.v1.SandboxService/SetTimeout":          {needs: "sandbox.manage", names: true, body: inSandbox + `"timeoutSeconds": 99}`},
	"POST /hutch.v1.SandboxService/TerminateSandbox":    {needs: "sandbox.manage", names: true, body: `{"sandboxId": "$SANDBOX"}`},
	"POST /hutch.v1.SandboxService/PauseSandbox":        {needs: "sandbox.manage", names: true, body: `{"sandboxId": "$SANDBOX"}`},
	"POST /hutch.v1.SandboxService/ResumeSandbox":       {needs: "sandbox.manage", names: true, body: `{"sandboxId": "$SANDBOX"}`},
	"POST /hutch.v1.SandboxService/ForkSandbox":         {needs: "process.exec", names: true, body: `{"sandboxId": "$SANDBOX", "timeoutSeconds": 1, "onTimeout": "terminate"}`},
	"POST /hutch.v1.SandboxService/RollBackSandbox":     {needs: "sandbox.manage", also: "process.exec", names: true, body: `{"sandboxId": "$SANDBOX", "snapshot": "$OWN"}`},
	"POST /hutch.v1.SandboxService/RestoreSandbox":      {needs: "sandbox.manage", also: "process.exec", names: true, body: `{"sandboxId": "$SANDBOX"}`},
	"POST /hutch.v1.SnapshotService/CreateSnapshot":     {needs: "sandbox.manage", names: true, body: `{"sandboxId": "$SANDBOX", "name": "new"}`},
	"POST /hutch.v1.SnapshotService/GetSnapshot":        {needs: "sandbox.read", names: true, body: `{"snapshot": "$OWN"}`},
	"POST /hutch.v1.SnapshotService/ListSnapshots":      {needs: "sandbox.read", body: `{}`},
	"POST /hutch.v1.SnapshotService/DeleteSnapshot":     {needs: "sandbox.manage", names: true, body: `{"snapshot": "$OWN"}`},
	"POST /hutch.v1.WorkspaceService/CreateWorkspace":   {needs: "files.write", also: "files.read", names: true, body: `{"name": "new", "fromWorkspace": "$OWN"}`},
	"POST /hutch.v1.WorkspaceService/GetWorkspace":      {needs: "files.read", names: true, body: `{"workspace": "$OWN"}`},
	"POST /hutch.v1.WorkspaceService/ListWorkspaces":    {needs: "files.read", body: `{}`},
	"POST /hutch.v1.WorkspaceService/DeleteWorkspace":   {needs: "files.write", names: true, body: `{"workspace": "$OWN"}`},
	"POST /hutch.v1.WorkspaceService/CommitWorkspace":   {needs: "files.write", names: true, body: `{"sandboxId": "$SANDBOX"}`},
	"POST /hutch.v1.WorkspaceService/ListRevisions":     {needs: "files.read", names: true, body: `{"workspace": "$OWN"}`},
	"POST /hutch.v1.WorkspaceService/ListRevisionFiles": {needs: "files.read", names: true, body: `{"workspace": "$OWN"}`},
	"POST /hutch.v1.WorkspaceService/DiffRevisions":     {needs: "files.read", names: true, body: `{"workspace": "$OWN"}`},
	"POST /hutch.v1.WorkspaceService/RestoreRevision":   {needs: "files.write", names: true, body: `{"workspace": "$OWN", "revision": "$REVISION"}`},
	"POST /hutch.v1.WorkspaceService/PushRevision":      {needs: "files.read", names: true, refusal: "network_forbidden", body: `{"workspace": "$OWN", "output": {"remote": "https://private-text.example/a.git"}}`},
	"GET /v1/workspaces/{id}/file":                      {needs: "files.read", names: true, path: "/v1/workspaces/$OWN/file?path=file"},
	"POST /hutch.v1.VolumeService/CreateVolume":         {needs: "files.write", body: `{"name": "new"}`},
	"POST /hutch.v1.VolumeService/GetVolume":            {needs: "files.read", names: true, body: `{"volume": "$OWN"}`},
	"POST /hutch.v1.VolumeService/ListVolumes":          {needs: "files.read", body: `{}`},
	"POST /hutch.v1.VolumeService/DeleteVolume":         {needs: "files.write", names: true, body: `{"volume": "$OWN"}`},
	"POST /hutch.v1.ProcessService/Exec":                {needs: "process.exec", names: true, body: inSandbox + `"command": {"shell": "touch x"}}`},
	"POST /hutch.v1.ProcessService/StreamExec":          {needs: "process.exec", names: true, body: inSandbox + `"command": {"shell": "touch x"}}`},
	"POST /hutch.v1.ProcessService/StartProcess":        {needs: "process.exec", names: true, body: inSandbox + `"command": {"shell": "touch x"}}`},
	"POST /hutch.v1.ProcessService/AttachProcess":       {needs: "process.read", names: true, body: onProcess + `}`},
	"POST /hutch.v1.ProcessService/ListProcesses":       {needs: "process.read", names: true, body: `{"sandboxId": "$SANDBOX"}`},
	"POST /hutch.v1.ProcessService/SignalProcess":       {needs: "process.exec", names: true, body: onProcess + `, "signal": "KILL"}`},
	"POST /hutch.v1.ProcessService/WriteStdin":          {needs: "process.exec", names: true, body: onProcess + `, "data": "Aw=="}`},
	"POST /hutch.v1.ProcessService/ResizeTerminal":      {needs: "process.exec", names: true, body: onProcess + `, "size": {"cols": 1, "rows": 1}}`},
	"POST /hutch.v1.FileService/StatFile":               {needs: "files.read", names: true, body: inSandbox + `"path": "dir"}`},
	"POST /hutch.v1.FileService/ListFiles":              {needs: "files.read", names: true, body: inSandbox + `"path": "dir"}`},
	"POST /hutch.v1.FileService/WatchFiles":             {needs: "files.read", names: true, body: inSandbox + `"path": "dir"}`},
	"POST /hutch.v1.FileService/MakeDir":                {needs: "files.write", names: true, body: inSandbox + `"path": "new"}`},
	"POST /hutch.v1.FileService/MoveFile":               {needs: "files.write", names: true, body: inSandbox + `"path": "dir", "destination": "new"}`},
	"POST /hutch.v1.FileService/RemoveFile":             {needs: "files.write", names: true, body: inSandbox + `"path": "dir/file"}`},
	"GET /v1/sandboxes/{id}/file":                       {needs: "files.read", names: true, path: "/v1/sandboxes/$SANDBOX/file?path=dir/file"},
	"GET /v1/sandboxes/{id}/tree":                       {needs: "files.read", names: true, path: "/v1/sandboxes/$SANDBOX/tree?path=dir"},
	"PUT /v1/sandboxes/{id}/file":                       {needs: "files.write", names: true, path: "/v1/sandboxes/$SANDBOX/file?path=dir/file", body: "x"},
	"PUT /v1/sandboxes/{id}/tree":                       {needs: "files.write", names: true, path: "/v1/sandboxes/$SANDBOX/tree?path=new"},
	"POST /hutch.v1.NetworkService/UpdateNetwork":       {needs: "sandbox.manage", names: true, body: inSandbox + `"add": {"mode": "none"}}`},
	"POST /hutch.v1.NetworkService/ListConnections":     {needs: "sandbox.read", names: true, body: `{"sandboxId": "$SANDBOX"}`},
	"POST /hutch.v1.NetworkService/GetNetworkPolicy":    {body: `{}`},
	"POST /hutch.v1.NetworkService/SetNetworkPolicy":    {needs: "org.manage", body: `{"kind": "default", "rules": {"mode": "none"}}`},
	"POST /hutch.v1.SecretService/PutSecret":            {needs: "secrets.write", body: `{"name": "NEW", "value": "v", "policy": {"mode": "delivered"}}`},
	"POST /hutch.v1.SecretService/ListSecrets":          {needs: "secrets.read", body: `{}`},
	"POST /hutch.v1.SecretService/DeleteSecret":         {needs: "secrets.write", names: true, body: `{"name": "KEY"}`},
	"POST /hutch.v1.SecretService/ConnectSecret":        {needs: "secrets.manage", names: true, body: `{"name": "OAUTH"}`},
	"POST /hutch.v1.SecretService/DisconnectSecret":     {needs: "secrets.manage", names: true, body: `{"name": "OAUTH"}`},
	"POST /hutch.v1.SecretService/LendSecret":           {needs: "sandbox.manage", names: true, body: inSandbox + `"secret": {"name": "NEW", "value": "v", "policy": {"mode": "delivered"}}}`},
	"POST /hutch.v1.SecretService/WithdrawSecret":       {needs: "sandbox.manage", names: true, body: inSandbox + `"name": "KEY"}`},
	"POST /hutch.v1.TemplateService/BuildTemplate":      {needs: "templates.write", names: true, body: `{"name": "tpl:again", "template": "tpl"}`},
	"POST /hutch.v1.TemplateService/GetTemplate":        {needs: "templates.read", names: true, body: `{"template": "tpl"}`},
	"POST /hutch.v1.TemplateService/ListTemplates":      {needs: "templates.read", body: `{}`},
	"POST /hutch.v1.TemplateService/TagTemplate":        {needs: "templates.write", names: true, body: `{"template": "tpl", "tag": "new"}`},
	"POST /hutch.v1.TemplateService/DeleteTemplate":     {needs: "templates.write", names: true, body: `{"template": "tpl"}`},
	"GET /v1/templates/{id}/archive":                    {needs: "templates.read", names: true, path: "/v1/templates/tpl/archive"},
	"POST /v1/uploads":                                  {needs: "templates.write"},
	"POST /hutch.v1.PolicyService/CheckPolicy":          {needs: "policy.read", body: `{"source": "version: 1"}`},
	"POST /hutch.v1.PolicyService/ApplyPolicy":          {needs: "policy.manage", names: true, body: `{"keyId": "$KEY", "remove": true}`},
	"POST /hutch.v1.PolicyService/GetPolicy":            {needs: "policy.read", names: true, body: `{"keyId": "$KEY"}`},
	"POST /hutch.v1.PolicyService/ListPolicies":         {needs: "policy.read", body: `{}`},
	"POST /hutch.v1.PolicyService/ListPolicyVersions":   {needs: "policy.read", names: true, body: `{"keyId": "$KEY"}`},
	"POST /hutch.v1.PolicyService/ExplainPolicy":        {needs: "policy.read", names: true, body: inSandbox + `"action": "process.exec"}`},
	"POST /hutch.v1.PolicyService/SimulatePolicy":       {needs: "audit.read", names: true, body: inSandbox + `"draft": {"source": "{version: 1, default: blocked}"}}`},
	"POST /hutch.v1.PolicyService/SuggestPolicy":        {needs: "audit.read", names: true, body: `{"sandboxIds": ["$SANDBOX"]}`},
	"POST /hutch.v1.PolicyService/ListStarterPolicies":  {body: `{}`},
	"POST /hutch.v1.ApprovalService/ListApprovals":      {needs: "approvals.read", body: `{}`},
	"POST /hutch.v1.ApprovalService/GetApproval":        {also: "approvals.read", names: true, body: `{"id": "$APPROVAL"}`},
	"POST /hutch.v1.ApprovalService/DecideApproval":     {needs: "approvals.decide", names: true, body: `{"id": "$APPROVAL", "decision": "reject"}`},
	"POST /hutch.v1.QuotaService/GetQuota":              {body: `{}`},
	"POST /hutch.v1.QuotaService/SetCaps":               {needs: "org.manage", body: `{"limits": {"sandboxes": "100000"}}`},
	"POST /hutch.v1.PlacementService/GetPlacement":      {body: `{}`},
	"POST /hutch.v1.PlacementService/SetMinTier":        {needs: "org.manage", body: `{"minTier": "kernel"}`},
	"POST /hutch.v1.CredentialService/WhoAmI":           {body: `{}`},
	"POST /hutch.v1.CredentialService/CreateCredential": {needs: "keys.manage", body: `{"kind": "key", "name": "n"}`},
	"POST /hutch.v1.CredentialService/ListCredentials":  {needs: "keys.read", body: `{"kind": "key"}`},
	"POST /hutch.v1.CredentialService/RevokeCredential": {needs: "keys.manage", names: true, body: `{"kind": "key", "id": "$KEY"}`},
}

var pageRoutes = map[string]route{
	"GET /":                                       {},
	"GET /sandboxes":                              {needs: "sandbox.read"},
	"GET /sandboxes/{id}":                         {needs: "sandbox.read", names: true, path: "/sandboxes/$SANDBOX"},
	"POST /sandboxes/{id}/network":                {needs: "sandbox.manage", names: true, path: "/sandboxes/$SANDBOX/network", body: "mode=none"},
	"POST /sandboxes/{id}/lend":                   {needs: "sandbox.manage", names: true, path: "/sandboxes/$SANDBOX/lend", body: "name=KEY"},
	"POST /sandboxes/{id}/withdraw":               {needs: "sandbox.manage", names: true, path: "/sandboxes/$SANDBOX/withdraw", body: "name=KEY"},
	"POST /sandboxes/{id}/pause":                  {needs: "sandbox.manage", names: true, path: "/sandboxes/$SANDBOX/pause"},
	"POST /sandboxes/{id}/restore":                {needs: "sandbox.manage", also: "process.exec", names: true, path: "/sandboxes/$SANDBOX/restore"},
	"POST /sandboxes/{id}/resume":                 {needs: "sandbox.manage", names: true, path: "/sandboxes/$SANDBOX/resume"},
	"POST /sandboxes/{id}/fork":                   {needs: "process.exec", names: true, path: "/sandboxes/$SANDBOX/fork", body: "count=1"},
	"GET /snapshots":                              {needs: "sandbox.read"},
	"POST /snapshots/delete":                      {needs: "sandbox.manage", names: true, body: "snapshot=$OWN"},
	"GET /workspaces":                             {needs: "files.read"},
	"GET /workspaces/{name}":                      {needs: "files.read", names: true, path: "/workspaces/$OWN"},
	"GET /workspaces/{name}/revisions/{revision}": {needs: "files.read", names: true, path: "/workspaces/$OWN/revisions/$REVISION"},
	"GET /volumes":                                {needs: "files.read"},
	"POST /volumes":                               {needs: "files.write", body: "name=new&size_mib=64"},
	"POST /volumes/delete":                        {needs: "files.write", names: true, body: "volume=$OWN"},
	"GET /templates":                              {needs: "templates.read"},
	"POST /templates":                             {needs: "templates.write", body: "name=new&source=FROM+scratch"},
	"POST /templates/delete":                      {needs: "templates.write", names: true, body: "template=tpl"},
	"GET /network":                                {},
	"POST /network":                               {needs: "org.manage", body: "kind=default&mode=none"},
	"GET /secrets":                                {needs: "secrets.read"},
	"POST /secrets":                               {needs: "secrets.write", body: "name=NEW&value=v&mode=delivered"},
	"POST /secrets/delete":                        {needs: "secrets.write", names: true, body: "name=KEY"},
	"POST /secrets/connect":                       {needs: "secrets.manage", names: true, body: "name=OAUTH"},
	"POST /secrets/disconnect":                    {needs: "secrets.manage", names: true, body: "name=OAUTH"},
	"GET /secrets/callback":                       {needs: "secrets.manage", refusal: "secret_not_found", path: "/secrets/callback?state=unknown&code=c"},
	"GET /policy":                                 {needs: "policy.read", names: true, path: "/policy?key=$KEY"},
	"POST /policy":                                {needs: "policy.manage", names: true, path: "/policy?key=$KEY", body: "do=remove&base=1"},
	"POST /policy/suggest":                        {needs: "audit.read", names: true, body: "sandboxes=$SANDBOX"},
	"GET /approvals":                              {needs: "approvals.read"},
	"GET /approvals/{id}":                         {also: "approvals.read", names: true, path: "/approvals/$APPROVAL"},
	"POST /approvals/{id}":                        {needs: "approvals.decide", names: true, path: "/approvals/$APPROVAL", body: "decision=reject"},
	"GET /limits":                                 {},
	"POST /limits":                                {needs: "org.manage", body: "on=default/&limit=sandboxes&value=100000"},
	"GET /placement":                              {},
	"POST /placement":                             {needs: "org.manage", body: "template=base&min_tier=kernel"},
	"GET /keys":                                   {needs: "keys.read"},
	"GET /tokens":                                 {needs: "tokens.manage"},
	"POST /keys":                                  {needs: "keys.manage", body: "name=n&scope=files.read"},
	"POST /tokens":                                {needs: "tokens.manage", body: "name=n&scope=tokens.manage"},
	"POST /sandboxes/{id}/terminate":              {needs: "sandbox.manage", names: true, path: "/sandboxes/$SANDBOX/terminate"},
	"POST /keys/{id}/revoke":                      {needs: "keys.manage", names: true, path: "/keys/$KEY/revoke"},
	"POST /tokens/{id}/revoke":                    {needs: "tokens.manage", own: true, names: true, path: "/tokens/$TOKEN/revoke"},
}

// openRoutes name nothing of any org. TestSignUpAndSignIn covers the forms.
var openRoutes = []string{"GET /signup", "POST /signup", "GET /signin", "POST /signin", "POST /signout", "GET /static/{file}"}

func TestEveryRouteIsListed(t *testing.T) {
	router := chi.NewRouter()
	gateway.Mount(router, nil, nil)
	console.Mount(router, console.Config{})
	var served []string
	OK(t, chi.Walk(router, func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		if !strings.HasSuffix(path, "/*") { // Those only say that there is no such route.
			served = append(served, method+" "+path)
		}
		return nil
	}))
	listed := slices.Concat(slices.Collect(maps.Keys(apiRoutes)), slices.Collect(maps.Keys(pageRoutes)), openRoutes)
	Equal(t, "routes", slices.Sorted(slices.Values(served)), slices.Sorted(slices.Values(listed)))

	protoregistry.GlobalFiles.RangeFilesByPackage("hutch.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				Contains(t, strings.Join(served, "\n")+"\n", fmt.Sprintf("POST /%s/%s\n", service.FullName(), service.Methods().Get(j).Name()))
			}
		}
		return true
	})
}
