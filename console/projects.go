package console

import (
	"slices"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) mountProjects(router chi.Router) {
	router.Get("/projects", c.page("Projects", c.signedIn(c.projects)))
	router.Post("/projects", c.page("Projects", c.signedIn(c.createProject)))
	router.Get("/projects/{project}", c.page("Project", c.signedIn(c.project)))
	router.Post("/projects/{project}", c.page("Project", c.signedIn(c.updateProject)))
	router.Post("/projects/{project}/role", c.page("Project", c.signedIn(c.setMember)))
	router.Post("/projects/{project}/remove", c.page("Project", c.signedIn(c.removeMember)))
	router.Post("/projects/{project}/delete", c.page("Project", c.signedIn(c.deleteProject)))
}

func (c *console) projects(v *visit) error {
	list, err := c.Plane.ListProjects(v.Context(), v.who, &hutchv1.ListProjectsRequest{})
	if err == nil {
		v.render(web.ProjectList(v.frame, list.Projects))
	}
	return err
}

func (c *console) project(v *visit) error {
	name := chi.URLParam(v.Request, "project")
	list, err := c.Plane.ListProjects(v.Context(), v.who, &hutchv1.ListProjectsRequest{})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(list.Projects, func(p *hutchv1.Project) bool { return p.Name == name })
	if i < 0 {
		return fault.New(fault.ProjectNotFound, "there is no project %.60q", name)
	}
	added, err := c.Plane.ListMembers(v.Context(), v.who, &hutchv1.ListMembersRequest{Project: name})
	if err != nil {
		return err
	}
	page := web.Members{Project: list.Projects[i], Members: added.Members, Removing: v.FormValue("remove")}
	if v.who.Can(controlplane.ProjectsManage) {
		all, err := c.Plane.ListMembers(v.Context(), v.who, &hutchv1.ListMembersRequest{})
		if err != nil {
			return err
		}
		if page.Grantable, err = c.grantableRoles(v, name); err != nil {
			return err
		}
		page.Others = slices.DeleteFunc(all.Members, func(m *hutchv1.Member) bool {
			return slices.ContainsFunc(added.Members, func(in *hutchv1.Member) bool { return in.AccountId == m.AccountId })
		})
	}
	v.frame.Title = name
	v.render(web.ProjectPage(v.frame, page))
	return nil
}

func (c *console) createProject(v *visit) error {
	made, err := c.Plane.CreateProject(v.Context(), v.who, &hutchv1.CreateProjectRequest{Name: v.PostFormValue("name"), Open: v.PostForm.Has("open")})
	if err != nil {
		return c.refused(v, err, "/projects", c.projects)
	}
	return v.done("/projects/"+made.Name, "Created the project %s.", made.Name)
}

func (c *console) updateProject(v *visit) error {
	name, path, show := c.membersOf(v)
	project, err := c.Plane.UpdateProject(v.Context(), v.who, &hutchv1.UpdateProjectRequest{Name: name, Open: v.PostForm.Has("open")})
	if err != nil {
		return c.refused(v, err, path, show)
	} else if project.Open {
		return v.done(path, "%s is open to every member of the org.", name)
	}
	return v.done(path, "%s is closed.", name)
}

func (c *console) deleteProject(v *visit) error {
	name, path, show := c.membersOf(v)
	if _, err := c.Plane.DeleteProject(v.Context(), v.who, &hutchv1.DeleteProjectRequest{Name: name}); err != nil {
		return c.refused(v, err, path, show)
	}
	c.remember(v, v.frame.Who.OrgId)
	return v.done("/projects?in="+v.frame.Who.OrgId, "Deleted the project %s.", name)
}
