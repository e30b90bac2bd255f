package console

import (
	"slices"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) mountOrgs(router chi.Router) {
	router.Get("/orgs", c.page("Your orgs", c.asPerson(c.orgs)))
	router.Post("/orgs", c.page("Your orgs", c.asPerson(c.createOrg)))
	router.Post("/orgs/accept", c.page("Your orgs", c.asPerson(c.answerInvitation(true))))
	router.Post("/orgs/decline", c.page("Your orgs", c.asPerson(c.answerInvitation(false))))
	router.Post("/orgs/leave", c.page("Your orgs", c.asPerson(c.leaveAnyOrg)))
	router.Get("/settings", c.page("Settings", c.signedIn(c.settings)))
	router.Post("/settings/name", c.page("Settings", c.signedIn(c.renameOrg)))
	router.Post("/settings/transfer", c.page("Settings", c.signedIn(c.transferOrg)))
	router.Post("/settings/leave", c.page("Settings", c.signedIn(c.leaveOrg)))
	router.Post("/settings/delete", c.page("Settings", c.signedIn(c.deleteOrg)))
}

func (c *console) orgs(v *visit) error {
	orgs, invited, err := c.Plane.MyOrgs(v.Context(), v.who)
	if err != nil {
		return err
	}
	page := web.Orgs{Confined: v.who.Confined()}
	for _, b := range slices.Concat(orgs, invited) {
		if b.Invitation == nil {
			page.Orgs = append(page.Orgs, web.Belonging(b))
		} else {
			page.Invited = append(page.Invited, web.Belonging(b))
		}
	}
	v.render(web.OrgList(v.frame, page))
	return nil
}

func (c *console) createOrg(v *visit) error {
	id, err := c.Plane.CreateOrg(v.Context(), v.who, v.PostFormValue("name"))
	if err != nil {
		return c.refused(v, err, "/orgs", c.orgs)
	}
	c.remember(v, id)
	return v.done("/members?in="+id, "Created the org. Invite your team.")
}

func (c *console) answerInvitation(accept bool) func(*visit) error {
	return func(v *visit) error {
		id, err := c.Plane.AnswerInvitation(v.Context(), v.who, v.PostFormValue("id"), accept)
		if err != nil {
			return c.refused(v, err, "/orgs", c.orgs)
		} else if !accept {
			return v.done("/orgs", "Declined the invitation.")
		}
		c.remember(v, id)
		return v.done("/?in="+id, "You have joined the org.")
	}
}

func (c *console) leaveAnyOrg(v *visit) error {
	if err := c.Plane.LeaveOrg(v.Context(), v.who, v.PostFormValue("org"), false); err != nil {
		return c.refused(v, err, "/orgs", c.orgs)
	}
	return v.done("/orgs", "You have left the org.")
}

func (c *console) settings(v *visit) error {
	var page web.Settings
	if v.who.Can(controlplane.OrgOwn) {
		list, err := c.Plane.ListMembers(v.Context(), v.who, &hutchv1.ListMembersRequest{})
		if err != nil {
			return err
		}
		page.Heirs = slices.DeleteFunc(list.Members, func(m *hutchv1.Member) bool { return m.Email == v.frame.Who.Email })
		page.LastOwner = !slices.ContainsFunc(page.Heirs, func(m *hutchv1.Member) bool { return m.Role == v.frame.Who.Role })
	}
	v.render(web.OrgSettings(v.frame, page))
	return nil
}

func (c *console) renameOrg(v *visit) error {
	if _, err := c.Plane.RenameOrg(v.Context(), v.who, &hutchv1.RenameOrgRequest{Name: v.PostFormValue("name")}); err != nil {
		return c.refused(v, err, "/settings", c.settings)
	}
	return v.done("/settings", "Renamed the org.")
}

func (c *console) transferOrg(v *visit) error {
	if _, err := c.Plane.TransferOrg(v.Context(), v.who, &hutchv1.TransferOrgRequest{Member: v.PostFormValue("member")}); err != nil {
		return c.refused(v, err, "/settings", c.settings)
	}
	return v.done("/members", "Transferred ownership. You are an admin now.")
}

func (c *console) leaveOrg(v *visit) error {
	return c.afterOrg(v, "You have left %s.", c.Plane.LeaveOrg(v.Context(), v.who, v.frame.Who.OrgId, v.PostForm.Has("revoke_keys")))
}

func (c *console) deleteOrg(v *visit) error {
	_, err := c.Plane.DeleteOrg(v.Context(), v.who, &hutchv1.DeleteOrgRequest{Name: v.PostFormValue("confirm")})
	return c.afterOrg(v, "Deleted %s.", err)
}

// afterOrg follows the visitor's last act in one.
func (c *console) afterOrg(v *visit, notice string, err error) error {
	if err != nil {
		return c.refused(v, err, "/settings", c.settings)
	}
	c.remember(v, "")
	return v.done("/orgs", notice, v.frame.Who.OrgName)
}
