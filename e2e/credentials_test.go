package e2e

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func database(t *testing.T) *pgx.Conn {
	conn := Must(dataDir.Database(t.Context()))
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func newKey(t *testing.T, options hutch.CredentialOptions) (*hutch.Credential, string) {
	t.Helper()
	options.Name = t.Name()
	key, secret, err := admin.CreateCredential(t.Context(), hutch.Key, options)
	OK(t, err)
	return key, secret
}

func TestEveryBadKeyGetsTheSameAnswer(t *testing.T) {
	OnOneRuntime(t)
	toRevoke, revoked := newKey(t, hutch.CredentialOptions{})
	_, expired := newKey(t, hutch.CredentialOptions{ExpiresAt: time.Now().Add(2 * time.Second)})
	ask := func(key string) response { return rpc(t, key, "SandboxService/ListSandboxes", nil) }
	Equal(t, "while they are good", []int{ask(revoked).status, ask(expired).status}, []int{200, 200})
	OK(t, admin.RevokeCredential(t.Context(), hutch.Key, toRevoke.Id))
	Equal(t, "right after revocation", ask(revoked).status, 401)
	Eventually(t, "the key has expired", func() bool { return ask(expired).status == 401 })

	// All but the request's id, which is in the detail's two encodings.
	varying := regexp.MustCompile(`"(value|requestId)":\s*"[^"]*"`)
	want := varying.ReplaceAllString(ask("").body, "")
	Contains(t, want, "unauthenticated")
	for _, key := range []string{"nonsense", apiKey[:len(apiKey)-1], "hutch_live_" + strings.Repeat("0", 64), revoked, expired} {
		res := ask(key)
		Equal(t, key, fmt.Sprint(res.status, varying.ReplaceAllString(res.body, "")), fmt.Sprint(401, want))
	}
}

func TestRevocationEndsOpenStreams(t *testing.T) {
	key, secret := newKey(t, hutch.CredentialOptions{})
	for event, err := range clientWith(t, secret).Sandbox(create(t).ID).Files.Watch(t.Context(), ".", false) {
		if event.GetType() == "ready" {
			OK(t, admin.RevokeCredential(t.Context(), hutch.Key, key.Id))
			continue
		}
		Refused(t, err, "unauthenticated")
		return
	}
	t.Error("the stream ended without an error")
}

func TestNoSecretIsStored(t *testing.T) {
	OnOneRuntime(t)
	p := signUp(t)
	const value = "a-value-for-the-sandbox-alone"
	sb := Create(t, p.client, hutch.Options{Env: map[string]string{"PRIVATE_NAME": value}, IdempotencyKey: "k"})
	Exec(t, sb, hutch.Command{Shell: "cat", Stdin: []byte(value), Env: map[string]string{"OTHER": value}})
	Must(sb.Files.WriteFile(t.Context(), "file", []byte(value)))
	if !regexp.MustCompile(`^hutch_live_[0-9a-f]{64}$`).MatchString(p.key) {
		t.Errorf("the key is %q", p.key)
	}
	page := visit(t, p.cookie, "GET", "/keys", nil).body
	Contains(t, page, p.key[:17]+"…")

	// One view of all tables, as records move from one to another.
	conn, dump := Must(database(t).BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})), page
	for _, table := range Must(pgx.CollectRows(Must(conn.Query(t.Context(), `SELECT tablename FROM pg_tables WHERE schemaname = 'public'`)), pgx.RowTo[string])) {
		dump += strings.Join(Must(pgx.CollectRows(Must(conn.Query(t.Context(), "SELECT t::text FROM "+table+" t")), pgx.RowTo[string])), "\n")
	}
	Contains(t, dump, p.email, "PRIVATE_NAME", "$argon2id$v=19$")
	unpeppered := sha256.Sum256([]byte(p.key))
	for _, secret := range []string{p.key[20:], p.token[20:], p.cookie[40:], testPassword, value, hex.EncodeToString(unpeppered[:])} {
		if strings.Contains(dump, secret) || strings.Contains(dump, hex.EncodeToString([]byte(secret))) {
			t.Errorf("%q is in the database or on the page", secret)
		}
	}
}

func TestNobodyMintsAWiderCredential(t *testing.T) {
	OnOneRuntime(t)
	mint := func(c *hutch.Client, kind hutch.Kind, scopes ...string) (string, error) {
		_, secret, err := c.CreateCredential(t.Context(), kind, hutch.CredentialOptions{Name: "n", Scopes: scopes})
		return secret, err
	}
	Refused(t, Err(mint(client, hutch.Key)), "permission_denied")
	Refused(t, Err(mint(client, hutch.Token)), "permission_denied")
	Refused(t, Err(mint(admin, hutch.Key, "keys.manage")), "permission_denied")
	Refused(t, Err(mint(admin, hutch.Key, "everything")), "invalid_argument")
	Refused(t, Err(mint(admin, "session")), "invalid_argument")

	narrow := clientWith(t, Must(mint(admin, hutch.Token, "keys.manage", "sandbox.read")))
	Refused(t, Err(mint(narrow, hutch.Key, "sandbox.create")), "permission_denied")
	Equal(t, "by default", Must(clientWith(t, Must(mint(narrow, hutch.Key))).WhoAmI(t.Context())).Permissions, []string{"sandbox.read"})
}

func TestATokenHasNoMoreThanItsPersonsRole(t *testing.T) {
	OnOneRuntime(t)
	p, conn := signUp(t), database(t)
	c := clientWith(t, p.token)
	org := Must(c.WhoAmI(t.Context())).OrgId
	for _, step := range []struct {
		role         string
		list, create int
	}{{"admin", 200, 200}, {"member", 200, 200}, {"viewer", 200, 403}, {"billing", 403, 403}} {
		Must(conn.Exec(t.Context(), `UPDATE memberships SET role = $1 WHERE org_id = $2`, step.role, org))
		Eventually(t, "the role holds", func() bool { return Must(c.WhoAmI(t.Context())).Role == step.role })
		Equal(t, step.role, []int{
			rpc(t, p.token, "SandboxService/ListSandboxes", nil).status,
			rpc(t, p.token, "CredentialService/CreateCredential", map[string]any{"kind": "key", "name": "n"}).status,
		}, []int{step.list, step.create})
	}
	Must(conn.Exec(t.Context(), `DELETE FROM memberships WHERE org_id = $1`, org))
	Eventually(t, "the token and the session have stopped working", func() bool {
		return hutch.Code(Err(c.WhoAmI(t.Context()))) == "unauthenticated" && visit(t, p.cookie, "GET", "/tokens", nil).status == 303
	})
}

func TestAnActionWithoutItsRecordDoesNotHappen(t *testing.T) {
	p, conn := signUp(t), database(t)
	sb := Create(t, p.client, hutch.Options{})
	org := Must(p.client.WhoAmI(t.Context())).OrgId
	Must(conn.Exec(t.Context(), fmt.Sprintf(`ALTER TABLE records ADD CONSTRAINT broken CHECK (org_id <> '%s' OR outcome <> 'intent') NOT VALID`, org)))
	for _, err := range []error{
		Err(sb.Exec(t.Context(), hutch.Shell("touch ran"))), Err(p.client.Create(t.Context(), hutch.Options{})), sb.Terminate(t.Context()),
	} {
		e := Refused(t, err, "internal")
		Equal(t, "retryable, with an id, and silent about SQL", []bool{e.Retryable, e.RequestID != "", strings.Contains(e.Text(), "broken")}, []bool{true, true, false})
	}
	Must(conn.Exec(t.Context(), `ALTER TABLE records DROP CONSTRAINT broken`))
	Equal(t, "files", Sh(t, sb, "ls"), "")
	Equal(t, "sandboxes", listIDs(t, p.client, hutch.Filter{}), []string{sb.ID})
}
