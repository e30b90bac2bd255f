package hutch

import (
	"context"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type (
	// SSO describes an org's identity provider and domains.
	SSO = hutchv1.Sso
	// GroupRole gives a role to one of the provider's groups.
	GroupRole = hutchv1.GroupRole
	// Provider is Hutch's client at an OpenID Connect provider.
	Provider = hutchv1.SetProviderRequest
)

// SSO needs the scope org.manage, and the calls that change it org.own.
func (c *Client) SSO(ctx context.Context) (*SSO, error) {
	return call(ctx, c.sso.GetSso, &hutchv1.GetSsoRequest{})
}

// SetProvider sets or replaces the org's identity provider.
func (c *Client) SetProvider(ctx context.Context, provider *Provider) (*SSO, error) {
	return call(ctx, c.sso.SetProvider, provider)
}

// DeleteProvider also ends the sessions that it opened.
func (c *Client) DeleteProvider(ctx context.Context) (*SSO, error) {
	return call(ctx, c.sso.DeleteProvider, &hutchv1.DeleteProviderRequest{})
}

// RequireProvider makes sessions and personal tokens depend on the provider's word, or not.
func (c *Client) RequireProvider(ctx context.Context, required bool) (*SSO, error) {
	return call(ctx, c.sso.SetProviderRequired, &hutchv1.SetProviderRequiredRequest{Required: required})
}

// SetGroupRoles replaces all that there are. The first that matches gives the role, and else defaultRole, if it isn't empty.
func (c *Client) SetGroupRoles(ctx context.Context, defaultRole string, roles ...*GroupRole) (*SSO, error) {
	return call(ctx, c.sso.SetGroupRoles, &hutchv1.SetGroupRolesRequest{GroupRoles: roles, DefaultRole: defaultRole})
}

// AddDomain claims a domain. The result has the TXT record that proves it.
func (c *Client) AddDomain(ctx context.Context, name string) (*SSO, error) {
	return call(ctx, c.sso.AddDomain, &hutchv1.AddDomainRequest{Name: name})
}

// VerifyDomain looks for that record.
func (c *Client) VerifyDomain(ctx context.Context, name string) (*SSO, error) {
	return call(ctx, c.sso.VerifyDomain, &hutchv1.VerifyDomainRequest{Name: name})
}

// RemoveDomain undoes AddDomain.
func (c *Client) RemoveDomain(ctx context.Context, name string) (*SSO, error) {
	return call(ctx, c.sso.RemoveDomain, &hutchv1.RemoveDomainRequest{Name: name})
}
