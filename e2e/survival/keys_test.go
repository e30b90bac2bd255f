package survival

import (
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hutch.dev/hutch/e2e/audit/independent"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/pulse"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// auditCLI returns what `hutch audit` prints as the operator, and fails the test unless it exits as wanted.
func (c *cluster) auditCLI(url string, works bool, args ...string) string {
	c.t.Helper()
	cmd := exec.Command(filepath.Join(testhost.Bin(), "hutch"), append([]string{"audit"}, args...)...)
	cmd.Env = []string{"HUTCH_URL=" + url, "HUTCH_TOKEN=" + c.token, "HOME=" + c.dir}
	out, err := cmd.CombinedOutput()
	if (err == nil) != works {
		c.t.Errorf("hutch audit %v: %v: %s", args, err, out)
	}
	return string(out)
}

func (c *cluster) save(name, text string) string {
	OK(c.t, os.WriteFile(c.path(name+".tmp"), []byte(text), 0o600))
	OK(c.t, os.Rename(c.path(name+".tmp"), c.path(name)))
	return c.path(name)
}

func (c *cluster) adminRefuses(want string, args ...string) {
	c.t.Helper()
	out, err := c.tryAdmin(args...)
	if err == nil || !strings.Contains(out, want) {
		c.t.Errorf("hutch admin %v: got %v and %q, want a failure with %q", args, err, out, want)
	}
}

func TestKeysRotateWhileReplicasServe(t *testing.T) {
	OnOneRuntime(t)
	parallel(t)
	ctx, c := t.Context(), newCluster(t)
	person := c.client(c.urls[0], c.token)
	Must(person.PutSecret(ctx, hutch.SecretName{Name: "KEY"}, "a value", &hutch.SecretPolicy{Mode: "delivered"}))
	options := small
	options.IdempotencyKey = "once"
	sb := Create(t, c.clients[0], options)
	token := Must(sb.Token(ctx, time.Hour)).Token
	_, forgotten, err := person.CreateCredential(ctx, hutch.Key, hutch.CredentialOptions{Name: "forgotten"})
	OK(t, err)
	oldKey, oldReceipt := Must(person.AuditKey(ctx)), Must(sb.Receipt(ctx)).Text
	kept, oldExport := c.save("kept", c.auditCLI(c.urls[0], true, "checkpoint")), c.save("old.jsonl", c.auditCLI(c.urls[0], true, "export"))

	var calls, failures atomic.Int64
	stop := pulse.Every(50*time.Millisecond, func() {
		if err := Err(c.clients[calls.Add(1)%2].WhoAmI(ctx)); err != nil {
			failures.Add(1)
			t.Log(err)
		}
	})
	defer func() {
		stop()
		Equal(t, "calls that failed meanwhile", failures.Load(), 0)
	}()

	// The operator works on a copy, as on another host.
	first := string(Must(os.ReadFile(c.path("keys.json"))))
	own := "--keys=" + c.save("own.json", first)
	c.adminRefuses("as these replicas lack it", "rotate-keys", own, "--wait=0s")
	Contains(t, c.admin("key-status", own), "Generation 1 is active", "Replicas: 2", "and lacks 2")
	c.save("keys.json", string(Must(os.ReadFile(c.path("own.json")))))
	Contains(t, c.admin("rotate-keys", own, "--wait=90s"), "Generation 2 of the keys is active")

	there := c.client(c.urls[1], c.token)
	Equal(t, "a sandbox token", Sh(t, c.client(c.urls[1], token).Sandbox(sb.ID), "echo works"), "works")
	Equal(t, "a repeated create", Must(c.clients[1].Create(ctx, options)).ID, sb.ID)
	Contains(t, Page(c.browser.Get(c.urls[1]+"/keys")), "forgotten")
	keys, newKey := Must(there.AuditKeys(ctx)), Must(there.AuditKey(ctx))
	newToken, newReceipt := Must(sb.Token(ctx, time.Hour)).Token, Must(sb.Receipt(ctx)).Text
	Must(hutch.VerifyReceipt(oldReceipt, keys))
	Must(hutch.VerifyReceipt(newReceipt, oldKey))

	c.adminRefuses(`"forgotten"`, "retire-keys", own)
	Contains(t, c.admin("retire-keys", own, "--yes", "--wait=90s"), "Retired: generation 1", "own.json.before-2")
	c.save("keys.json", string(Must(os.ReadFile(c.path("own.json")))))
	c.adminRefuses("out of date", "key-status", "--keys="+c.save("first.json", first))
	for _, url := range c.urls {
		Refused(t, Err(c.client(url, forgotten).WhoAmI(ctx)), "unauthenticated")
		Refused(t, Err(c.client(url, token).Sandbox(sb.ID).Info(ctx)), "unauthenticated")
		Must(c.client(url, newToken).Sandbox(sb.ID).Info(ctx))
	}

	// A replica that has never had the first pepper.
	_, url := c.serve("--min-tier", "kernel")
	options = small
	options.Secrets = []hutch.Loan{{Name: "KEY"}}
	Equal(t, "the secret", Sh(t, Create(t, c.client(url, c.token), options), "echo $KEY"), "a value")
	Contains(t, Page(c.browser.Get(url+"/keys")), "forgotten")
	text, keys := c.auditCLI(url, true, "export"), strings.TrimSpace(c.auditCLI(url, true, "key"))
	export := c.save("new.jsonl", text)
	Contains(t, text, `"action":"keys.add"`, `"action":"keys.rotate"`, `"action":"keys.retire"`, `"action":"keys.credentials_ended"`)
	c.auditCLI(url, true, "verify")
	c.auditCLI(url, true, "verify", "--on-server")
	c.auditCLI(url, true, "verify", oldExport, "--key", keys)
	Contains(t, c.auditCLI(url, false, "verify", oldExport, "--key", newKey), "prints the former ones too")
	Contains(t, c.auditCLI(url, true, "verify", export, "--checkpoint", kept), "has handed over", newKey)
	for _, key := range []string{oldKey, newKey} {
		OK(t, independent.Verify(text, Must(hex.DecodeString(key))))
	}
}

func TestTheAuthorityCanBeReplaced(t *testing.T) {
	Slow(t)
	parallel(t)
	c := newCluster(t)
	keys, sb := "--keys="+c.path("keys.json"), Must(c.clients[0].Create(t.Context(), small))
	Sh(t, sb, "echo work >note")
	c.adminRefuses("--yes", "replace-authority", keys)
	c.admin("replace-authority", keys, "--yes")
	Equal(t, "until replicas restart", Sh(t, sb, "cat note"), "work")
	for _, replica := range c.replicas {
		OK(t, replica.Stop())
	}
	_, url := c.serve("--min-tier", "kernel")
	sb = c.client(url, c.token).Sandbox(sb.ID)
	Contains(t, c.admin("ls-nodes", keys), "no answer")
	c.admin("add-node", keys, "one", c.nodeAddress, c.path("node.pem"))
	OK(t, c.node.Stop())
	c.startNode()
	Eventually(t, "the sandbox answers", func() bool { return Err(sb.Exec(t.Context(), hutch.Argv("true"))) == nil })
	Equal(t, "its files", Sh(t, sb, "cat note"), "work")
	OK(t, sb.Terminate(t.Context()))
}
