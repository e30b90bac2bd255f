package controlplane

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"io"
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/controlplane/workspace"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/tree"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// revisionOf returns one of a workspace's revisions, or its head for an empty id.
func revisionOf(ctx context.Context, q *db.Queries, w db.Workspace, text string) (db.Revision, error) {
	id := cmp.Or(strings.ToLower(strings.TrimSpace(text)), w.Head)
	absent := fault.New(fault.RevisionNotFound, "the workspace %q has no revision %.40q", w.Name, text)
	if id == "" {
		return db.Revision{}, fault.New(fault.RevisionNotFound, "the workspace %q has no revision yet", w.Name)
	} else if !ids.Valid(id) {
		return db.Revision{}, absent
	}
	r, err := q.GetRevision(ctx, db.GetRevisionParams{OrgID: w.OrgID, WorkspaceID: w.ID, ID: id})
	return r, whenAbsent(err, absent)
}

// revisionOrNone is revisionOf for a place where an empty id means the empty tree.
func revisionOrNone(ctx context.Context, q *db.Queries, w db.Workspace, id string) (db.Revision, error) {
	if id == "" {
		return db.Revision{}, nil
	}
	return revisionOf(ctx, q, w, id)
}

func findRevision(ctx context.Context, q *db.Queries, who Actor, name, id string) (w db.Workspace, r db.Revision, err error) {
	if w, err = getWorkspace(ctx, q, who, name); err == nil {
		r, err = revisionOf(ctx, q, w, id)
	}
	return w, r, err
}

// copyRevision gives w a new head with the files of another revision.
func copyRevision(ctx context.Context, q *db.Queries, w db.Workspace, of db.Revision, message string, parents ...string) (db.Revision, error) {
	r, err := q.InsertRevision(ctx, db.InsertRevisionParams{
		ID: ids.New(), OrgID: w.OrgID, WorkspaceID: w.ID, Parents: distinct(parents...), Message: message,
		Scope: of.Scope, Object: of.Object, Digest: of.Digest, Entries: of.Entries, Size: of.Size, SnapshotID: of.SnapshotID,
	})
	return r, store.WhenCollected(err)
}

// distinct drops empty ids, and repeats that follow each other.
func distinct(all ...string) []string {
	return slices.Compact(slices.DeleteFunc(all, func(id string) bool { return id == "" }))
}

func (p *Plane) openTree(ctx context.Context, orgID string, r db.Revision) (*workspace.Tree, error) {
	org, err := p.store.Org(ctx, orgID)
	if err != nil {
		return nil, err
	}
	return workspace.Open(ctx, org, r.Object)
}

// onRevision performs an action that reads one.
func (p *Plane) onRevision(ctx context.Context, who Actor, a action, workspaceName, id string, act func(context.Context, db.Workspace, db.Revision, *workspace.Tree) error) error {
	name, invalidName := parseName("workspace", workspaceName)
	if a.inputs == nil {
		a.inputs = details{}
	}
	a.needs, a.invalid, a.inputs["workspace"] = FilesRead, cmp.Or(invalidName, a.invalid), name
	var w db.Workspace
	var r db.Revision
	// First, so that an approval is of one revision wherever the head moves.
	a.prepare = func(ctx context.Context) (err error) {
		w, r, err = findRevision(ctx, p.queries, who, name, id)
		a.inputs["revision"] = r.ID
		return err
	}
	a.act = func(ctx context.Context, _ details) error {
		t, err := p.openTree(ctx, who.orgID, r)
		if err != nil {
			return err
		}
		return act(ctx, w, r, t)
	}
	return p.perform(ctx, who, a)
}

// ListRevisions returns a page of a workspace's revisions.
func (p *Plane) ListRevisions(ctx context.Context, who Actor, req *hutchv1.ListRevisionsRequest) (*hutchv1.ListRevisionsResponse, error) {
	name, invalidName := parseName("workspace", req.Workspace)
	page, invalidPage := parsePage(req.PageSize, req.PageToken)
	res := &hutchv1.ListRevisionsResponse{}
	return answer(res, p.perform(ctx, who, action{
		name: "workspace.log", needs: FilesRead, inputs: details{"workspace": name}, invalid: cmp.Or(invalidName, invalidPage),
		act: func(ctx context.Context, _ details) error {
			w, err := getWorkspace(ctx, p.queries, who, name)
			if err != nil {
				return err
			}
			rows, err := p.queries.ListRevisions(ctx, db.ListRevisionsParams{
				OrgID: who.orgID, WorkspaceID: w.ID, BeforeTime: page.beforeTime, BeforeID: page.beforeID, PageSize: page.size + 1,
			})
			rows, res.NextPageToken = cutPage(page, rows, func(r db.Revision) (time.Time, string) { return r.CreatedAt, r.ID })
			for _, row := range rows {
				res.Revisions = append(res.Revisions, revisionMessage(name, row))
			}
			return err
		},
	}))
}

// RestoreRevision makes a new head with an earlier revision's files, or a side revision's.
func (p *Plane) RestoreRevision(ctx context.Context, who Actor, req *hutchv1.RestoreRevisionRequest) (*hutchv1.Revision, error) {
	name, invalidName := parseName("workspace", req.Workspace)
	var made db.Revision
	err := p.perform(ctx, who, action{
		name: "workspace.restore", needs: FilesWrite, inputs: details{"workspace": name, "revision": req.Revision},
		invalid: cmp.Or(invalidName, checkRequired("revision", strings.TrimSpace(req.Revision), limits.Name)),
		transact: func(ctx context.Context, q *db.Queries) error {
			w, err := lockWorkspace(ctx, q, who.orgID, who.project, name)
			if err != nil {
				return err
			}
			old, err := revisionOf(ctx, q, w, req.Revision)
			if err == nil {
				made, err = copyRevision(ctx, q, w, old, "Restore "+old.ID, w.Head, old.ID)
			}
			return err
		},
	})
	return answer(revisionMessage(name, made), err)
}

// treePage is a place in a list of paths. It names its revision, as the head may move between two pages.
type treePage struct {
	size            int
	revision, after string
}

func parseTreePage(size int32, token, revision string) (treePage, error) {
	p := treePage{size: int(cmp.Or(size, limits.DefaultPageSize)), revision: revision}
	if token != "" {
		fields := append(strings.SplitN(token, "-", 3), "", "")
		after, err := base64.RawURLEncoding.DecodeString(fields[2])
		if err != nil || fields[0] != pageTokenVersion || !ids.Valid(fields[1]) {
			return p, badPageToken()
		}
		p.revision, p.after = fields[1], string(after)
	}
	return p, checkRange("page_size", p.size, 1, limits.MaxPageSize)
}

// takePage passes on one page of all, and returns the token of the next.
func takePage[T any](p treePage, r db.Revision, all iter.Seq2[T, error], take func(T) (path string)) (token string, err error) {
	taken, last := 0, ""
	for item, err := range all {
		if err != nil {
			return "", err
		} else if taken++; taken > p.size {
			return pageTokenVersion + "-" + r.ID + "-" + base64.RawURLEncoding.EncodeToString([]byte(last)), nil
		}
		last = take(item)
	}
	return "", nil
}

// inWorkspace takes a path that is relative, or starts with /workspace.
func inWorkspace(name string) string {
	if within(name, workspace.Dir) {
		name = name[len(workspace.Dir):]
	}
	return path.Clean("/" + name)[1:]
}

// ListRevisionFiles returns a page of a revision's files.
func (p *Plane) ListRevisionFiles(ctx context.Context, who Actor, req *hutchv1.ListRevisionFilesRequest) (*hutchv1.ListRevisionFilesResponse, error) {
	page, invalidPage := parseTreePage(req.PageSize, req.PageToken, req.Revision)
	res := &hutchv1.ListRevisionFilesResponse{}
	a := action{name: "workspace.list_files", inputs: details{"path": req.Path}, invalid: cmp.Or(invalidPage, checkText("path", req.Path, limits.Path))}
	return answer(res, p.onRevision(ctx, who, a, req.Workspace, page.revision, func(ctx context.Context, _ db.Workspace, r db.Revision, t *workspace.Tree) (err error) {
		res.NextPageToken, err = takePage(page, r, t.List(ctx, inWorkspace(req.Path), page.after), func(e tree.Entry) string {
			res.Files = append(res.Files, entryMessage(&e))
			return e.Path
		})
		return err
	}))
}

// DiffRevisions returns a page of the paths at which two revisions differ.
func (p *Plane) DiffRevisions(ctx context.Context, who Actor, req *hutchv1.DiffRevisionsRequest) (*hutchv1.DiffRevisionsResponse, error) {
	page, invalidPage := parseTreePage(req.PageSize, req.PageToken, req.ToRevision)
	res := &hutchv1.DiffRevisionsResponse{}
	a := action{name: "workspace.diff", inputs: details{"from_revision": clip(req.FromRevision)}, invalid: invalidPage}
	return answer(res, p.onRevision(ctx, who, a, req.Workspace, page.revision, func(ctx context.Context, w db.Workspace, r db.Revision, to *workspace.Tree) error {
		older, err := revisionOrNone(ctx, p.queries, w, cmp.Or(req.FromRevision, append(r.Parents, "")[0]))
		res.FromRevision, res.ToRevision = older.ID, revisionMessage(w.Name, r)
		if req.FromRevision == "" && fault.Is(err, fault.RevisionNotFound) {
			return nil // The first of a branch, which has its parent's files.
		} else if err != nil {
			return err
		}
		from, err := p.openTree(ctx, who.orgID, older)
		if err != nil {
			return err
		}
		res.NextPageToken, err = takePage(page, r, workspace.Diff(ctx, from, to, page.after), func(c workspace.Change) string {
			change := &hutchv1.Change{Path: readable(c.Path()), Kind: "modified", Before: entryMessage(c.Before), After: entryMessage(c.After)}
			if res.Changes = append(res.Changes, change); c.Before == nil {
				change.Kind = "added"
			} else if c.After == nil {
				change.Kind = "deleted"
			}
			return c.Path()
		})
		return err
	}))
}

// ReadRevisionFile streams a file of a revision. To is told its size, before its first byte.
func (p *Plane) ReadRevisionFile(ctx context.Context, who Actor, workspaceName, revision, name string, to func(size int64) io.Writer) error {
	a := action{name: "workspace.read", inputs: details{"path": readable(name)}, invalid: checkRequired("path", readable(name), limits.Path)}
	return p.onRevision(ctx, who, a, workspaceName, revision, func(ctx context.Context, _ db.Workspace, _ db.Revision, t *workspace.Tree) error {
		entry, content, err := t.Open(ctx, inWorkspace(name))
		if err == nil {
			_, err = io.Copy(to(entry.Size), content)
		}
		return err
	})
}

// readable makes a guest's bytes fit for a message or a row.
func readable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", ""), "\uFFFD")
}

func entryMessage(e *tree.Entry) *hutchv1.RevisionFile {
	if e == nil {
		return nil
	}
	file := &hutchv1.RevisionFile{Path: readable(e.Path), Type: e.Type.String(), Mode: e.Mode, Size: e.Size, SymlinkTarget: readable(e.Target)}
	if e.Type == tree.File {
		file.Sha256 = hex.EncodeToString(e.SHA256[:])
	}
	return file
}

func revisionMessage(workspaceName string, r db.Revision) *hutchv1.Revision {
	return &hutchv1.Revision{
		Id: r.ID, Workspace: workspaceName, Parents: r.Parents, Message: r.Message, SandboxId: r.SandboxID, Side: r.Side, Entries: r.Entries,
		SizeBytes: r.Size, SnapshotId: valueOr(r.SnapshotID, ""), LeftOut: r.LeftOut, CreatedAt: timestamppb.New(r.CreatedAt),
	}
}
