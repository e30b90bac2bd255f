package hutch

import (
	"context"

	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type (
	// Secret describes one of the vault's secrets. Nothing returns its value.
	Secret = hutchv1.Secret
	// SecretPolicy says how a secret may be used.
	SecretPolicy = hutchv1.SecretPolicy
	// OAuthClient is Hutch's registration with an OAuth provider.
	OAuthClient = hutchv1.OAuthClient
	// LentSecret describes a secret that a sandbox has.
	LentSecret = hutchv1.LentSecret
)

// Hosts returns the policy of a secret that is brokered to these hosts, in the Authorization header.
func Hosts(hosts ...string) *SecretPolicy { return &SecretPolicy{Hosts: hosts} }

// SecretName names a secret of the client's project or, with Org, of the whole org.
type SecretName struct {
	Name string
	Org  bool
}

func (n SecretName) scope() string {
	if n.Org {
		return "org"
	}
	return "project"
}

// PutSecret creates a secret, rotates it or changes its policy. An empty value, or a nil policy, keeps the one that it has.
// It returns when running sandboxes have the change.
func (c *Client) PutSecret(ctx context.Context, name SecretName, value string, policy *SecretPolicy) (*Secret, error) {
	return call(ctx, c.secrets.PutSecret, &hutchv1.PutSecretRequest{Name: name.Name, Scope: name.scope(), Value: value, Policy: policy})
}

// PutOAuthSecret creates a secret whose value comes from an OAuth provider, once it is connected.
// This and the next two need a personal token with the scope secrets.manage.
func (c *Client) PutOAuthSecret(ctx context.Context, name SecretName, client *OAuthClient, policy *SecretPolicy) (*Secret, error) {
	return call(ctx, c.secrets.PutSecret, &hutchv1.PutSecretRequest{Name: name.Name, Scope: name.scope(), Oauth: client, Policy: policy})
}

// ConnectSecret returns the address to open in a browser that is signed in to the org's console.
func (c *Client) ConnectSecret(ctx context.Context, name SecretName) (string, error) {
	res, err := call(ctx, c.secrets.ConnectSecret, &hutchv1.ConnectSecretRequest{Name: name.Name, Scope: name.scope()})
	return res.GetAuthorizationUrl(), err
}

// DisconnectSecret stops lending an OAuth secret's token, and revokes it at the provider.
func (c *Client) DisconnectSecret(ctx context.Context, name SecretName) (*Secret, error) {
	return call(ctx, c.secrets.DisconnectSecret, &hutchv1.DisconnectSecretRequest{Name: name.Name, Scope: name.scope()})
}

// Secrets lists the project's secrets and the org's, by name.
func (c *Client) Secrets(ctx context.Context) ([]*Secret, error) {
	res, err := call(ctx, c.secrets.ListSecrets, &hutchv1.ListSecretsRequest{})
	return res.GetSecrets(), err
}

// DeleteSecret revokes a secret in running sandboxes, and destroys it. With force, it deletes an OAuth secret even if
// the provider can't revoke its token.
func (c *Client) DeleteSecret(ctx context.Context, name SecretName, force bool) error {
	_, err := call(ctx, c.secrets.DeleteSecret, &hutchv1.DeleteSecretRequest{Name: name.Name, Scope: name.scope(), Force: force})
	return err
}

// Loan is a secret for a sandbox. With only a name, it is the vault's: the project's, else the org's.
type Loan struct {
	Name   string
	value  secret.String
	policy *SecretPolicy
}

// Inline returns a secret for one sandbox alone. When it replaces another, a nil policy keeps that one's.
// An empty value is refused, and not taken to mean the vault's secret.
func Inline(name, value string, policy *SecretPolicy) Loan {
	if value == "" && policy == nil {
		policy = &SecretPolicy{Mode: "delivered"}
	}
	return Loan{name, secret.New(value), policy}
}

func (l Loan) message() *hutchv1.SecretLoan {
	return &hutchv1.SecretLoan{Name: l.Name, Value: l.value.Reveal(), Policy: l.policy}
}

// Lend gives the running sandbox a secret, or replaces the one of that name. Its placeholder stays the same.
func (s *Sandbox) Lend(ctx context.Context, loan Loan) (*LentSecret, error) {
	return call(ctx, s.client.secrets.LendSecret, &hutchv1.LendSecretRequest{SandboxId: s.ID, Secret: loan.message()})
}

// Withdraw takes a secret from the running sandbox.
func (s *Sandbox) Withdraw(ctx context.Context, name string) error {
	_, err := call(ctx, s.client.secrets.WithdrawSecret, &hutchv1.WithdrawSecretRequest{SandboxId: s.ID, Name: name})
	return err
}
