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

// WhoAmI describes the client's own credential.
func (c *Client) WhoAmI(ctx context.Context) (*Identity, error) {
	return call(ctx, c.credentials.WhoAmI, &hutchv1.WhoAmIRequest{})
}

// CreateCredential returns a new credential and, this once, its secret. It needs a personal token.
func (c *Client) CreateCredential(ctx context.Context, kind Kind, o CredentialOptions) (*Credential, string, error) {
	req := &hutchv1.CreateCredentialRequest{Kind: string(kind), Name: o.Name, Scopes: o.Scopes}
	if !o.ExpiresAt.IsZero() {
		req.ExpiresAt = timestamppb.New(o.ExpiresAt)
	}
	res, err := call(ctx, c.credentials.CreateCredential, req)
	return res.GetCredential(), res.GetSecret(), err
}

// Credentials yields the org's keys or one's own tokens, newest first.
func (c *Client) Credentials(ctx context.Context, kind Kind) iter.Seq2[*Credential, error] {
	return pages(func(token string) ([]*Credential, string, error) {
		res, err := call(ctx, c.credentials.ListCredentials, &hutchv1.ListCredentialsRequest{Kind: string(kind), PageToken: token})
		return res.GetCredentials(), res.GetNextPageToken(), err
	})
}

// RevokeCredential revokes a credential by its id.
func (c *Client) RevokeCredential(ctx context.Context, kind Kind, id string) error {
	_, err := call(ctx, c.credentials.RevokeCredential, &hutchv1.RevokeCredentialRequest{Kind: string(kind), Id: id})
	return err
}
