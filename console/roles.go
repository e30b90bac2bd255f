package console

import (
	"slices"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) mountRoles(router chi.Router) {
	router.Get("/roles", c.page("Roles", c.signedIn(c.roles)))
	router.Post("/roles", c.page("Roles", c.signedIn(c.createRole)))
	router.Post("/roles/update", c.page("Roles", c.signedIn(c.updateRole)))
	router.Post("/roles/delete", c.page("Roles", c.signedIn(c.deleteRole)))
}

func (c *console) roles(v *visit) error {
	list, err := c.Plane.ListRoles(v.Context(), v.who, &hutchv1.ListRolesRequest{})
	if err != nil {
		return err
	}
	page := web.Roles{Roles: list.Roles, Editing: v.FormValue("edit")}
	if v.who.Can(controlplane.RolesManage) {
		page.Grantable = slices.DeleteFunc(slices.Sorted(slices.Values(controlplane.RolePermissions)), func(p string) bool { return !v.who.CanEverywhere(p) })
	}
	v.render(web.RoleList(v.frame, page))
	return nil
}

func (c *console) createRole(v *visit) error {
	role, err := c.Plane.CreateRole(v.Context(), v.who, &hutchv1.CreateRoleRequest{Name: v.PostFormValue("name"), Permissions: v.PostForm["permission"]})
	if err != nil {
		return c.refused(v, err, "/roles", c.roles)
	}
	return v.done("/roles", "Created the role %s.", role.Name)
}

func (c *console) updateRole(v *visit) error {
	role, err := c.Plane.UpdateRole(v.Context(), v.who, &hutchv1.UpdateRoleRequest{Name: v.PostFormValue("name"), Permissions: v.PostForm["permission"]})
	if err != nil {
		v.Form.Set("edit", v.PostFormValue("name"))
		return c.refused(v, err, "/roles", c.roles)
	}
	return v.done("/roles", "Saved the role %s.", role.Name)
}

func (c *console) deleteRole(v *visit) error {
	if _, err := c.Plane.DeleteRole(v.Context(), v.who, &hutchv1.DeleteRoleRequest{Name: v.PostFormValue("name")}); err != nil {
		return c.refused(v, err, "/roles", c.roles)
	}
	return v.done("/roles", "Deleted the role %s.", v.PostFormValue("name"))
}
