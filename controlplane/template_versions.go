package controlplane

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
)

// DefaultTag is the one that a name without a tag stands for.
const DefaultTag = defaultTag

// Version names a version of a template, or a snapshot. With a build's id, its tag doesn't count.
type Version struct{ Name, Tag, Build string }

func (v Version) String() string {
	return templateRef{name: v.Name, tag: cmp.Or(v.Build, v.Tag)}.String()
}

// parseKnown is parseTemplate for one that must exist, which nothing with a malformed name does.
func parseKnown(text string) (templateRef, error) {
	ref, err := parseTemplate(text)
	if err != nil {
		return ref, fault.New(fault.TemplateNotFound, "there is no template %.100q", text).Because("It is not a template's name.").Remedy("%s", fault.From(err).Remediation)
	}
	return ref, nil
}

func (v Version) find(ctx context.Context, q *db.Queries, orgID string) (db.FindTemplateVersionRow, error) {
	return q.FindTemplateVersion(ctx, db.FindTemplateVersionParams{OrgID: orgID, Name: v.Name, Tag: cmp.Or(v.Tag, defaultTag), BuildID: v.Build})
}

// Resolved has a snapshot's id, or else a template and its size, as a request for a sandbox takes them.
type Resolved struct {
	Snapshot, Template string
	Shape              Shape
}

// Resolve says what a sandbox of that name would start from: the org's template, or else the project's snapshot.
// It is a part of a create or a build, which is judged and recorded, and which refuses a template that is not there.
func (p *Plane) Resolve(ctx context.Context, who Actor, v Version) (res Resolved, err error) {
	if res.Template = v.String(); (SnapshotFilter{Name: v.Name, Tag: v.Tag}).check() != nil {
		return res, nil
	}
	err = p.perform(ctx, who, action{
		name: "template.get", needs: SandboxCreate, polls: true,
		act: func(ctx context.Context, _ details) error {
			ctx, cancel := detached(ctx)
			defer cancel()
			snapshots, err := p.taggedSnapshots(ctx, who, SnapshotFilter{Name: v.Name, Tag: cmp.Or(v.Build, v.Tag, defaultTag)}, firstOnly)
			if err != nil {
				return err
			} else if len(snapshots) > 0 {
				res = Resolved{Snapshot: snapshots[0].ID}
				return nil
			}
			row, err := v.find(ctx, p.queries, who.orgID)
			if res.Shape = who.bounds().fitShape(shapeOf(row.Shape)); err == nil && v.Build != "" {
				res.Template = templateRef{name: v.Name, digest: row.Digest}.String()
			}
			return whenAbsent(err, nil)
		},
	})
	return res, err
}

func checkTags(tags []string) error {
	err := checkRange("the number of tags", len(tags), 1, maxTags)
	for _, tag := range tags {
		err = cmp.Or(err, checkTag(tag))
	}
	return err
}

// AssignTags is TagTemplate for several tags at once. It returns the id of the build that they point at.
func (p *Plane) AssignTags(ctx context.Context, who Actor, v Version, tags []string) (build string, err error) {
	ref, invalidRef := parseKnown(v.String())
	err = p.perform(ctx, who, action{
		name: "template.tag", needs: TemplatesWrite, inputs: details{"template": ref.String(), "tags": tags},
		invalid: cmp.Or(checkTags(tags), invalidRef, ref.checkOwn()),
		transact: func(ctx context.Context, q *db.Queries) error {
			if err := q.LockTemplates(ctx, who.orgID); err != nil {
				return err
			}
			row, err := v.find(ctx, q, who.orgID)
			if errors.Is(err, pgx.ErrNoRows) {
				return p.noTemplate(ctx, q, who.orgID, ref.String())
			} else if build = row.BuildID; err == nil {
				_, err = p.setTags(ctx, q, who.orgID, templateRef{name: ref.name, digest: row.Digest}, build, tags...)
			}
			return err
		},
	})
	return build, err
}

// RemoveTags removes those of the tags that a template has, and keeps their versions.
func (p *Plane) RemoveTags(ctx context.Context, who Actor, name string, tags []string) error {
	ref, invalidRef := parseKnown(name)
	return p.perform(ctx, who, action{
		name: "template.delete", needs: TemplatesWrite, inputs: details{"template": ref.name, "tags": tags},
		invalid: cmp.Or(checkTags(tags), invalidRef, ref.checkOwn()),
		transact: func(ctx context.Context, q *db.Queries) error {
			if err := q.LockTemplates(ctx, who.orgID); err != nil {
				return err
			} else if there, err := hasTemplate(ctx, q, who.orgID, ref.name); err != nil {
				return err
			} else if !there {
				return p.noTemplate(ctx, q, who.orgID, ref.name)
			}
			return q.DeleteTags(ctx, db.DeleteTagsParams{OrgID: who.orgID, Name: ref.name, Tags: tags})
		},
	})
}

func hasTemplate(ctx context.Context, q *db.Queries, orgID, name string) (bool, error) {
	rows, err := q.ListTemplates(ctx, db.ListTemplatesParams{OrgID: orgID, Name: name, BeforeTime: endOfTime, PageSize: 1})
	return len(rows) > 0, err
}
