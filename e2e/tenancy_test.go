package e2e

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"hutch.dev/hutch/console"
	"hutch.dev/hutch/controlplane"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/gateway"
	hutch "hutch.dev/hutch/sdk/go"
)

// target is one org's resources.
type target struct {
	*person
	sandbox        *hutch.Sandbox
	keyID, tokenID string
}

const privateText = "private-text"

func newTarget(t *testing.T, p *person) target {
	v := target{person: p, sandbox: Create(t, p.client, hutch.Options{Metadata: map[string]string{"note": privateText}})}
	Sh(t, v.sandbox, "mkdir dir; echo "+privateText+" >dir/file")
	Must(v.sandbox.Start(t.Context(), hutch.Command{ID: "p", Shell: "echo " + privateText + "; sleep 1000", PTY: &hutch.TerminalSize{Cols: 9, Rows: 9}}))
	for kind, id := range map[hutch.Kind]*string{hutch.Key: &v.keyID, hutch.Token: &v.tokenID} {
		credential, _, err := clientWith(t, p.token).CreateCredential(t.Context(), kind, hutch.CredentialOptions{Name: privateText})
		OK(t, err)
		*id = credential.Id
	}
	owner := clientWith(t, p.token)
	Must(owner.PutSecret(t.Context(), hutch.SecretName{Name: "KEY"}, "a secret's value", hutch.Hosts(privateText+".example")))
	Must(owner.PutOAuthSecret(t.Context(), hutch.SecretName{Name: "OAUTH"},
		&hutch.OAuthClient{AuthorizationUrl: "https://a.example", TokenUrl: "https://a.example", ClientId: privateText}, hutch.Hosts("a.example")))
	Must(owner.SetNetworkPolicy(t.Context(), hutch.ProjectCeiling, "", &hutch.Rules{Deny: []string{privateText + ".example"}}))
	Must(owner.BuildTemplate(t.Context(), "tpl", hutch.Build{Dockerfile: "FROM scratch\nENV A=" + privateText, Tags: []string{privateText}, MemoryMiB: 64, DiskMiB: 64}))
	Must(v.sandbox.Lend(t.Context(), hutch.Loan{Name: "KEY"}))
	Exec(t, v.sandbox, hutch.Argv("getent", "ahostsv4", privateText+".example"))
	return v
}

func (v target) fill(text string) string {
	return strings.NewReplacer("$SANDBOX", v.sandbox.ID, "$KEY", v.keyID, "$TOKEN", v.tokenID).Replace(text)
}

// state is all that a call could change.
func (v target) state(t *testing.T) string {
	info := Must(v.sandbox.Info(t.Context()))
	state := fmt.Sprint(info.State, info.ExpiresAt.AsTime(), info.Network.Mode, len(info.Secrets), Sh(t, v.sandbox, "find . -type f -exec md5sum {} + -o -print; pgrep sleep; stty size -F /dev/pts/0"))
	for _, path := range []string{"/keys", "/tokens", "/placement", "/network", "/secrets", "/templates"} {
		state += visit(t, v.cookie, "GET", path, nil).body
	}
	return state
}

// route is how to aim one route at a target.
type route struct {
	needs string
	// path has the route's own where it is empty.
	path, body string
	// names means that it names the target's resource, which another org must not find. Others act on the caller's own org.
	names bool
}

const inSandbox, onProcess = `{"sandboxId": "$SANDBOX", `, `{"sandboxId": "$SANDBOX", "processId": "p"`

var apiRoutes = map[string]route{
	"POST /hutch.v1.SandboxService/CreateSandbox":       {needs: "sandbox.create", body: `{"timeoutSeconds": 1}`},
	"POST /hutch.v1.SandboxService/ListSandboxes":       {needs: "sandbox.read", body: `{}`},
	"POST /hutch.v1.SandboxService/GetSandbox":          {needs: "sandbox.read", names: true, body: `{"sandboxId": "$SANDBOX"}`},
	"POST /hutch.v1.SandboxService/SetTimeout":          {needs: "sandbox.manage", names: true, body: inSandbox + `"timeoutSeconds": 99}`},
	"POST /hutch.v1.SandboxService/TerminateSandbox":    {needs: "sandbox.manage", names: true, body: `{"sandboxId": "$SANDBOX"}`},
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
	"POST /hutch.v1.PlacementService/GetPlacement":      {body: `{}`},
	"POST /hutch.v1.PlacementService/SetMinTier":        {needs: "org.manage", body: `{"minTier": "kernel"}`},
	"POST /hutch.v1.CredentialService/WhoAmI":           {body: `{}`},
	"POST /hutch.v1.CredentialService/CreateCredential": {needs: "keys.manage", body: `{"kind": "key", "name": "n"}`},
	"POST /hutch.v1.CredentialService/ListCredentials":  {needs: "keys.read", body: `{"kind": "key"}`},
	"POST /hutch.v1.CredentialService/RevokeCredential": {needs: "keys.manage", names: true, body: `{"kind": "key", "id": "$KEY"}`},
}

var pageRoutes = map[string]route{
	"GET /":                          {},
	"GET /sandboxes":                 {},
	"GET /sandboxes/{id}":            {names: true, path: "/sandboxes/$SANDBOX"},
	"POST /sandboxes/{id}/network":   {names: true, path: "/sandboxes/$SANDBOX/network", body: "mode=none"},
	"POST /sandboxes/{id}/lend":      {names: true, path: "/sandboxes/$SANDBOX/lend", body: "name=KEY"},
	"POST /sandboxes/{id}/withdraw":  {names: true, path: "/sandboxes/$SANDBOX/withdraw", body: "name=KEY"},
	"GET /templates":                 {},
	"POST /templates":                {body: "name=new&source=FROM+scratch"},
	"POST /templates/delete":         {names: true, body: "template=tpl"},
	"GET /network":                   {},
	"POST /network":                  {body: "kind=default&mode=none"},
	"GET /secrets":                   {},
	"POST /secrets":                  {body: "name=NEW&value=v&mode=delivered"},
	"POST /secrets/delete":           {names: true, body: "name=KEY"},
	"POST /secrets/connect":          {names: true, body: "name=OAUTH"},
	"POST /secrets/disconnect":       {names: true, body: "name=OAUTH"},
	"GET /secrets/callback":          {names: true, path: "/secrets/callback?state=unknown&code=c"},
	"GET /placement":                 {},
	"POST /placement":                {body: "template=base&min_tier=kernel"},
	"GET /keys":                      {},
	"GET /tokens":                    {},
	"POST /keys":                     {body: "name=n&scope=files.read"},
	"POST /tokens":                   {body: "name=n&scope=files.read"},
	"POST /sandboxes/{id}/terminate": {names: true, path: "/sandboxes/$SANDBOX/terminate"},
	"POST /keys/{id}/revoke":         {names: true, path: "/keys/$KEY/revoke"},
	"POST /tokens/{id}/revoke":       {names: true, path: "/tokens/$TOKEN/revoke"},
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

// aim calls an API route. Of a stream, it returns the first message.
func aim(t *testing.T, name string, r route, v target, credential string) response {
	method, path, _ := strings.Cut(name, " ")
	path, body := v.fill(cmp.Or(r.path, path)), []byte(v.fill(r.body))
	descriptor, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(path[1:], "/", ".")))
	if procedure, ok := descriptor.(protoreflect.MethodDescriptor); !ok || !procedure.IsStreamingServer() {
		return send(t, credential, method, path, string(body), map[string]string{"Content-Type": "application/json"})
	}
	req := Must(http.NewRequest(method, baseURL+path, bytes.NewReader(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))), body...))))
	req.Header = http.Header{"Authorization": {"Bearer " + credential}, "Content-Type": {"application/connect+json"}}
	res := Must(plain.Do(req))
	defer res.Body.Close()
	envelope := Must(io.ReadAll(io.LimitReader(res.Body, 5)))
	return response{res.StatusCode, res.Header, string(Must(io.ReadAll(io.LimitReader(res.Body, int64(binary.BigEndian.Uint32(envelope[1:]))))))}
}

func TestAnotherOrgGetsNothingFromTheAPI(t *testing.T) {
	OnOneRuntime(t)
	owner, stranger, conn := signUp(t), signUp(t), database(t)
	org := Must(owner.client.WhoAmI(t.Context())).OrgId
	for name, r := range apiRoutes {
		t.Run(name[strings.LastIndex(name, " /")+2:], func(t *testing.T) {
			v := newTarget(t, owner)
			before := v.state(t)
			Equal(t, "without a credential", aim(t, name, r, v, "").code(), "unauthenticated")
			for _, credential := range []string{stranger.key, stranger.token} {
				res := aim(t, name, r, v, credential)
				forPeople := credential == stranger.key && !slices.Contains(controlplane.AgentPermissions, r.needs)
				if r.names && !forPeople && !strings.HasSuffix(res.code(), "_not_found") {
					t.Errorf("a stranger got %d %s", res.status, res.body)
				}
				if strings.Contains(res.body, privateText) || strings.Contains(res.body, org) {
					t.Errorf("a stranger saw %s", res.body)
				}
			}
			Equal(t, "the target", v.state(t), before)

			token := func(scopes []string) string {
				return shownSecret.FindString(visit(t, owner.cookie, "POST", "/tokens", url.Values{"name": {"n"}, "scope": scopes}).body)
			}
			if r.needs != "" {
				others := slices.DeleteFunc(slices.Clone(controlplane.AllPermissions), func(p string) bool { return p == r.needs })
				Equal(t, "with every other permission", aim(t, name, r, v, token(others)).code(), "permission_denied")
			}
			res := aim(t, name, r, v, token([]string{cmp.Or(r.needs, "files.read"), "sandbox.read", "sandbox.create"}))
			if res.status != 200 || res.code() != "" {
				t.Errorf("the owner got %d %s", res.status, res.body)
			}
			Eventually(t, "the owner's call has its intent and its outcome on record", func() bool {
				var outcomes []string
				OK(t, conn.QueryRow(t.Context(), `SELECT array_agg(outcome ORDER BY seq) FROM records WHERE org_id = $1 AND request_id = $2`,
					org, res.header.Get(gateway.RequestIDHeader)).Scan(&outcomes))
				// A build's publishing is an action of its own.
				return len(outcomes) == 2+2*strings.Count(name, "BuildTemplate") && outcomes[0] == "intent"
			})
		})
	}
	for _, p := range []*person{owner, stranger} {
		Eventually(t, "the sandboxes that the routes made have ended", func() bool {
			return len(listIDs(t, p.client, hutch.Filter{States: []string{"running", "terminating"}})) == 0
		})
	}
}

func TestAnotherOrgGetsNothingFromThePages(t *testing.T) {
	OnOneRuntime(t)
	owner, stranger := signUp(t), signUp(t)
	for name, r := range pageRoutes {
		t.Run(name, func(t *testing.T) {
			v := newTarget(t, owner)
			method, path, _ := strings.Cut(name, " ")
			as := func(cookie string) response {
				return visit(t, cookie, method, v.fill(cmp.Or(r.path, path)), Must(url.ParseQuery(r.body)))
			}
			before := v.state(t)
			Equal(t, "without a session", as("").header.Get("Location"), "/signin")
			res := as(stranger.cookie)
			if r.names && res.status != 404 || strings.Contains(res.body, privateText) || strings.Contains(res.body, owner.email) {
				t.Errorf("a stranger got %d %s", res.status, res.body)
			}
			Equal(t, "the target", v.state(t), before)
			if res = as(owner.cookie); !strings.Contains(res.body, owner.email) && (res.status != 303 || res.header.Get("Location") == "/signin") {
				t.Errorf("the owner got %d %s", res.status, res.body)
			}
		})
	}
}

func TestTheSchemaRefusesAnotherOrgsCredential(t *testing.T) {
	a, b, conn := newTarget(t, signUp(t)), newTarget(t, signUp(t)), database(t)
	const statement = `UPDATE sandboxes SET created_by = $1 WHERE id = $2`
	Must(conn.Exec(t.Context(), statement, a.keyID, a.sandbox.ID))
	Contains(t, fmt.Sprint(Err(conn.Exec(t.Context(), statement, b.keyID, a.sandbox.ID))), "foreign key")
}
