package hutch

import (
	"context"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// The calls here need a personal token. A member is named by email address, or by account id.
type (
	// Member is a person in the org, or in a project.
	Member = hutchv1.Member
	// Invitation is one that is open.
	Invitation = hutchv1.Invitation
	// Invited is a new invitation, and whether it was mailed.
	Invited = hutchv1.InviteResponse
	// Role is a set of permissions.
	Role = hutchv1.Role
	// Project has its own sandboxes, members, keys, secrets and policy.
	Project = hutchv1.Project
)

func onlyError[T any](_ T, err error) error { return err }

// RenameOrg changes the name that people see.
func (c *Client) RenameOrg(ctx context.Context, name string) error {
	return onlyError(call(ctx, c.org.RenameOrg, &hutchv1.RenameOrgRequest{Name: name}))
}

// TransferOrg makes a member an owner, and the caller an admin.
func (c *Client) TransferOrg(ctx context.Context, member string) error {
	return onlyError(call(ctx, c.org.TransferOrg, &hutchv1.TransferOrgRequest{Member: member}))
}

// DeleteOrg ends the org's sandboxes and shreds its data, if it has that name. It can't be undone.
func (c *Client) DeleteOrg(ctx context.Context, name string) error {
	return onlyError(call(ctx, c.org.DeleteOrg, &hutchv1.DeleteOrgRequest{Name: name}))
}

// Members returns the org's or, with a project, those who have been added to that.
func (c *Client) Members(ctx context.Context, project string) ([]*Member, error) {
	res, err := call(ctx, c.org.ListMembers, &hutchv1.ListMembersRequest{Project: project})
	return res.GetMembers(), err
}

// SetMember changes a member's role in the org or, with a project, gives them one there.
func (c *Client) SetMember(ctx context.Context, member, role, project string) error {
	return onlyError(call(ctx, c.org.SetMember, &hutchv1.SetMemberRequest{Member: member, Role: role, Project: project}))
}

// RemoveMember takes a person out of the org, or out of a project, and returns how many of their keys it has revoked.
func (c *Client) RemoveMember(ctx context.Context, member, project string, revokeKeys bool) (int, error) {
	res, err := call(ctx, c.org.RemoveMember, &hutchv1.RemoveMemberRequest{Member: member, Project: project, RevokeKeys: revokeKeys})
	return int(res.GetRevokedKeys()), err
}

// Invite lets whoever proves the address join the org. The role defaults to member.
func (c *Client) Invite(ctx context.Context, email, role string) (*Invited, error) {
	return call(ctx, c.org.Invite, &hutchv1.InviteRequest{Email: email, Role: role})
}

// Invitations returns those that are open.
func (c *Client) Invitations(ctx context.Context) ([]*Invitation, error) {
	res, err := call(ctx, c.org.ListInvitations, &hutchv1.ListInvitationsRequest{})
	return res.GetInvitations(), err
}

// WithdrawInvitation ends one, by its id or its email address.
func (c *Client) WithdrawInvitation(ctx context.Context, invitation string) error {
	return onlyError(call(ctx, c.org.WithdrawInvitation, &hutchv1.WithdrawInvitationRequest{Invitation: invitation}))
}

// Roles returns the built-in ones, and then the org's own.
func (c *Client) Roles(ctx context.Context) ([]*Role, error) {
	res, err := call(ctx, c.org.ListRoles, &hutchv1.ListRolesRequest{})
	return res.GetRoles(), err
}

// CreateRole adds a custom role.
func (c *Client) CreateRole(ctx context.Context, name string, permissions ...string) (*Role, error) {
	return call(ctx, c.org.CreateRole, &hutchv1.CreateRoleRequest{Name: name, Permissions: permissions})
}

// UpdateRole replaces a custom role's permissions.
func (c *Client) UpdateRole(ctx context.Context, name string, permissions ...string) (*Role, error) {
	return call(ctx, c.org.UpdateRole, &hutchv1.UpdateRoleRequest{Name: name, Permissions: permissions})
}

// DeleteRole removes one that nobody has.
func (c *Client) DeleteRole(ctx context.Context, name string) error {
	return onlyError(call(ctx, c.org.DeleteRole, &hutchv1.DeleteRoleRequest{Name: name}))
}

// Projects returns those that the caller can work in.
func (c *Client) Projects(ctx context.Context) ([]*Project, error) {
	res, err := call(ctx, c.org.ListProjects, &hutchv1.ListProjectsRequest{})
	return res.GetProjects(), err
}

// CreateProject adds one. Every member of the org works in one that is open.
func (c *Client) CreateProject(ctx context.Context, name string, open bool) (*Project, error) {
	return call(ctx, c.org.CreateProject, &hutchv1.CreateProjectRequest{Name: name, Open: open})
}

// UpdateProject opens or closes one.
func (c *Client) UpdateProject(ctx context.Context, name string, open bool) (*Project, error) {
	return call(ctx, c.org.UpdateProject, &hutchv1.UpdateProjectRequest{Name: name, Open: open})
}

// DeleteProject removes one that holds no work, and revokes its keys and tokens.
func (c *Client) DeleteProject(ctx context.Context, name string) error {
	return onlyError(call(ctx, c.org.DeleteProject, &hutchv1.DeleteProjectRequest{Name: name}))
}
