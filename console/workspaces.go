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
	return c.showRevisions(v, chi.URLParam(v.Request, "name"))
}

func (c *console) showRevisions(v *visit, name string) error {
	workspace, err := c.Plane.GetWorkspace(v.Context(), v.who, &hutchv1.GetWorkspaceRequest{Workspace: name})
	if err != nil {
		return err
	}
	list, err := c.Plane.ListRevisions(v.Context(), v.who, &hutchv1.ListRevisionsRequest{Workspace: workspace.Name, PageToken: v.FormValue("page")})
	if err != nil {
		return err
	}
	v.frame.Title, v.frame.Path = workspace.Name, "/workspaces/"+workspace.Name
	v.render(web.RevisionsPage(v.frame, workspace, list.Revisions, v.nextURL(list.NextPageToken)))
	return nil
}

func (c *console) restoreRevision(v *visit) error {
	req := &hutchv1.RestoreRevisionRequest{Workspace: v.PostFormValue("workspace"), Revision: v.PostFormValue("revision")}
	made, err := change(v, c.Plane.RestoreRevision, req)
	if err != nil {
		c.fail(v, err)
		return c.showRevisions(v, req.Workspace)
	}
	return v.done("/workspaces/"+made.Workspace, "The head now has that revision's files.")
}

func (c *console) deleteWorkspace(v *visit) error {
	name := v.PostFormValue("workspace")
	if _, err := change(v, c.Plane.DeleteWorkspace, &hutchv1.DeleteWorkspaceRequest{Workspace: name}); err != nil {
		c.fail(v, err)
		return c.showRevisions(v, name)
	}
	return v.done("/workspaces", "The workspace is deleted.")
}
