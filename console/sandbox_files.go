package console

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strconv"
	"strings"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

const shownFiles = 200

// Paths travel in the query, also of a POST: a form's field would have its line breaks changed, and name another file.

func (c *console) files(v *visit) error {
	tab, ctx, err := c.openTab(v, "files", controlplane.FilesRead)
	if err != nil {
		return err
	}
	page := web.Files{Sandbox: tab, Dir: v.FormValue("path")}
	if page.State == "running" {
		if err := c.listFiles(ctx, v, &page); err != nil && v.frame.Error == nil {
			c.fail(v, err)
		}
	}
	v.render(web.FilesPage(v.frame, page))
	return nil
}

func (c *console) listFiles(ctx context.Context, v *visit, page *web.Files) error {
	if !path.IsAbs(page.Dir) {
		info, err := c.Plane.StatFile(ctx, v.who, &hutchv1.StatFileRequest{SandboxId: page.Id, Path: page.Dir})
		if err != nil {
			return err
		}
		page.Dir = info.Path
	}
	page.Dir = path.Clean(page.Dir)
	list, err := c.Plane.ListFiles(ctx, v.who, &hutchv1.ListFilesRequest{SandboxId: page.Id, Path: page.Dir})
	if err != nil {
		return err
	}
	rank := map[string]int{"directory": -1}
	slices.SortStableFunc(list.Files, func(a, b *hutchv1.FileInfo) int { return cmp.Compare(rank[a.Type], rank[b.Type]) })
	page.From, _ = strconv.Atoi(v.FormValue("page"))
	page.Listed, page.Total, page.From = true, len(list.Files), min(max(page.From, 0), len(list.Files))
	if page.List = list.Files[page.From:]; len(page.List) > shownFiles {
		page.List, page.NextURL = page.List[:shownFiles], v.nextURL(strconv.Itoa(page.From+shownFiles))
	}
	return nil
}

// backToDir follows a change in the directory that is shown.
func (c *console) backToDir(v *visit, err error, format, name string) error {
	if err != nil {
		return c.backTo(v, "files", err)
	}
	return v.done(web.DirURL(v.sandboxID(), v.FormValue("path")), format, name)
}

func (c *console) makeDir(v *visit) error {
	name := strings.TrimSpace(v.PostFormValue("name"))
	if name == "" {
		return c.backTo(v, "files", fault.New(fault.InvalidArgument, "the folder has no name").On("name"))
	}
	req := &hutchv1.MakeDirRequest{SandboxId: v.sandboxID(), Path: path.Join(v.FormValue("path"), name)}
	_, err := change(v, c.Plane.MakeDir, req)
	if fault.Is(err, fault.FileExists) {
		err = fault.From(err).On("name")
	}
	return c.backToDir(v, err, "Made the folder %s.", name)
}

func (c *console) removeFile(v *visit) error {
	name := v.FormValue("name")
	// Or the directory itself would go.
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return c.backTo(v, "files", fault.New(fault.InvalidArgument, "%.100q is not the name of a file", name))
	}
	req := &hutchv1.RemoveFileRequest{SandboxId: v.sandboxID(), Path: path.Join(v.FormValue("path"), name), Recursive: v.PostForm.Has("recursive")}
	_, err := change(v, c.Plane.RemoveFile, req)
	return c.backToDir(v, err, "Deleted %s.", name)
}
