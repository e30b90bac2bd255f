package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

// plain follows no redirect, and keeps no connection.
var plain = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

type response struct {
	status int
	header http.Header
	body   string
}

var errorCode = regexp.MustCompile(`"debug":\{"code":\s*"(\w+)"`)

// code returns the code of the error in the body, or "".
func (r response) code() string {
	if match := errorCode.FindStringSubmatch(r.body); match != nil {
		return match[1]
	}
	return ""
}

func send(t *testing.T, credential, method, path, body string, header map[string]string) response {
	t.Helper()
	req := Must(http.NewRequestWithContext(t.Context(), method, baseURL+path, strings.NewReader(body)))
	if credential != "" {
		req.Header.Set("Authorization", "Bearer "+credential)
	}
	for name, value := range header {
		req.Header.Set(name, value)
	}
	res := Must(plain.Do(req))
	defer res.Body.Close()
	return response{res.StatusCode, res.Header, string(Must(io.ReadAll(res.Body)))}
}

// rpc makes a unary call in JSON.
func rpc(t *testing.T, credential, procedure string, message map[string]any) response {
	t.Helper()
	if message == nil {
		message = map[string]any{}
	}
	return send(t, credential, "POST", "/hutch.v1."+procedure, string(Must(json.Marshal(message))), map[string]string{"Content-Type": "application/json"})
}

func TestCurl(t *testing.T) {
	cmd := exec.Command("bash", "-ec", `
		call() { curl -sS --fail-with-body -H "Authorization: Bearer $KEY" -H 'Content-Type: application/json' -d "$2" "$URL/hutch.v1.$1"; }
		id=$(call SandboxService/CreateSandbox '{"timeoutSeconds": 60}' | grep -oE '"id": ?"\w+"' | cut -d'"' -f4)
		head -c 3000000 /dev/zero | curl -sS -H "Authorization: Bearer $KEY" -T - "$URL/v1/sandboxes/$id/file?path=zeros" >/dev/null
		call ProcessService/Exec '{"sandbox_id": "'$id'", "command": {"shell": "stat -c %s zeros"}}'
		curl -sS -H "Authorization: Bearer $KEY" -r -5 -o /dev/null -w '%{http_code} %header{content-range}' "$URL/v1/sandboxes/$id/file?path=zeros"
		call SandboxService/TerminateSandbox '{"sandboxId": "'$id'"}'`)
	cmd.Env = append(os.Environ(), "URL="+baseURL, "KEY="+apiKey, "no_proxy=*")
	out, err := cmd.CombinedOutput()
	OK(t, err)
	Contains(t, strings.ReplaceAll(string(out), `": `, `":`),
		base64.StdEncoding.EncodeToString([]byte("3000000\n")), `"code":0`, "206 bytes 2999995-2999999/3000000", `"state":"terminated"`)
}

func TestMalformedRequestsAreExplained(t *testing.T) {
	const create, list = "/hutch.v1.SandboxService/CreateSandbox", "/hutch.v1.SandboxService/ListSandboxes"
	asJSON := map[string]string{"Content-Type": "application/json"}
	file := "/v1/sandboxes/" + Create(t, client, hutch.Options{}).ID + "/file"
	for _, c := range []struct {
		method, path, body string
		header             map[string]string
		code, names        string
	}{
		{"POST", create, `{"timeout": 5}`, asJSON, "invalid_argument", "timeout"},
		{"POST", create, `{"vcpu": "many"}`, asJSON, "invalid_argument", "vcpu"},
		{"POST", create, `{"vcpu": 0}`, asJSON, "invalid_argument", "vcpu"},
		{"POST", create, `{`, asJSON, "invalid_argument", "can't be read"},
		{"POST", create, `{}`, map[string]string{"Content-Type": "application/x-www-form-urlencoded"}, "invalid_argument", "application/json"},
		{"POST", create, strings.Repeat(" ", 9<<20), asJSON, "limit_exceeded", "8388608"},
		{"POST", list, `{"pageToken": "x"}`, asJSON, "invalid_argument", "page_token"},
		{"POST", list, `{"pageSize": 1001}`, asJSON, "limit_exceeded", "1000"},
		{"POST", "/hutch.v1.ProcessService/StreamExec", `{}`, asJSON, "invalid_argument", "application/connect+json"},
		{"POST", "/hutch.v1.SandboxService/Nothing", `{}`, asJSON, "route_not_found", "Nothing"},
		{"GET", create, "", nil, "route_not_found", "GET"},
		{"GET", file + "?paht=x", "", nil, "invalid_argument", "paht"},
		{"GET", file + "?path=%ff", "", nil, "invalid_argument", "UTF-8"},
		{"GET", file + "?path=.bashrc", "", map[string]string{"Range": "bytes=5-1"}, "invalid_argument", "Range"},
		{"PUT", file + "?path=x&mode=999", "x", nil, "invalid_argument", "octal"},
	} {
		res := send(t, apiKey, c.method, c.path, c.body, c.header)
		Equal(t, c.path+" "+c.names, res.code(), c.code)
		Contains(t, res.body, c.names, "remediation")
	}
	for _, body := range []string{"", "\uFEFF{}\r\n"} {
		Equal(t, fmt.Sprintf("status for %q", body), send(t, apiKey, "POST", list, body, map[string]string{"Content-Type": "Application/JSON; charset=UTF-8"}).status, 200)
	}
}

func TestAGuestsFileIsNeverRendered(t *testing.T) {
	sb := create(t)
	Must(sb.Files.WriteFile(t.Context(), "page.html", []byte("<script>alert(1)</script>")))
	header := send(t, apiKey, "GET", "/v1/sandboxes/"+sb.ID+"/file?path=page.html", "", nil).header
	Equal(t, "headers", []string{header.Get("Content-Type"), header.Get("X-Content-Type-Options")}, []string{"application/octet-stream", "nosniff"})
}
