package controlplane

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// A tagged snapshot goes by NAME:TAG, as a template does, and that can move to a later one. Its own name is its id.

// TaggedSnapshot is any named snapshot as such a client sees it. Its Name may be empty.
type TaggedSnapshot struct{ ID, Name, Tag string }

// SnapshotFilter narrows a list by each part that it has. Name may be an id.
type SnapshotFilter struct{ Sandbox, Name, Tag string }

var taggedName = regexp.MustCompile(`^[a-z0-9_-][a-z0-9._-]{0,127}$`)

func (f SnapshotFilter) check() error {
	if f.Name != "" && !taggedName.MatchString(f.Name) {
		return invalid("%.140q is no name for a snapshot", f.Name).Remedy("Use up to 128 letters, digits and . _ -.")
	}
	return cmp.Or(checkTag(cmp.Or(f.Tag, defaultTag)), checkText("sandbox_id", f.Sandbox, limits.Name))
}

var firstOnly = page{beforeTime: endOfTime}

// taggedSnapshots returns one more than the page's size.
func (p *Plane) taggedSnapshots(ctx context.Context, who Actor, f SnapshotFilter, page page) ([]db.ListTaggedSnapshotsRow, error) {
	return p.queries.ListTaggedSnapshots(ctx, db.ListTaggedSnapshotsParams{
		OrgID: who.orgID, Project: who.project, SandboxID: f.Sandbox, Name: f.Name, Tag: f.Tag, DefaultTag: defaultTag, Builtin: builtinTemplates,
		BeforeTime: page.beforeTime, BeforeID: page.beforeID, PageSize: page.size + 1,
	})
}

// ListTaggedSnapshots returns a page of the project's named snapshots, and the token of the next.
func (p *Plane) ListTaggedSnapshots(ctx context.Context, who Actor, f SnapshotFilter, size int32, token string) (res []TaggedSnapshot, next string, err error) {
	page, invalidPage := parsePage(size, token)
	err = p.perform(ctx, who, action{
		name: "snapshot.list", needs: SandboxRead, invalid: invalidPage, polls: refreshing(ctx),
		act: func(ctx context.Context, _ details) error {
			if f.check() != nil {
				return nil //nolint:nilerr // None has such a name.
			}
			rows, err := p.taggedSnapshots(ctx, who, f, page)
			rows, next = cutPage(page, rows, func(r db.ListTaggedSnapshotsRow) (time.Time, string) { return r.CreatedAt, r.ID })
			for _, row := range rows {
				res = append(res, TaggedSnapshot{row.ID, row.Name, row.Tag})
			}
			return err
		},
	})
	return res, next, err
}

// CreateTaggedSnapshot is CreateSnapshot under a name that may be empty, or in use. It also returns the id of the
// snapshot that had that name and tag, which the caller may delete.
func (p *Plane) CreateTaggedSnapshot(ctx context.Context, who Actor, req *hutchv1.CreateSnapshotRequest, tag string) (made TaggedSnapshot, former string, err error) {
	made = TaggedSnapshot{ID: ids.New(), Name: req.Name, Tag: cmp.Or(tag, defaultTag)}
	a := action{inputs: details{"name": cmp.Or(made.Name, made.ID), "tag": made.Tag, "memory": req.Memory}, invalid: SnapshotFilter{Name: made.Name, Tag: tag}.check()}
	if made.Name == "" {
		_, err = p.createSnapshot(ctx, who, a, req, made.ID, made.ID, nil)
		return made, "", err
	}
	a.prepare = func(ctx context.Context) error {
		if there, err := hasTemplate(ctx, p.queries, who.orgID, made.Name); err != nil || there || slices.Contains(builtinTemplates, made.Name) {
			return cmp.Or(err, nameTaken("template", made.Name))
		}
		return nil
	}
	_, err = p.createSnapshot(ctx, who, a, req, made.ID, made.ID, func(ctx context.Context, q *db.Queries) (err error) {
		if err := q.LockTemplates(ctx, who.orgID); err != nil {
			return err
		}
		former, err = q.TakeSnapshotTag(ctx, db.TakeSnapshotTagParams{OrgID: who.orgID, Project: who.project, Name: made.Name, Tag: made.Tag})
		if err = whenAbsent(err, nil); err != nil {
			return err
		}
		return q.InsertSnapshotTag(ctx, db.InsertSnapshotTagParams{OrgID: who.orgID, Project: who.project, Name: made.Name, Tag: made.Tag, SnapshotID: made.ID})
	})
	return made, former, err
}
