package console

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) changes(v *visit) error {
	diff, err := c.Plane.DiffRevisions(v.Context(), v.who, &hutchv1.DiffRevisionsRequest{
		Workspace: chi.URLParam(v.Request, "name"), ToRevision: chi.URLParam(v.Request, "revision"), PageSize: limits.DiffPaths, PageToken: v.FormValue("page"),
	})
	if err != nil {
		return err
	}
	page := web.Changes{Revision: diff.ToRevision, Parent: diff.FromRevision, NextURL: v.nextURL(diff.NextPageToken)}
	for _, change := range diff.Changes {
		page.List = append(page.List, c.compareLines(v, diff, change))
	}
	v.frame.Title = web.RevisionTitle(diff.ToRevision)
	v.render(web.ChangesPage(v.frame, page))
	return nil
}

// compareLines reads both sides of a change, if they are small enough.
func (c *console) compareLines(v *visit, diff *hutchv1.DiffRevisionsResponse, change *hutchv1.Change) web.Change {
	shown := web.Change{Change: change}
	if change.Before.GetSha256() == change.After.GetSha256() {
		return shown
	} else if max(change.Before.GetSize(), change.After.GetSize()) > limits.DiffFile {
		shown.Note = fmt.Sprintf("Files over %d KiB are not compared line by line.", limits.DiffFile/limits.KiB)
		return shown
	}
	var texts [2]strings.Builder
	for i, file := range []*hutchv1.RevisionFile{change.Before, change.After} {
		if file.GetType() != "file" {
			continue
		}
		revision := []string{diff.FromRevision, diff.ToRevision.Id}[i]
		err := c.Plane.ReadRevisionFile(v.Context(), v.who, diff.ToRevision.Workspace, revision, file.Path, func(size int64) io.Writer {
			// A name that isn't UTF-8 may have led to another file.
			if size != file.Size {
				return io.Discard
			}
			return &texts[i]
		})
		if text := texts[i].String(); err != nil {
			shown.Note = "It can't be read: " + fault.From(err).Message + "."
		} else if int64(len(text)) != file.Size || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
			shown.Note = "It is not text."
		}
		if shown.Note != "" {
			return shown
		}
	}
	shown.Compare(texts[0].String(), texts[1].String())
	return shown
}
