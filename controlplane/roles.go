package controlplane

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const foreignKeyViolation = "23503"

// findRole returns the permissions of a built-in role, or of one of the org's own.
func findRole(ctx context.Context, q *db.Queries, orgID, name string) ([]Permission, error) {
	absent := fault.New(fault.RoleNotFound, "there is no role %.60q", name).On("the role")
	if permissions, ok := rolePermissions[name]; ok {
		return permissions, nil
	} else if !slug.MatchString(name) {
		return nil, absent
	}
	stored, err := q.GetRole(ctx, db.GetRoleParams{OrgID: orgID, Name: name})
	return permissionsOf(name, stored), whenAbsent(err, absent)
}

// ListRoles returns the built-in roles, and then the org's own.
func (p *Plane) ListRoles(ctx context.Context, who Actor, _ *hutchv1.ListRolesRequest) (*hutchv1.ListRolesResponse, error) {
	res := &hutchv1.ListRolesResponse{}
	for _, name := range BuiltInRoles {
		res.Roles = append(res.Roles, &hutchv1.Role{Name: name, Permissions: slices.Clone(rolePermissions[name]), BuiltIn: true})
	}
	return answer(res, p.perform(ctx, who, action{name: "role.list", needs: MembersRead, ofOrg: true, intend: func(ctx context.Context, q *db.Queries) error {
		rows, err := q.ListRoles(ctx, who.orgID)
		for _, r := range rows {
			res.Roles = append(res.Roles, &hutchv1.Role{Name: r.Name, Permissions: permissionsOf(r.Name, r.Permissions)})
		}
		return err
	}}))
}

// CanGrant reports whether the actor may give a role in the org or in a project, or take it away.
func (a Actor) CanGrant(role *hutchv1.Role, project string) bool {
	return checkRoleIn(a, role.Name, role.Permissions, project) == nil
}

func checkCustom(name string) error {
	if slices.Contains(BuiltInRoles, name) {
		return fault.New(fault.NameTaken, "%s is a built-in role", name).On("the name").Because("Those are the same in every org.").Remedy("Choose another name.")
	}
	return checkSlug(name)
}

// parsePermissions returns them in order, each once.
func parsePermissions(asked []string) ([]Permission, error) {
	const field = "the permissions"
	var known []Permission
	for _, text := range asked {
		if known = append(known, normalName(text)); !slices.Contains(RolePermissions, normalName(text)) {
			return nil, invalid("a role can't have the permission %.60q", text).On(field).Remedy("Use any of: %s.", strings.Join(RolePermissions, ", "))
		}
	}
	if len(known) == 0 {
		return nil, invalid("the role has no permission").On(field).Remedy("Give it at least one.")
	} else if far := intersect(farReaching, known); len(far) > 0 && !slices.Contains(known, ProjectsManage) {
		return nil, invalid("%s reaches into every project, so it goes only with %s", far[0], ProjectsManage).On(field).Remedy("Add that, or leave this out.")
	}
	return intersect(RolePermissions, known), nil
}

// CreateRole adds a custom role.
func (p *Plane) CreateRole(ctx context.Context, who Actor, req *hutchv1.CreateRoleRequest) (*hutchv1.Role, error) {
	return p.putRole(ctx, who, "create", req.Name, req.Permissions, func(ctx context.Context, q *db.Queries, name string) error {
		if _, err := findRole(ctx, q, who.orgID, name); !fault.Is(err, fault.RoleNotFound) {
			return cmp.Or[error](err, fault.New(fault.NameTaken, "there is a role named %s already", name).On("the name"))
		}
		count, err := q.CountTeam(ctx, who.orgID)
		return cmp.Or(err, checkRange("the number of custom roles", count.Roles+1, 0, limits.Roles))
	})
}

// UpdateRole replaces a custom role's permissions, for all who have it.
func (p *Plane) UpdateRole(ctx context.Context, who Actor, req *hutchv1.UpdateRoleRequest) (*hutchv1.Role, error) {
	return p.putRole(ctx, who, "update", req.Name, req.Permissions, func(ctx context.Context, q *db.Queries, name string) error {
		return checkRole(ctx, q, who, name, "")
	})
}

func (p *Plane) putRole(ctx context.Context, who Actor, verb, name string, asked []string, check func(context.Context, *db.Queries, string) error) (*hutchv1.Role, error) {
	permissions, err := parsePermissions(asked)
	role := &hutchv1.Role{Name: normalName(name), Permissions: permissions}
	a := action{name: "role." + verb, needs: RolesManage, inputs: details{"name": role.Name, "permissions": permissions}, invalid: cmp.Or(checkCustom(role.Name), err)}
	return answer(role, p.changeTeam(ctx, who, a, func(ctx context.Context, q *db.Queries) error {
		if err := cmp.Or(check(ctx, q, role.Name), checkGrant(who, permissions)); err != nil {
			return err
		}
		return q.PutRole(ctx, db.PutRoleParams{OrgID: who.orgID, Name: role.Name, Permissions: permissions})
	}))
}

// DeleteRole removes a custom role that nobody has, and the invitations to it.
func (p *Plane) DeleteRole(ctx context.Context, who Actor, req *hutchv1.DeleteRoleRequest) (*hutchv1.DeleteRoleResponse, error) {
	name := normalName(req.Name)
	a := action{name: "role.delete", needs: RolesManage, inputs: details{"name": name}, invalid: checkCustom(name)}
	return answer(&hutchv1.DeleteRoleResponse{}, p.changeTeam(ctx, who, a, func(ctx context.Context, q *db.Queries) error {
		if err := checkRole(ctx, q, who, name, ""); err != nil {
			return err
		}
		err := q.DeleteRole(ctx, db.DeleteRoleParams{OrgID: who.orgID, Name: name})
		if violation(err).Code == foreignKeyViolation {
			return fault.New(fault.InUse, "the role %s is in use", name).
				Because("A member has it in the org or in a project, or a group of the org's provider is mapped to it.").Remedy("Give them another first.")
		}
		return err
	}))
}
