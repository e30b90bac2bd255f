package web

import (
	"cmp"
	"slices"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Members is the page of an org's people, or of a project's.
type Members struct {
	// Project is nil for the org.
	Project *hutchv1.Project
	Members []*hutchv1.Member
	// Others could be added to the project.
	Others      []*hutchv1.Member
	Invitations []*hutchv1.Invitation
	// Grantable are the roles that the visitor can give and take. It is empty for someone who may only look.
	Grantable []*hutchv1.Role
	// Unmailed is an invitation that has just been made, and that somebody has to pass on.
	Unmailed *hutchv1.InviteResponse
	// Removing is the account whose form for that is shown.
	Removing string
}

func (m Members) path() string {
	if m.Project == nil {
		return "/members"
	}
	return "/projects/" + m.Project.Name
}

// changeable leaves out oneself in the org, where leaving and handing over have their own forms.
func (m Members) changeable(f Frame, member *hutchv1.Member) bool {
	if m.Project != nil {
		return f.Can("projects.manage")
	}
	return hasRole(m.Grantable, member.Role) && member.Email != "" && member.Email != f.Who.Email
}

func (m Members) firstRole() string {
	if hasRole(m.Grantable, "member") {
		return "member"
	}
	return ""
}

// address allows for an operator who has not signed up.
func address(member *hutchv1.Member) string { return cmp.Or(member.Email, "The operator") }

func memberOptions(members []*hutchv1.Member) (options []Option) {
	for _, member := range members {
		options = append(options, Option{Value: member.AccountId, Label: address(member)})
	}
	return options
}

// Roles is the page of built-in and custom roles.
type Roles struct {
	Roles []*hutchv1.Role
	// Grantable are the permissions that the visitor can put in a role.
	Grantable []string
	// Editing is the name of the one whose form is shown.
	Editing string
}

func (r Roles) editable(role *hutchv1.Role) bool {
	return !role.BuiltIn && len(r.Grantable) > 0 && !slices.ContainsFunc(role.Permissions, func(p string) bool { return !slices.Contains(r.Grantable, p) })
}

// Belonging is a person's place in an org, or their invitation to one.
type Belonging struct {
	OrgID, OrgName, Role string
	Invitation           *hutchv1.Invitation
}

// Orgs is the page of a person's orgs.
type Orgs struct {
	Orgs, Invited []Belonging
	// Confined means that the session came through one org's provider.
	Confined bool
}

// Settings is the page of the org itself.
type Settings struct {
	// Heirs could be handed the org.
	Heirs []*hutchv1.Member
	// LastOwner can't leave.
	LastOwner bool
}
