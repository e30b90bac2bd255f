package e2e

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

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
	// own names its snapshot, its volume, and its workspace that has a revision and no sandbox.
	own, revision string
	approval      string
}

const privateText = "private-text"

func newTarget(t *testing.T, p *person) target {
	own := privateText + strings.ToLower(rand.Text())
	v := target{person: p, sandbox: Create(t, p.client, hutch.Options{Metadata: map[string]string{"note": privateText}, Workspace: own + "-used", DiskMiB: 64}), own: own}
	Sh(t, v.sandbox, "mkdir dir; echo "+privateText+" >dir/file; cp dir/file /workspace")
	Must(v.sandbox.Commit(t.Context(), hutch.CommitOptions{Message: privateText, Snapshot: own}))
	v.revision = Must(p.client.BranchWorkspace(t.Context(), own, own+"-used", "")).Head
	Must(p.client.CreateVolume(t.Context(), own, 64))
	Must(v.sandbox.Start(t.Context(), hutch.Command{ID: "p", Shell: "echo " + privateText + "; sleep 1000", PTY: &hutch.TerminalSize{Cols: 9, Rows: 9}}))
	for kind, id := range map[hutch.Kind]*string{hutch.Key: &v.keyID, hutch.Token: &v.tokenID} {
		credential, secret, err := clientWith(t, p.token).CreateCredential(t.Context(), kind, hutch.CredentialOptions{Name: privateText})
		OK(t, err)
		if *id = credential.Id; kind == hutch.Key {
			Must(clientWith(t, p.token).ApplyPolicy(t.Context(), hutch.KeyLevel(*id), "{version: 1, rules: [{name: a, action: process.exec, tier: approval_required}]} # "+privateText))
			_, err = clientWith(t, secret).Sandbox(v.sandbox.ID).Exec(hutch.WithoutWaiting(t.Context()), hutch.Shell(privateText))
			v.approval = Refused(t, err, "approval_pending").ApprovalID
		}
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
	return strings.NewReplacer("$SANDBOX", v.sandbox.ID, "$KEY", v.keyID, "$TOKEN", v.tokenID, "$OWN", v.own, "$REVISION", v.revision, "$APPROVAL", v.approval).Replace(text)
}

var readsOnly = regexp.MustCompile(`^GET |/(Get|List|Stat|Diff|Explain|Simulate|Suggest|Watch|Attach)[A-Z]`)

// targets returns what gives each route its target. A new one is slow, so it follows only a route that changes the last.
func targets(t *testing.T, owner *person) func(name string, r route) target {
	var last target
	spent := true
	return func(name string, r route) target {
		if spent && last.sandbox != nil {
			OK(t, last.sandbox.Terminate(t.Context()))
		}
		if spent {
			last = newTarget(t, owner)
		}
		spent = r.names && !readsOnly.MatchString(name)
		return last
	}
}

// leaksIn allows for an error that quotes the name that it was asked for.
func (v target) leaksIn(body string, r route) bool {
	if strings.Contains(r.path+r.body, "$OWN") {
		body = strings.ReplaceAll(body, v.own, "")
	}
	return strings.Contains(body, privateText)
}

// state is all that a call could change.
func (v target) state(t *testing.T) string {
	info := Must(v.sandbox.Info(t.Context()))
	state := fmt.Sprint(info.State, info.ExpiresAt.AsTime(), info.Network.Mode, len(info.Secrets), Sh(t, v.sandbox, "find . -type f -exec md5sum {} + -o -print; pgrep sleep; stty size -F /dev/pts/0"))
	for _, path := range []string{"/keys", "/tokens", "/placement", "/network", "/secrets", "/templates", "/snapshots", "/volumes", "/workspaces/" + v.own, "/policy", "/approvals/" + v.approval} {
		state += visit(t, v.cookie, "GET", path, nil).body
	}
	return state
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
	Parallel(t)
	OnOneRuntime(t)
	owner, stranger, conn := signUp(t), signUp(t), database(t)
	org := Must(owner.client.WhoAmI(t.Context())).OrgId
	next, v := targets(t, owner), target{}
	for name, r := range apiRoutes {
		v = next(name, r)
		t.Run(name[strings.LastIndex(name, " /")+2:], func(t *testing.T) {
			before := v.state(t)
			Equal(t, "without a credential", aim(t, name, r, v, "").code(), "unauthenticated")
			for _, credential := range []string{stranger.key, stranger.token} {
				res := aim(t, name, r, v, credential)
				forPeople := credential == stranger.key && !slices.Contains(controlplane.AgentPermissions, r.needs)
				if r.names && !forPeople && !strings.HasSuffix(res.code(), "_not_found") {
					t.Errorf("a stranger got %d %s", res.status, res.body)
				}
				if v.leaksIn(res.body, r) || strings.Contains(res.body, org) {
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
			res := aim(t, name, r, v, token([]string{cmp.Or(r.needs, "files.read"), cmp.Or(r.also, "sandbox.read"), "sandbox.create"}))
			if (res.status == 200) != (r.refusal == "") || res.code() != r.refusal {
				t.Errorf("the owner got %d %s", res.status, res.body)
			}
			Eventually(t, "the owner's call has its intent and its outcome on record", func() bool {
				var outcomes []string
				OK(t, conn.QueryRow(t.Context(), `SELECT array_agg(outcome ORDER BY seq) FROM `+Records+` WHERE org_id = $1 AND request_id = $2`,
					org, res.header.Get(gateway.RequestIDHeader)).Scan(&outcomes))
				// A build's publishing is an action of its own, and so is the commit at a terminate.
				return len(outcomes) == 2+2*strings.Count(name, "BuildTemplate")+2*strings.Count(name, "TerminateSandbox") && outcomes[0] == "intent"
			})
		})
	}
	OK(t, v.sandbox.Terminate(t.Context()))
	for _, p := range []*person{owner, stranger} {
		Eventually(t, "the sandboxes that the routes made have ended", func() bool {
			return len(listIDs(t, p.client, hutch.Filter{States: []string{"running", "terminating"}})) == 0
		})
	}
}

func TestAnotherOrgGetsNothingFromThePages(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	owner, stranger := signUp(t), signUp(t)
	next := targets(t, owner)
	for name, r := range pageRoutes {
		v := next(name, r)
		t.Run(name, func(t *testing.T) {
			method, path, _ := strings.Cut(name, " ")
			as := func(cookie string) response {
				return visit(t, cookie, method, v.fill(cmp.Or(r.path, path)), Must(url.ParseQuery(v.fill(r.body))))
			}
			before := v.state(t)
			Equal(t, "without a session", as("").header.Get("Location"), "/signin")
			res := as(stranger.cookie)
			if r.names && res.status != 404 || v.leaksIn(res.body, r) || strings.Contains(res.body, owner.email) {
				t.Errorf("a stranger got %d %s", res.status, res.body)
			}
			Equal(t, "the target", v.state(t), before)
			if res = as(owner.cookie); !strings.Contains(res.body, owner.email) && (res.status != 303 || res.header.Get("Location") == "/signin") {
				t.Errorf("the owner got %d %s", res.status, res.body)
			}
		})
	}
	for _, fork := range listIDs(t, owner.client, hutch.Filter{States: []string{"running"}}) {
		OK(t, owner.client.Sandbox(fork).Terminate(t.Context()))
	}
}

func TestTheSchemaRefusesAnotherOrgsCredential(t *testing.T) {
	OnOneRuntime(t)
	a, b, conn := newTarget(t, signUp(t)), newTarget(t, signUp(t)), database(t)
	const statement = `UPDATE sandboxes SET created_by = $1 WHERE id = $2`
	Must(conn.Exec(t.Context(), statement, a.keyID, a.sandbox.ID))
	Contains(t, fmt.Sprint(Err(conn.Exec(t.Context(), statement, b.keyID, a.sandbox.ID))), "foreign key")
}
