package network

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
)

func TestTheCLI(t *testing.T) {
	OnOneRuntime(t)
	key, token, _ := SignUp(t, dev.URL, unique("")+"@example.com", "")
	run := func(wantCode int, credential, stdin string, args ...string) string {
		t.Helper()
		cmd := exec.Command(filepath.Join(testhost.Bin(), "hutch"), args...)
		cmd.Env, cmd.Stdin = append(os.Environ(), "HUTCH_URL="+dev.URL, "HUTCH_API_KEY="+credential), strings.NewReader(stdin)
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != wantCode {
			t.Fatalf("%v: %v\n%s", args, cmd.ProcessState, out)
		}
		return string(out)
	}
	value := unique("canary-")
	Contains(t, run(0, key, "\uFEFF"+value+"\r\n", "secret", "set", "KEY", "--host", "api.test", "--header", "x-api-key"), "KEY", "api.test", "X-Api-Key")
	Contains(t, run(1, key, "\n", "secret", "set", "KEY"), "standard input is empty")
	Contains(t, run(1, key, "", "secret", "policy", "KEY", "--delivered"), "secret_forbidden")
	id := strings.TrimSpace(run(0, key, "", "sandbox", "create", "--allow", "pypi,api.test:80,443", "--secret", "KEY"))
	defer run(0, key, "", "sandbox", "rm", id)
	run(0, key, "", "sandbox", "exec", id, "--", "sh", "-c", `curl -sf -H "X-Api-Key: $KEY" https://api.test/`)
	Equal(t, "requests with the value", len(outside.Seen("X-Api-Key: "+value+"\r\n")), 1)

	curl := []string{"sandbox", "exec", id, "--", "curl", "-s", "b.test"}
	Equal(t, "a denial", run(6, key, "", curl...), `hutch: denied dns b.test (sandbox: not on the allowlist). In the sandbox's network rules, allow "b.test".`+"\n")
	run(0, key, "", "network", "add", id, "--http", "GET b.test")
	run(0, key, "", curl...)
	Equal(t, "rules", run(0, key, "", "network", "remove", id, "--allow", "PyPI"), "mode   allowlist\nallow  api.test:80,443\nhttp   GET b.test/**\n")
	Contains(t, run(0, key, "", "network", "log", id, "--verdict", "denied"), "dns b.test")
	Contains(t, run(0, key, "", "network", "log", id, "--json"), `"GET /"`)

	run(0, key, "for one sandbox\n", "secret", "lend", id, "ONE", "--inline", "--delivered")
	run(0, key, "", "secret", "withdraw", id, "KEY")
	Equal(t, "variables", run(0, key, "", "sandbox", "exec", id, "--", "sh", "-c", "echo $ONE$KEY"), "for one sandbox\n")
	Contains(t, run(0, key, "", "network", "show", id), "secret ONE", " sent, ")

	Contains(t, run(0, token, "", "network", "policy", "set", "org-ceiling", "--deny", "b.test"), "Org's ceiling:\n  mode   open\n  deny   b.test")
	Contains(t, run(6, key, "", curl...), "an owner or an admin must remove")
	Contains(t, run(0, token, "", "network", "policy", "unset", "org-ceiling"), "Org's ceiling: not set")
	Contains(t, run(1, key, "", "network", "set", id), "give rules")

	run(0, token, "the client's", "secret", "oauth", "TOKEN", "--org", "--host", "api.test", "--client-id", "c", "--read-client-secret",
		"--authorization-url", "https://oauth.test/authorize", "--token-url", "https://oauth.test/token")
	Contains(t, run(0, token, "", "secret", "connect", "TOKEN", "--org"), "https://oauth.test/authorize?", "code_challenge_method=S256")
	run(0, key, "", "secret", "rm", "KEY")
	Equal(t, "what is left", strings.Fields(strings.Split(run(0, key, "", "secret", "ls"), "\n")[1]),
		[]string{"TOKEN", "org", "0", "brokered", "api.test", "Authorization", "-", "all", "disconnected"})
}
