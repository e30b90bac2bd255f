package console

import (
	"net/url"
	"slices"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) mountMembers(router chi.Router) {
	router.Get("/members", c.page("Members", c.signedIn(c.members)))
	router.Post("/members/role", c.page("Members", c.signedIn(c.setMember)))
	router.Post("/members/remove", c.page("Members", c.signedIn(c.removeMember)))
	router.Post("/invitations", c.page("Members", c.signedIn(c.invite)))
	router.Post("/invitations/withdraw", c.page("Members", c.signedIn(c.withdrawInvitation)))
}

func (c *console) members(v *visit) error { return c.showMembers(v, nil) }

func (c *console) showMembers(v *visit, unmailed *hutchv1.InviteResponse) error {
	list, err := c.Plane.ListMembers(v.Context(), v.who, &hutchv1.ListMembersRequest{})
	if err != nil {
		return err
	}
	page := web.Members{Members: list.Members, Unmailed: unmailed, Removing: v.FormValue("remove")}
	if v.who.Can(controlplane.MembersManage) {
		invited, err := c.Plane.ListInvitations(v.Context(), v.who, &hutchv1.ListInvitationsRequest{})
		if err != nil {
			return err
		}
		if page.Grantable, err = c.grantableRoles(v, ""); err != nil {
			return err
		}
		page.Invitations = invited.Invitations
	}
	v.frame.Path = "/members"
	v.render(web.MemberList(v.frame, page))
	return nil
}

func (c *console) grantableRoles(v *visit, project string) ([]*hutchv1.Role, error) {
	list, err := c.Plane.ListRoles(v.Context(), v.who, &hutchv1.ListRolesRequest{})
	return slices.DeleteFunc(list.GetRoles(), func(role *hutchv1.Role) bool { return !v.who.CanGrant(role, project) }), err
}

// membersOf returns the page that a change of members came from: the org's, or a project's.
func (c *console) membersOf(v *visit) (project, path string, show func(*visit) error) {
	if project = chi.URLParam(v.Request, "project"); project != "" {
		return project, "/projects/" + url.PathEscape(project), c.project
	}
	return "", "/members", c.members
}

func (c *console) setMember(v *visit) error {
	project, path, show := c.membersOf(v)
	req := &hutchv1.SetMemberRequest{Member: v.PostFormValue("member"), Role: v.PostFormValue("role"), Project: project}
	if _, err := c.Plane.SetMember(v.Context(), v.who, req); err != nil {
		return c.refused(v, err, path, show)
	}
	return v.done(path, "Their role is now %s.", req.Role)
}

func (c *console) removeMember(v *visit) error {
	project, path, show := c.membersOf(v)
	res, err := c.Plane.RemoveMember(v.Context(), v.who, &hutchv1.RemoveMemberRequest{
		Member: v.PostFormValue("member"), Project: project, RevokeKeys: v.PostForm.Has("revoke_keys"),
	})
	if err != nil {
		return c.refused(v, err, path, show)
	} else if res.RevokedKeys > 0 {
		return v.done(path, "Removed them, and revoked %d of their keys.", res.RevokedKeys)
	}
	return v.done(path, "Removed them.")
}

func (c *console) invite(v *visit) error {
	res, err := c.Plane.Invite(v.Context(), v.who, &hutchv1.InviteRequest{Email: v.PostFormValue("email"), Role: v.PostFormValue("role")})
	if err != nil {
		return c.refused(v, err, "/members", c.members)
	} else if res.NotMailed != "" && v.who.Can(controlplane.MembersRead) {
		return c.showMembers(v, res)
	}
	return v.done("/members", "Invited %s.", res.Invitation.Email)
}

func (c *console) withdrawInvitation(v *visit) error {
	if _, err := c.Plane.WithdrawInvitation(v.Context(), v.who, &hutchv1.WithdrawInvitationRequest{Invitation: v.PostFormValue("invitation")}); err != nil {
		return c.refused(v, err, "/members", c.members)
	}
	return v.done("/members", "Withdrew the invitation.")
}
