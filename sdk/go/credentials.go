package hutch

import (
	"context"
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type (
	// Credential describes an API key or a personal token.
	Credential = hutchv1.Credential
	// Identity describes the client's own credential.
	Identity = hutchv1.WhoAmIResponse
)

// Kind is a kind of credential.
type Kind string

// The kinds.
const (
	Key   Kind = "key"
	Token Kind = "token"
)

// CredentialOptions describe a new credential.
type CredentialOptions struct {
	Name string
	// Scopes default to those for using sandboxes.
	Scopes []string
	// ExpiresAt defaults to never.
	ExpiresAt time.Time
}

// SandboxToken is a short-lived credential for one sandbox.
type SandboxToken = hutchv1.SandboxToken

// KeysOf returns a client whose calls on credentials are about another project than its own token's.
func (c *Client) KeysOf(project string) *Client {
	other := *c
	other.keysProject = project
	return &other
}

// WhoAmI describes the client's own credential.
func (c *Client) WhoAmI(ctx context.Context) (*Identity, error) {
	return call(ctx, c.credentials.WhoAmI, &hutchv1.WhoAmIRequest{})
}

// CreateCredential returns a new credential and, this once, its secret. It needs a personal token.
func (c *Client) CreateCredential(ctx context.Context, kind Kind, o CredentialOptions) (*Credential, string, error) {
	req := &hutchv1.CreateCredentialRequest{Kind: string(kind), Name: o.Name, Scopes: o.Scopes, Project: c.keysProject}
	if !o.ExpiresAt.IsZero() {
		req.ExpiresAt = timestamppb.New(o.ExpiresAt)
	}
	res, err := call(ctx, c.credentials.CreateCredential, req)
	return res.GetCredential(), res.GetSecret(), err
}

// Credentials yields the project's keys or one's own tokens, newest first.
func (c *Client) Credentials(ctx context.Context, kind Kind) iter.Seq2[*Credential, error] {
	return pages(func(token string) ([]*Credential, string, error) {
		res, err := call(ctx, c.credentials.ListCredentials, &hutchv1.ListCredentialsRequest{Kind: string(kind), PageToken: token, Project: c.keysProject})
		return res.GetCredentials(), res.GetNextPageToken(), err
	})
}

// RevokeCredential revokes a credential by its id.
func (c *Client) RevokeCredential(ctx context.Context, kind Kind, id string) error {
	_, err := call(ctx, c.credentials.RevokeCredential, &hutchv1.RevokeCredentialRequest{Kind: string(kind), Id: id, Project: c.keysProject})
	return err
}

// RotateCredential returns a credential's new secret. The old one works until the overlap is over.
func (c *Client) RotateCredential(ctx context.Context, kind Kind, id string, overlap time.Duration) (*Credential, string, error) {
	res, err := call(ctx, c.credentials.RotateCredential, &hutchv1.RotateCredentialRequest{Kind: string(kind), Id: id, Project: c.keysProject, OverlapSeconds: seconds(overlap)})
	return res.GetCredential(), res.GetSecret(), err
}

// Token returns one for this sandbox's commands and files, to hand to a browser.
// The lifetime defaults to 15 minutes, and the scopes to all that it can have.
func (s *Sandbox) Token(ctx context.Context, lifetime time.Duration, scopes ...string) (*SandboxToken, error) {
	return call(ctx, s.client.credentials.CreateSandboxToken, &hutchv1.CreateSandboxTokenRequest{SandboxId: s.ID, Scopes: scopes, LifetimeSeconds: seconds(lifetime)})
}
