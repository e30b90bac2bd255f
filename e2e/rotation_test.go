package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestRotationKeepsAKeyAndOverlapsItsSecrets(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm, ctx := newTeam(t), t.Context()
	key, first, err := tm.admin.CreateCredential(ctx, hutch.Key, hutch.CredentialOptions{Name: "k"})
	OK(t, err)
	works := func(secrets ...string) (all []bool) {
		for _, secret := range secrets {
			all = append(all, rpc(t, secret, "CredentialService/WhoAmI", nil).status == 200)
		}
		return all
	}
	newest := func() *hutch.Credential {
		for c, err := range tm.admin.Credentials(ctx, hutch.Key) {
			if Must(c, err).Id == key.Id {
				return c
			}
		}
		return nil
	}
	rotate := func(c *hutch.Client, overlap time.Duration) (string, error) {
		_, secret, err := c.RotateCredential(ctx, hutch.Key, key.Id, overlap)
		return secret, err
	}
	Equal(t, "used, before and after a call", []bool{newest().LastUsedAt != nil, works(first)[0], newest().LastUsedAt != nil}, []bool{false, true, true})
	Must(tm.admin.ApplyPolicy(ctx, hutch.KeyLevel(key.Id), "{version: 1, rules: [{name: no, action: sandbox.list, tier: blocked}]}"))

	second := Must(rotate(tm.admin, time.Hour))
	Equal(t, "in the overlap", works(first, second), []bool{true, true})
	Equal(t, "its policy", rpc(t, second, "SandboxService/ListSandboxes", nil).code(), "policy_blocked")
	Equal(t, "shown", []any{newest().OverlapEndsAt != nil, newest().Prefix}, []any{true, second[:17]})
	Must(tm.conn.Exec(ctx, `UPDATE credentials SET old_expires_at = now() WHERE id = $1`, key.Id))
	Eventually(t, "the overlap is over", func() bool { return !works(first)[0] })
	third := Must(rotate(tm.admin, 0))
	Equal(t, "without an overlap", works(second, third), []bool{false, true})
	Refused(t, Err(rotate(tm.admin, 31*24*time.Hour)), "limit_exceeded")

	// Whoever rotates learns the secret.
	member := tm.join(t, "member")
	Refused(t, Err(rotate(clientWith(t, member.token), 0)), "permission_denied")
	Refused(t, Err(rotate(clientWith(t, mint(t, tm.token, hutch.Token, "keys.manage", "secrets.manage")), 0)), "permission_denied")
	key = &hutch.Credential{Id: Must(member.client.WhoAmI(ctx)).CredentialId}
	theirs := Must(rotate(clientWith(t, member.token), 0))
	taken := Must(rotate(tm.admin, time.Hour))
	Equal(t, "maker", newest().MadeBy, tm.email)
	Must(tm.admin.RemoveMember(ctx, member.email, "", true))
	Equal(t, "once its first maker is removed", works(theirs, taken), []bool{false, true})
}

func TestASandboxTokenIsForOneSandboxAndAShortTime(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm, ctx := newTeam(t), t.Context()
	maker := clientWith(t, mint(t, tm.token, hutch.Key))
	sb, other := Create(t, tm.client, hutch.Options{}), Create(t, tm.client, hutch.Options{})
	tokenOf := func(lifetime time.Duration, scopes ...string) string {
		return Must(maker.Sandbox(sb.ID).Token(ctx, lifetime, scopes...)).Token
	}
	brief, token := tokenOf(time.Second), tokenOf(0)
	bearer := clientWith(t, token)
	Equal(t, "a command", Sh(t, bearer.Sandbox(sb.ID), "echo hi | tee f"), "hi")
	Must(sb.Pause(ctx, hutch.PauseOptions{}))
	Equal(t, "a file, which wakes it", string(Must(bearer.Sandbox(sb.ID).Files.ReadFile(ctx, "f"))), "hi\n")

	// Every other route refuses it, and those that are for it refuse another sandbox.
	for name, r := range apiRoutes {
		res := aim(t, name, r, target{sandbox: other, own: "x", keyID: sb.ID, approval: sb.ID}, token)
		if got := apiDoor.outcome(res); got != "denied" && got != "absent" {
			t.Errorf("%s: %d %s", name, res.status, res.body)
		}
	}
	Refused(t, Err(bearer.Sandbox(sb.ID).Token(ctx, 0)), "permission_denied")
	Refused(t, bearer.Sandbox(sb.ID).Terminate(ctx), "permission_denied")
	reader := clientWith(t, tokenOf(0, "files.read")).Sandbox(sb.ID)
	Must(reader.Files.ReadFile(ctx, "f"))
	Refused(t, Err(reader.Exec(ctx, hutch.Shell("true"))), "permission_denied")
	Refused(t, Err(sb.Token(ctx, 0, "sandbox.manage")), "permission_denied")
	Refused(t, Err(sb.Token(ctx, 25*time.Hour)), "limit_exceeded")

	claims := jwt.MapClaims{}
	_, _, err := jwt.NewParser().ParseUnverified(token, claims)
	OK(t, err)
	claims["sub"] = other.ID
	unsigned := Must(jwt.NewWithClaims(jwt.SigningMethodNone, claims).SignedString(jwt.UnsafeAllowNoneSignatureType))
	resigned := Must(jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SigningString()) + token[strings.LastIndex(token, "."):]
	for _, changed := range []string{unsigned, resigned} {
		Refused(t, Err(clientWith(t, changed).Sandbox(other.ID).Info(ctx)), "unauthenticated")
	}
	for event, err := range clientWith(t, tokenOf(time.Second)).Sandbox(sb.ID).Files.Watch(ctx, ".", false) {
		if event.GetType() != "ready" {
			Refused(t, err, "unauthenticated")
		}
	}
	Refused(t, Err(clientWith(t, brief).Sandbox(sb.ID).Info(ctx)), "unauthenticated")

	// It is an agent, whoever made it, and it is under its maker's policy.
	id := Must(maker.WhoAmI(ctx)).CredentialId
	Must(tm.admin.ApplyPolicy(ctx, hutch.KeyLevel(id), "{version: 1, rules: [{name: no, action: files.read, tier: blocked}]}"))
	Must(tm.admin.ApplyPolicy(ctx, hutch.OrgLevel, `{version: 1, rules: [{name: no, action: process.exec, when: 'actor.type == "agent"', tier: blocked}]}`))
	Refused(t, Err(reader.Files.ReadFile(ctx, "f")), "policy_blocked")
	Sh(t, tm.admin.Sandbox(sb.ID), "true")
	Refused(t, Err(clientWith(t, Must(tm.admin.Sandbox(sb.ID).Token(ctx, 0)).Token).Sandbox(sb.ID).Exec(ctx, hutch.Shell("true"))), "policy_blocked")
	const once = "{version: 1, rules: [{name: once, action: files.stat, rate: {max: 1, window: 1h, per: key, then: blocked}}]}"
	Must(tm.admin.ApplyPolicy(ctx, hutch.OrgLevel, once))
	Must(bearer.Sandbox(sb.ID).Files.Stat(ctx, "f"))
	Refused(t, Err(clientWith(t, tokenOf(0)).Sandbox(sb.ID).Files.Stat(ctx, "f")), "policy_blocked")
	Equal(t, "a replay", rpc(t, tm.token, "PolicyService/SimulatePolicy", map[string]any{"draft": map[string]any{"source": once}}).status, 200)
	Must(bearer.Sandbox(sb.ID).Info(ctx))
	_, _, err = tm.admin.RotateCredential(ctx, hutch.Key, id, 0)
	OK(t, err)
	Refused(t, Err(bearer.Sandbox(sb.ID).Info(ctx)), "unauthenticated")
}
