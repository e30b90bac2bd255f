package hutch

import (
	"context"
	"io"
	"iter"
	"net/url"

	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type (
	// Workspace is a named history of /workspace.
	Workspace = hutchv1.Workspace
	// Revision is one version of a workspace. Where a call takes one's id, "" means the head.
	Revision = hutchv1.Revision
	// RevisionFile is a file, a directory or a symlink in a revision.
	RevisionFile = hutchv1.RevisionFile
	// Change is how a path differs between two revisions.
	Change = hutchv1.Change
	// Commit is what a commit stored, and what it left out.
	Commit = hutchv1.CommitWorkspaceResponse
	// GitOutput says where a revision is pushed.
	GitOutput = hutchv1.GitOutput
	// Push is the branch and the commit that a push made.
	Push = hutchv1.Push
)

// CommitOptions describe a commit.
type CommitOptions struct {
	Message string
	// Force makes it the head even if that has moved.
	Force bool
	// Snapshot pairs the revision with a new snapshot of the sandbox, of this name.
	Snapshot string
}

// Commit stores /workspace as a revision. If the head has moved, that is a side revision, and the error is workspace_conflict.
func (s *Sandbox) Commit(ctx context.Context, o CommitOptions) (*Commit, error) {
	return call(ctx, s.client.workspaces.CommitWorkspace, &hutchv1.CommitWorkspaceRequest{
		SandboxId: s.ID, Message: o.Message, Force: o.Force, Snapshot: o.Snapshot,
	})
}

// CreateWorkspace makes an empty one.
func (c *Client) CreateWorkspace(ctx context.Context, name string) (*Workspace, error) {
	return call(ctx, c.workspaces.CreateWorkspace, &hutchv1.CreateWorkspaceRequest{Name: name})
}

// BranchWorkspace makes one that starts with the files of another's revision.
func (c *Client) BranchWorkspace(ctx context.Context, name, fromWorkspace, fromRevision string) (*Workspace, error) {
	return call(ctx, c.workspaces.CreateWorkspace, &hutchv1.CreateWorkspaceRequest{Name: name, FromWorkspace: fromWorkspace, FromRevision: fromRevision})
}

// Workspace returns the one of that name.
func (c *Client) Workspace(ctx context.Context, name string) (*Workspace, error) {
	return call(ctx, c.workspaces.GetWorkspace, &hutchv1.GetWorkspaceRequest{Workspace: name})
}

// Workspaces yields the project's, newest first.
func (c *Client) Workspaces(ctx context.Context) iter.Seq2[*Workspace, error] {
	return pages(func(token string) ([]*Workspace, string, error) {
		res, err := call(ctx, c.workspaces.ListWorkspaces, &hutchv1.ListWorkspacesRequest{PageToken: token})
		return res.GetWorkspaces(), res.GetNextPageToken(), err
	})
}

// DeleteWorkspace removes one and its revisions, but not its branches. It is refused while a sandbox has it.
func (c *Client) DeleteWorkspace(ctx context.Context, name string) error {
	_, err := call(ctx, c.workspaces.DeleteWorkspace, &hutchv1.DeleteWorkspaceRequest{Workspace: name})
	return err
}

// Revisions yields a workspace's, newest first, side revisions included.
func (c *Client) Revisions(ctx context.Context, workspace string) iter.Seq2[*Revision, error] {
	return pages(func(token string) ([]*Revision, string, error) {
		res, err := call(ctx, c.workspaces.ListRevisions, &hutchv1.ListRevisionsRequest{Workspace: workspace, PageToken: token})
		return res.GetRevisions(), res.GetNextPageToken(), err
	})
}

// RevisionFiles yields what a revision has below dir, or all of it for "", in order of path.
func (c *Client) RevisionFiles(ctx context.Context, workspace, revision, dir string) iter.Seq2[*RevisionFile, error] {
	return pages(func(token string) ([]*RevisionFile, string, error) {
		res, err := call(ctx, c.workspaces.ListRevisionFiles, &hutchv1.ListRevisionFilesRequest{
			Workspace: workspace, Revision: revision, Path: dir, PageSize: limits.MaxPageSize, PageToken: token,
		})
		return res.GetFiles(), res.GetNextPageToken(), err
	})
}

// Diff yields what changed between two revisions, in order of path. An empty from is the first parent of to.
func (c *Client) Diff(ctx context.Context, workspace, from, to string) iter.Seq2[*Change, error] {
	return pages(func(token string) ([]*Change, string, error) {
		res, err := call(ctx, c.workspaces.DiffRevisions, &hutchv1.DiffRevisionsRequest{
			Workspace: workspace, FromRevision: from, ToRevision: to, PageSize: limits.MaxPageSize, PageToken: token,
		})
		return res.GetChanges(), res.GetNextPageToken(), err
	})
}

// ReadRevisionFile writes the content of a revision's file, whose path is relative to /workspace. It needs no sandbox.
func (c *Client) ReadRevisionFile(ctx context.Context, workspace, revision, path string, to io.Writer) error {
	query := url.Values{"path": {path}, "revision": {revision}}
	return c.receiveBody(ctx, "/v1/workspaces/"+url.PathEscape(workspace)+"/file?"+query.Encode(), to)
}

// RestoreRevision makes a new head with the files of a revision, which must be named. History is kept.
func (c *Client) RestoreRevision(ctx context.Context, workspace, revision string) (*Revision, error) {
	return call(ctx, c.workspaces.RestoreRevision, &hutchv1.RestoreRevisionRequest{Workspace: workspace, Revision: revision})
}

// PushRevision pushes a revision's files to a git remote, as one commit.
func (c *Client) PushRevision(ctx context.Context, workspace, revision string, output *GitOutput) (*Push, error) {
	return call(ctx, c.workspaces.PushRevision, &hutchv1.PushRevisionRequest{Workspace: workspace, Revision: revision, Output: output})
}
