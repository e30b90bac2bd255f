package netpolicy

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"hutch.dev/hutch/internal/limits"
)

var api = Target{Name: "api.com", Port: 443}

func TestRequestsAreJudgedAfterNormalising(t *testing.T) {
	policy := Policy{layer(t, Sandbox, Rules{HTTP: []string{"get, head api.com/v1/**", "POST api.com:443/repos/*/issues", "api.com/@a%2fb", "PUT api.com/é/*.txt"}})}
	for request, want := range map[string]bool{
		"GET /v1": true, "HEAD /v1/a/b/": true, "GET /x/../v1/%61": true, "GET /v1/a%2Fb": true, "GET /v1//a": true, "POST /repos/a/issues": true,
		"DELETE /@a%2Fb": true, "PUT /%c3%a9/a.txt": true,
		"GET /v10": false, "GET /V1": false, "get /v1": false, "POST /v1": false, "POST /repos/a/b/issues": false, "POST /repos/a%2Fb/issues": false,
		"GET /v1/..": false, "GET /v1/%2E%2e/x": false, "GET /v1/..%2Fx": false, "GET /v1/%252e%252e/x": false, `GET /v1/..\x`: false, "GET /v1/..;a/x": false,
		"GET /v1//..%2fx": false, "GET /v1/..%00/x": false, "GET //v1": false, "PUT /%C3%A9/a;.txt": false, "PUT /%C3%A9/a%00.txt": false, "OPTIONS *": false,
	} {
		method, path, _ := strings.Cut(request, " ")
		if got := policy.JudgeRequest(api, Request{[]string{method}, path}); got.Allowed != want {
			t.Errorf("%s: %v", request, got)
		}
	}
	if policy.JudgeRequest(Target{Name: "api.com", Port: 80}, Request{[]string{"POST"}, "/repos/a/issues"}).Allowed {
		t.Error("a rule held on another port")
	}
}

func TestEveryLayerWithRulesForAHostMustMatch(t *testing.T) {
	policy := Policy{layer(t, Org, Rules{HTTP: []string{"GET *.com"}}), layer(t, Sandbox, Rules{HTTP: []string{"api.com/a"}, Allow: []string{"api.com/udp"}})}
	for request, want := range map[[2]string]string{{"GET", "/a"}: "sandbox: http api.com/a", {"PUT", "/a"}: "org: no HTTP rule matches", {"GET", "/b"}: "sandbox: no HTTP rule matches"} {
		if got := policy.JudgeRequest(api, Request{request[:1], request[1]}); got.Rule != want {
			t.Errorf("%v: %v", request, got)
		}
	}
	if policy.Judge(Target{Name: "api.com", Port: 443, UDP: true}).Allowed {
		t.Error("QUIC gets around them")
	}
}

func TestASandboxCannotHaveMoreSuggestedThanItAsked(t *testing.T) {
	policy := Policy{layer(t, Sandbox, Rules{HTTP: []string{"GET api.com/a"}})}
	for request, want := range map[[2]string]string{{"PUT", "/b"}: "PUT api.com/b", {"PUT", "/**"}: "", {"*", "/b"}: "", {"", "/b"}: "", {"GET,PUT", "/b"}: ""} {
		if got := policy.JudgeRequest(api, Request{request[:1], request[1]}); got.Allowed || got.WouldAllow != want {
			t.Errorf("%v: %v", request, got)
		}
	}
	if got := policy.Judge(Target{Name: "github"}); got.WouldAllow != "" {
		t.Errorf("got %v", got)
	}
}

func TestARequestThatIsDearToJudgeIsRefused(t *testing.T) {
	policy, longest := Policy{layer(t, Sandbox, Rules{HTTP: []string{"api.com"}})}, strings.Repeat("/", limits.JudgedPath)
	allowed := func(path string, methods ...string) bool {
		return policy.JudgeRequest(api, Request{methods, path}).Allowed
	}
	if !allowed(longest, "A", "B") || allowed(longest+"/", "A") || allowed("/", "A", "B", "C") {
		t.Error("the limits are not where they should be")
	}
}

func TestAMalformedHTTPRuleIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		"GET https://api.com/v1": `"GET api.com/v1"`, "GET api.com /v1": "write it as", "G3T api.com": "methods", "GET 192.0.2.1/": "for a name", "api.com/a?b": "not the query", "GET": "needs a dot",
	} {
		if _, err := Compile(Sandbox, Rules{HTTP: []string{text}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzHTTPRule(f *testing.F) {
	f.Add("GET,post *.A.com:1/a/../%2a/**/é%")
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := parseHTTPRule(text); err == nil {
			if again, err := parseHTTPRule(r.text); err != nil || again.text != r.text {
				t.Errorf("%q is spelt %q, which is read as %q, %v", text, r.text, again.text, err)
			}
		}
	})
}

// What is sent on stays within the rule's tree for a server that decodes it once or twice.
func FuzzPath(f *testing.F) {
	for _, seed := range []string{"/v1/a", "/v1/%2e%2e/x", "/v1/a%2f..%2f..%2fx", "/v1/%25%32%65%252e/x", "/v1/%", "/x/../v1/./", "/v1/a/%5c/..%2f.."} {
		f.Add(seed)
	}
	policy := Policy{layer(f, Sandbox, Rules{HTTP: []string{"api.com/v1/**"}})}
	f.Fuzz(func(t *testing.T, given string) {
		sent := NormalPath(given)
		if again := NormalPath(sent); again != sent {
			t.Fatalf("%q becomes %q, and then %q", given, sent, again)
		}
		if !policy.JudgeRequest(api, Request{[]string{"GET"}, given}).Allowed {
			return
		}
		for read, err, times := sent, error(nil), 0; err == nil && times < 3; times++ {
			if clean := path.Clean(read) + "/"; !strings.HasPrefix(clean, "/v1/") {
				t.Fatalf("%q is allowed, and a server reads it as %q", given, clean)
			}
			read, err = url.PathUnescape(read)
		}
	})
}
