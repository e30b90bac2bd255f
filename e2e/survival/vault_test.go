package survival

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

const keyARN = "arn:aws:kms:eu-west-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab"

// fakeKMS answers Encrypt and Decrypt as AWS documents them.
func fakeKMS(t *testing.T, down *atomic.Bool) string {
	var plaintexts sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var req struct {
			KeyID                     string
			Plaintext, CiphertextBlob []byte
			EncryptionContext         map[string]string
		}
		_ = json.NewDecoder(r.Body).Decode(&req)
		signed := strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/kms/aws4_request") && req.KeyID == keyARN && len(req.EncryptionContext) > 0
		if r.Header.Get("X-Amz-Target") == "TrentService.Encrypt" {
			req.CiphertextBlob = []byte(rand.Text())
			plaintexts.Store(fmt.Sprint(string(req.CiphertextBlob), req.EncryptionContext), req.Plaintext)
		}
		plain, known := plaintexts.Load(fmt.Sprint(string(req.CiphertextBlob), req.EncryptionContext))
		if !signed || !known || down.Load() {
			http.Error(w, `{"__type": "DisabledException"}`, http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"KeyId": keyARN, "Plaintext": plain, "CiphertextBlob": req.CiphertextBlob})
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestTheWrappingKeyCanBeRotatedThroughEveryKind(t *testing.T) {
	OnOneRuntime(t)
	parallel(t)
	var kmsDown atomic.Bool
	c := newCluster(t)
	c.env = append(c.env, "AWS_ENDPOINT_URL_KMS="+fakeKMS(t, &kmsDown), "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true")
	key, _ := c.signUp("someone@example.com")
	const value = "under many keys"
	Must(c.client(c.urls[0], key).PutSecret(t.Context(), hutch.SecretName{Name: "KEY"}, value, &hutch.SecretPolicy{Mode: "delivered"}))
	options := hutch.Options{Network: hutch.Allow("a.test"), Secrets: []hutch.Loan{{Name: "KEY"}}}
	for _, replica := range c.replicas {
		OK(t, replica.Stop())
	}
	c.admin("create-wrap-key", c.path("wrap.key"))
	OK(t, os.WriteFile(c.path("phrase"), []byte("\uFEFFa long passphrase \r\n"), 0o600))
	OK(t, os.WriteFile(c.path("typo"), []byte("a long passphrasd"), 0o600))
	refuses := func(flags ...string) {
		t.Helper()
		p := Must(Start(testhost.Bin(), c.path("refused.log"), c.env, append([]string{"serve", "--keys", c.path("keys.json"), "--listen", FreeAddress()}, flags...)...))
		defer p.Kill()
		Contains(t, fmt.Sprint(p.AwaitOutput("running at")), "add it with --wrap-key")
	}

	var sb *hutch.Sandbox
	var old []string
	for _, wrapper := range []string{"file:" + c.path("wrap.key"), "passphrase:" + c.path("phrase"), "kms:" + keyARN} {
		current := "--wrap-key=" + wrapper
		Contains(t, c.admin(append([]string{"rewrap", "--keys", c.path("keys.json"), current}, old...)...), "anew: 1")
		refuses(append(old, "--wrap-key=passphrase:"+c.path("typo"))...)
		replica, url := c.serve("--min-tier", "kernel", current)
		sb = Must(c.client(url, key).Create(t.Context(), options))
		Equal(t, "the value under "+wrapper, Sh(t, sb, "echo $KEY"), value)
		OK(t, replica.Stop())
		old = []string{current}
	}

	// Without the org's keys no secret is lent, and rules still narrow.
	kmsDown.Store(true)
	_, url := c.serve(append(old, "--min-tier", "kernel")...)
	client := c.client(url, key)
	sb = client.Sandbox(sb.ID)
	Refused(t, Err(client.Create(t.Context(), options)), "internal")
	Refused(t, Err(sb.SetNetwork(t.Context(), hutch.Allow("b.test"))), "internal")
	Equal(t, "reached", fmt.Sprint(reaches(t, sb, "a.test"), reaches(t, sb, "b.test")), "false true")
	Contains(t, Sh(t, sb, "echo $KEY"), "hutch_secret_")
	kmsDown.Store(false)
	Eventually(t, "the secret is back", func() bool { return Sh(t, sb, "echo $KEY") == value })
}
