package e2e

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/gateway/e2b"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestEveryRouteForE2BIsListed(t *testing.T) {
	router := chi.NewRouter()
	e2b.Mount(router, nil, nil)
	var served, listed []string
	OK(t, chi.Walk(router, func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		if method != http.MethodOptions { // Which only lets a browser go on.
			served = append(served, method+" "+path)
		}
		return nil
	}))
	for _, r := range e2bRoutes {
		listed = append(listed, r.name)
	}
	serve, list := strings.Join(served, "\n"), strings.Join(listed, "\n")
	Equal(t, "routes that are only served, or only listed", slices.Concat(linesOnlyIn(serve, list), linesOnlyIn(list, serve)), nil)
}

// e2bCaller shows all that it has to every route: a key, and the tokens that the key got for a sandbox and a volume.
type e2bCaller struct {
	key     string
	Sandbox string `json:"sandboxID"`
	Access  string `json:"envdAccessToken"`
	Traffic string `json:"trafficAccessToken"`
	Volume  string `json:"volumeID"`
	Token   string `json:"token"`
}

var e2bStreams = regexp.MustCompile(`/(Start|Connect|StreamInput|WatchDir)$`)

// send returns, of a stream, the first message.
func (c e2bCaller) send(t *testing.T, method, path, body, sandbox string) response {
	kind := "application/json"
	if e2bStreams.MatchString(path) {
		kind, body = "application/connect+json", string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))))+body
	} else if strings.Contains(path, "?path=") && method != "PATCH" {
		kind = "application/octet-stream"
	}
	req := Must(http.NewRequestWithContext(t.Context(), method, baseURL+path, strings.NewReader(body)))
	req.Header = http.Header{
		"Content-Type": {kind}, "X-Api-Key": {c.key}, "Authorization": {"Bearer " + c.Token},
		"E2b-Sandbox-Id": {sandbox}, "X-Access-Token": {c.Access}, "E2b-Traffic-Access-Token": {c.Traffic},
	}
	res := Must(plain.Do(req))
	defer res.Body.Close()
	var answer io.Reader = res.Body
	if res.Header.Get("Content-Type") == "application/connect+json" {
		answer = io.LimitReader(answer, int64(binary.BigEndian.Uint32(Must(io.ReadAll(io.LimitReader(answer, 5)))[1:])))
	}
	return response{res.StatusCode, res.Header, string(Must(io.ReadAll(answer)))}
}

func (c e2bCaller) ask(t *testing.T, method, path, body string, into any) {
	t.Helper()
	res := c.send(t, method, path, body, c.Sandbox)
	Equal(t, path, e2bOutcome(res), "")
	OK(t, json.Unmarshal([]byte(res.body), into))
}

var e2bCode = regexp.MustCompile(`\((\w+), request \w+\)`)

// e2bOutcome is as outcomeOf gives it.
func e2bOutcome(res response) string {
	if code := e2bCode.FindStringSubmatch(res.body); code != nil {
		return outcomeOf(code[1])
	} else if res.status == http.StatusUnauthorized {
		return "signed out"
	} else if res.status == http.StatusForbidden && res.body == "" { // A HEAD's.
		return outcomeOf("permission_denied")
	} else if res.status >= 300 {
		return cmp.Or(res.body, http.StatusText(res.status))
	}
	return ""
}

// strangerWith has a sandbox and a volume of its own.
func strangerWith(t *testing.T, key string) e2bCaller {
	c := e2bCaller{key: key}
	c.ask(t, "POST", "/e2b/v2/sandboxes", `{"templateID": "base"}`, &c)
	c.ask(t, "POST", "/e2b/volumes", `{"name": "theirs"}`, &c)
	return c
}

func TestEveryRouteForE2BKeepsToItsOrgProjectAndScopes(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	m := newMatrix(t)
	v := newTarget(t, m.person)
	Sh(t, v.sandbox, "cp -r dir /tmp")
	var volumes []struct{ VolumeID string }
	var pending struct{ BuildID string }
	e2bCaller{key: m.key}.ask(t, "GET", "/e2b/volumes", "", &volumes)
	e2bCaller{key: m.key}.ask(t, "POST", "/e2b/v3/templates", `{"name": "tpl:next"}`, &pending)
	join := func(key string) e2bCaller {
		c := e2bCaller{key: key}
		c.ask(t, "POST", "/e2b/v2/sandboxes/"+v.sandbox.ID+"/connect", "", &c)
		c.ask(t, "GET", "/e2b/volumes/"+volumes[0].VolumeID, "", &c)
		return c
	}
	owner := join(m.key)
	var made struct{ URL, WatcherID string }
	owner.ask(t, "GET", "/e2b/templates/tpl/files/"+strings.Repeat("a", 64), "", &made)
	owner.ask(t, "POST", "/e2b/sandbox/filesystem.Filesystem/CreateWatcher", `{"path": "/tmp"}`, &made)
	processes := Must(v.sandbox.Processes(t.Context()))
	upload, _, _ := strings.Cut(strings.TrimPrefix(made.URL, baseURL), "token=")
	fill := strings.NewReplacer("/volumes/{id}", "/volumes/"+owner.Volume, "$VOLUME", owner.Volume, "{id}", v.sandbox.ID, "{secret}", "KEY", "{template}", "tpl",
		"{build}", pending.BuildID, "{hash}", strings.Repeat("b", 64), "$OWN", v.own, "$WATCHER", made.WatcherID,
		"$PID", fmt.Sprint(processes[slices.IndexFunc(processes, func(p *hutch.ProcessInfo) bool { return p.Id == "p" })].Pid), "$UPLOAD", upload+"token=$TOKEN").Replace
	neighbour, outsider := strangerWith(t, m.callers[len(m.callers)-2].credential), strangerWith(t, m.callers[len(m.callers)-1].credential)

	// A key gets its tokens, and then loses a scope.
	lacking := map[string]e2bCaller{}
	for _, r := range e2bRoutes {
		if _, made := lacking[r.needs]; !made && r.needs != "" {
			credential, key, err := clientWith(t, m.token).CreateCredential(t.Context(), hutch.Key, hutch.CredentialOptions{Name: "n", Scopes: controlplane.AgentPermissions})
			OK(t, err)
			lacking[r.needs] = join(key)
			Must(m.conn.Exec(t.Context(), `UPDATE credentials SET scopes = array_remove(scopes, $2) WHERE id = $1`, credential.Id, r.needs))
			Eventually(t, "the scope is gone", func() bool {
				return !slices.Contains(Must(clientWith(t, key).WhoAmI(t.Context())).Permissions, r.needs)
			})
		}
	}

	aim := func(t *testing.T, r e2bRoute, c e2bCaller) response {
		method, path, _ := strings.Cut(r.name, " ")
		token := c.Access
		if c == owner {
			_, token, _ = strings.Cut(made.URL, "token=")
		}
		return c.send(t, method, strings.ReplaceAll(fill(cmp.Or(r.path, path)), "$TOKEN", token), fill(r.body), v.sandbox.ID)
	}
	before := v.state(t, m.conn)
	for _, r := range e2bRoutes {
		Equal(t, r.name+" without a credential", e2bOutcome(aim(t, r, e2bCaller{})), "signed out")
		if r.needs != "" {
			Equal(t, r.name+" without "+r.needs, e2bOutcome(aim(t, r, lacking[r.needs])), "denied")
		}
		for _, c := range []e2bCaller{neighbour, outsider} {
			if c == neighbour && (r.ofOrg || strings.Contains(r.name, "/v3/")) {
				continue
			}
			res := aim(t, r, c)
			if c == neighbour { // Templates are the org's.
				res.body = strings.ReplaceAll(res.body, "tpl:"+privateText, "")
			}
			if got := e2bOutcome(res); r.anyones != (got == "") || got != "" && got != "absent" && got != "signed out" || v.leaksIn(res.body, route{path: r.path, body: r.body}) {
				t.Errorf("%s: a stranger got %d %.600s", r.name, res.status, res.body)
			}
		}
	}
	if after := v.state(t, m.conn); after != before {
		t.Errorf("the target has lost %q, and gained %q", linesOnlyIn(before, after), linesOnlyIn(after, before))
	}
	for _, r := range e2bRoutes {
		if res := aim(t, r, owner); e2bOutcome(res) != r.refusal {
			t.Errorf("%s: the owner got %d %.600s", r.name, res.status, res.body)
		}
	}
}
