package network

import (
	"context"
	"fmt"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

// store puts a new secret in the vault, until the test ends.
func store(t *testing.T, name hutch.SecretName, policy *hutch.SecretPolicy) (value string) {
	value = unique("canary-")
	Must(dev.Admin.PutSecret(t.Context(), name, value, policy))
	t.Cleanup(func() { _ = dev.Admin.DeleteSecret(context.Background(), name, true) })
	return value
}

// sent returns the Authorization header that api.test gets for the given one.
func sent(t *testing.T, sb *hutch.Sandbox, given string) string {
	t.Helper()
	mark := unique("")
	Sh(t, sb, `curl -sf -H "Authorization: `+given+`" https://api.test/`+mark)
	_, header, _ := strings.Cut(outside.Seen(mark)[0], "Authorization: ")
	header, _, _ = strings.Cut(header, "\r\n")
	return header
}

var key = hutch.SecretName{Name: "KEY"}

func TestRotationAndRevocationReachRunningSandboxes(t *testing.T) {
	first := store(t, key, hutch.Hosts("api.test"))
	store(t, hutch.SecretName{Name: "OTHER"}, hutch.Hosts("api.test"))
	sb, without := create(t, hutch.Allow("api.test"), hutch.Loan{Name: "KEY"}), create(t, hutch.Allow("api.test"))
	placeholder := Sh(t, sb, "echo $KEY$OTHER")
	Equal(t, "the first value", sent(t, sb, placeholder), first)
	Equal(t, "in a sandbox that wasn't lent it", sent(t, without, placeholder+"$KEY"), placeholder)

	second := unique("canary-")
	Equal(t, "version", Must(dev.Client.PutSecret(t.Context(), key, second, nil)).Version, 2)
	Equal(t, "after a rotation", sent(t, sb, placeholder), second)
	Contains(t, Sh(t, sb, "curl -sf https://api.test/"+first), "/"+strings.Repeat("*", len(first)))

	stream := hold(t, sb, "curl -sN "+bearer+"https://api.test/events?id=never")
	OK(t, dev.Client.DeleteSecret(t.Context(), key, false))
	Contains(t, fmt.Sprint(stream().Denials), "revoked")
	Equal(t, "after its deletion", sent(t, sb, "$KEY"), placeholder)
	Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Secrets: []hutch.Loan{{Name: "KEY"}}})), "secret_not_found")
}

func TestAnInlineSecretKeepsItsPlaceholder(t *testing.T) {
	sb := create(t, hutch.Allow("api.test"))
	Refused(t, Err(sb.Lend(t.Context(), hutch.Inline("KEY", "has no hosts", nil))), "invalid_argument")
	placeholder := Must(sb.Lend(t.Context(), hutch.Inline("KEY", "the first value", hutch.Hosts("api.test")))).Placeholder
	Equal(t, "lent", sent(t, sb, "$KEY"), "the first value")
	Must(sb.Lend(t.Context(), hutch.Inline("KEY", "the second value", nil)))
	Equal(t, "replaced", sent(t, sb, placeholder), "the second value")
	OK(t, sb.Withdraw(t.Context(), "KEY"))
	Equal(t, "withdrawn", sent(t, sb, placeholder+"$KEY"), placeholder)
	Refused(t, sb.Withdraw(t.Context(), "KEY"), "secret_not_found")
	Must(sb.Lend(t.Context(), hutch.Inline("KEY", "the third value", hutch.Hosts("api.test"))))
	Equal(t, "lent again", sent(t, sb, placeholder), "the third value")
	Equal(t, "the vault", len(Must(dev.Client.Secrets(t.Context()))), 0)

	conn := Must(dev.Database(t.Context()))
	defer conn.Close(t.Context())
	sealed := func() (is bool) {
		OK(t, conn.QueryRow(t.Context(), `SELECT loans->0 ? 'sealed' FROM sandboxes WHERE id = $1`, sb.ID).Scan(&is))
		return is
	}
	Equal(t, "kept while it runs", sealed(), true)
	OK(t, sb.Terminate(t.Context()))
	Equal(t, "kept after its end", sealed(), false)
}

func TestADeliveredSecretIsInTheEnvironment(t *testing.T) {
	value := store(t, key, &hutch.SecretPolicy{Mode: "delivered"})
	sb := create(t, hutch.Allow("a.test"), hutch.Loan{Name: "KEY"})
	Equal(t, "the variable", Sh(t, sb, "echo $KEY"), value)
	if records := denied(t, sb, "curl -sf -H 'Host: b.test' a.test/$KEY || curl -s $KEY.test") + history(t, sb); strings.Contains(records, value) {
		t.Errorf("it is on record: %s", records)
	}
	Must(dev.Client.PutSecret(t.Context(), key, "two\nlines", nil))
	Equal(t, "after a rotation", Sh(t, sb, `echo "$KEY"`), "two\nlines")
	Refused(t, Err(dev.Client.PutSecret(t.Context(), key, "", hutch.Hosts("a.test"))), "invalid_argument")
	OK(t, dev.Client.DeleteSecret(t.Context(), key, false))
	Contains(t, Sh(t, sb, "echo $KEY"), "hutch_secret_")
}

func TestOnlyAPersonOrANewValueWidensAPolicy(t *testing.T) {
	OnOneRuntime(t)
	own := Must(dev.Client.WhoAmI(t.Context())).CredentialId
	narrow := func(change func(*hutch.SecretPolicy)) *hutch.SecretPolicy {
		p := &hutch.SecretPolicy{Hosts: []string{"*.api.test:443"}, Headers: []string{"A", "B"}, Keys: []string{own}}
		change(p)
		return p
	}
	for what, wider := range map[string]*hutch.SecretPolicy{
		"hosts":            narrow(func(p *hutch.SecretPolicy) { p.Hosts = []string{"*.api.test"} }),
		"headers":          narrow(func(p *hutch.SecretPolicy) { p.Headers = nil }),
		"query parameters": narrow(func(p *hutch.SecretPolicy) { p.Query = []string{"q"} }),
		"keys":             narrow(func(p *hutch.SecretPolicy) { p.Keys = nil }),
		"mode":             {Mode: "delivered", Keys: []string{own}},
	} {
		reset := func() { store(t, key, narrow(func(*hutch.SecretPolicy) {})) }
		reset()
		Contains(t, Refused(t, Err(dev.Client.PutSecret(t.Context(), key, "", wider)), "secret_forbidden").Message, "widens the "+what)
		Must(dev.Client.PutSecret(t.Context(), key, "", narrow(func(p *hutch.SecretPolicy) { p.Hosts, p.Headers = []string{"a.api.test:443"}, []string{"b"} })))
		Must(dev.Client.PutSecret(t.Context(), key, "a value of its own", wider))
		reset()
		Must(dev.Admin.PutSecret(t.Context(), key, "", wider))
	}
}

func TestPermittedKeysAndScopes(t *testing.T) {
	orgs := hutch.SecretName{Name: "KEY", Org: true}
	Refused(t, Err(dev.Client.PutSecret(t.Context(), orgs, "from a key", hutch.Hosts("api.test"))), "permission_denied")
	other, otherSecret, err := dev.Admin.CreateCredential(t.Context(), hutch.Key, hutch.CredentialOptions{Name: "other"})
	OK(t, err)
	policy := &hutch.SecretPolicy{Hosts: []string{"api.test"}, Keys: []string{Must(dev.Client.WhoAmI(t.Context())).CredentialId}}
	value, outsider := store(t, orgs, policy), Client(t, dev.URL, otherSecret)
	sb := create(t, hutch.Allow("api.test"), hutch.Loan{Name: "KEY"})
	Equal(t, "the org's", sent(t, sb, "$KEY"), value)
	Refused(t, Err(outsider.Create(t.Context(), hutch.Options{Secrets: []hutch.Loan{{Name: "KEY"}}})), "secret_forbidden")
	Refused(t, Err(outsider.Sandbox(sb.ID).Exec(t.Context(), hutch.Argv("true"))), "secret_forbidden")

	policy.Keys = []string{other.Id}
	Must(dev.Admin.PutSecret(t.Context(), orgs, "", policy))
	Contains(t, sent(t, sb, "$KEY"), "hutch_secret_")
	Must(outsider.Sandbox(sb.ID).Lend(t.Context(), hutch.Loan{Name: "KEY"}))
	Equal(t, "lent by a permitted key", sent(t, outsider.Sandbox(sb.ID), "$KEY"), value)

	projects := store(t, key, hutch.Hosts("api.test"))
	Equal(t, "the project's comes first", sent(t, create(t, hutch.Allow("api.test"), hutch.Loan{Name: "KEY"}), "$KEY"), projects)
}

func TestBadSecretsAreRefusedWithoutBeingQuoted(t *testing.T) {
	OnOneRuntime(t)
	const value = "canary-value"
	for want, err := range map[string]error{
		"that of its variable": Err(dev.Client.PutSecret(t.Context(), hutch.SecretName{Name: "KEY=" + value}, value, hutch.Hosts("a.test"))),
		"needs hosts":          Err(dev.Client.PutSecret(t.Context(), key, value, nil)),
		"needs a value":        Err(dev.Client.PutSecret(t.Context(), key, "", hutch.Hosts("a.test"))),
		"a line break":         Err(dev.Client.PutSecret(t.Context(), key, value+"\r\nX: y", hutch.Hosts("a.test"))),
		"shorter than":         Err(dev.Client.PutSecret(t.Context(), key, "short", hutch.Hosts("a.test"))),
		"the limit is":         Err(dev.Client.PutSecret(t.Context(), key, strings.Repeat(value, 2000), hutch.Hosts("a.test"))),
		`as "a.test"`:          Err(dev.Client.PutSecret(t.Context(), key, value, hutch.Hosts("https://a.test/"))),
		"only to names":        Err(dev.Client.PutSecret(t.Context(), key, value, hutch.Hosts("192.0.2.1"))),
		"no header":            Err(dev.Client.PutSecret(t.Context(), key, value, &hutch.SecretPolicy{Hosts: []string{"a.test"}, Headers: []string{"host"}})),
		"by its id":            Err(dev.Client.PutSecret(t.Context(), key, value, &hutch.SecretPolicy{Hosts: []string{"a.test"}, Keys: []string{value}})),
		"named twice":          Err(dev.Client.Create(t.Context(), hutch.Options{Env: map[string]string{"KEY": ""}, Secrets: []hutch.Loan{{Name: "KEY"}}})),
		"has no value":         Err(dev.Client.Create(t.Context(), hutch.Options{Secrets: []hutch.Loan{hutch.Inline("KEY", "", nil)}})),
	} {
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, value) {
			t.Errorf("got %s, want %q", text, want)
		}
	}
}
