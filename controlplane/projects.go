package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func checkProject(ctx context.Context, q *db.Queries, orgID, name string) error {
	if !slug.MatchString(name) {
		return noProject(name)
	}
	_, err := q.GetProject(ctx, db.GetProjectParams{OrgID: orgID, Name: name})
	return whenAbsent(err, noProject(name))
}

func projectMessage(row db.Project) *hutchv1.Project {
	return &hutchv1.Project{Name: row.Name, Open: row.Open, CreatedAt: timestamppb.New(row.CreatedAt)}
}

// ListProjects returns those that who can work in.
func (p *Plane) ListProjects(ctx context.Context, who Actor, _ *hutchv1.ListProjectsRequest) (*hutchv1.ListProjectsResponse, error) {
	res := &hutchv1.ListProjectsResponse{}
	return answer(res, p.perform(ctx, who, action{name: "project.list", needs: MembersRead, ofOrg: true, intend: func(ctx context.Context, q *db.Queries) error {
		rows, err := q.ListProjects(ctx, db.ListProjectsParams{OrgID: who.orgID, AccountID: who.accountID, Everywhere: who.everywhere})
		for _, row := range rows {
			res.Projects = append(res.Projects, projectMessage(row))
		}
		return err
	}}))
}

// CreateProject adds a project. Unless it is open, only those who manage projects are in it at first.
func (p *Plane) CreateProject(ctx context.Context, who Actor, req *hutchv1.CreateProjectRequest) (*hutchv1.Project, error) {
	var row db.Project
	name := normalName(req.Name)
	a := action{name: "project.create", needs: ProjectsManage, inputs: details{"name": name, "open": req.Open}, invalid: cmp.Or(checkSlug(name), checkOpening(who, req.Open))}
	err := p.changeTeam(ctx, who, a, func(ctx context.Context, q *db.Queries) error {
		count, err := q.CountTeam(ctx, who.orgID)
		if err = cmp.Or(err, checkRange("the number of projects", count.Projects+1, 0, limits.Projects)); err != nil {
			return err
		}
		row, err = q.InsertProject(ctx, db.InsertProjectParams{OrgID: who.orgID, Name: name, Open: req.Open})
		return whenAbsent(err, fault.New(fault.NameTaken, "the org has, or has had, a project named %s", name).On("the name").
			Because("A deleted project's records keep its name.").Remedy("Choose another name."))
	})
	return answer(projectMessage(row), err)
}

// UpdateProject opens a project to all of the org's members, or closes it to those who haven't been added.
func (p *Plane) UpdateProject(ctx context.Context, who Actor, req *hutchv1.UpdateProjectRequest) (*hutchv1.Project, error) {
	var row db.Project
	name := normalName(req.Name)
	a := action{name: "project.update", needs: ProjectsManage, inputs: details{"name": name, "open": req.Open}, invalid: cmp.Or(checkSlug(name), checkOpening(who, req.Open))}
	err := p.changeTeam(ctx, who, a, func(ctx context.Context, q *db.Queries) (err error) {
		row, err = q.UpdateProject(ctx, db.UpdateProjectParams{OrgID: who.orgID, Name: name, Open: req.Open})
		return whenAbsent(err, noProject(name))
	})
	return answer(projectMessage(row), err)
}

// checkOpening is as strict as any role, as an open project gives each member theirs.
func checkOpening(who Actor, open bool) error {
	if lacking := without(without(RolePermissions, orgPermissions), who.inOrg); open && len(lacking) > 0 {
		return fault.New(fault.PermissionDenied, "opening a project may give others %s there, which you lack", lacking[0]).
			Because("Nobody grants more than they have.").Remedy("Add members one by one, or ask an admin.")
	}
	return nil
}

// DeleteProject removes one that holds no work, and revokes its keys and tokens.
func (p *Plane) DeleteProject(ctx context.Context, who Actor, req *hutchv1.DeleteProjectRequest) (*hutchv1.DeleteProjectResponse, error) {
	name := normalName(req.Name)
	a := action{name: "project.delete", needs: ProjectsManage, inputs: details{"name": name}, invalid: checkSlug(name)}
	if name == DefaultProject {
		a.invalid = invalid("every org keeps the project %s", name).Remedy("Close it instead, so that members don't see it.")
	}
	return answer(&hutchv1.DeleteProjectResponse{}, p.changeTeam(ctx, who, a, func(ctx context.Context, q *db.Queries) error {
		if _, err := q.LockProject(ctx, db.LockProjectParams{OrgID: who.orgID, Name: name}); err != nil {
			return whenAbsent(err, noProject(name))
		}
		c, err := q.CountProjectContents(ctx, db.CountProjectContentsParams{OrgID: who.orgID, Project: name})
		if err != nil {
			return err
		}
		var left []string
		for i, count := range []int64{c.Sandboxes, c.Snapshots, c.Workspaces, c.Volumes, c.Secrets} {
			if count > 0 {
				left = append(left, fmt.Sprintf("%s (%d)", []string{"sandboxes", "snapshots", "workspaces", "volumes", "secrets"}[i], count))
			}
		}
		if len(left) > 0 {
			return fault.New(fault.InUse, "%s still has %s", name, strings.Join(left, ", ")).Because("Deleting a project loses no work.").Remedy("Remove those first.")
		}
		return q.DeleteProject(ctx, db.DeleteProjectParams{OrgID: who.orgID, Name: name})
	}))
}
