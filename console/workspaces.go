package console

import (
	"github.com/go-chi/chi/v5"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) workspaces(v *visit) error {
	list, err := c.Plane.ListWorkspaces(v.Context(), v.who, &hutchv1.ListWorkspacesRequest{PageToken: v.FormValue("page")})
	if err != nil {
		return err
	}
	v.render(web.WorkspacesPage(v.frame, list.Workspaces, v.nextURL(list.NextPageToken)))
	return nil
}

func (c *console) revisions(v *visit) error {
	workspace, err := c.Plane.GetWorkspace(v.Context(), v.who, &hutchv1.GetWorkspaceRequest{Workspace: chi.URLParam(v.Request, "name")})
	if err != nil {
		return err
	}
	list, err := c.Plane.ListRevisions(v.Context(), v.who, &hutchv1.ListRevisionsRequest{Workspace: workspace.Name, PageToken: v.FormValue("page")})
	if err != nil {
		return err
	}
	v.render(web.RevisionsPage(v.frame, workspace, list.Revisions, v.nextURL(list.NextPageToken)))
	return nil
}

func (c *console) changes(v *visit) error {
	page := web.Changes{Workspace: chi.URLParam(v.Request, "name"), Revision: chi.URLParam(v.Request, "revision")}
	diff, err := c.Plane.DiffRevisions(v.Context(), v.who, &hutchv1.DiffRevisionsRequest{
		Workspace: page.Workspace, ToRevision: page.Revision, PageToken: v.FormValue("page"),
	})
	if err != nil {
		return err
	}
	page.List, page.NextURL = diff.Changes, v.nextURL(diff.NextPageToken)
	v.render(web.ChangesPage(v.frame, page))
	return nil
}
