package controlplane

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/ids"
)

// TemplateHistory is all that a project can see of one template's name.
type TemplateHistory struct {
	Name    string
	Builtin bool
	// Builds has one at least, and the newest first. A version stands in for a build that is no longer kept, or is another project's.
	Builds []*PastBuild
	// Sandboxes counts the project's that are still on record.
	Sandboxes     int64
	LatestSandbox *time.Time
}

// PastBuild is a build in a TemplateHistory.
type PastBuild struct {
	ID, State string
	Shape     Shape
	// Wanted are the tags that it was begun for, and Tags those that point at it now.
	Wanted    []string
	Tags      []AssignedTag
	CreatedAt time.Time
	EndedAt   *time.Time
}

// AssignedTag is a tag, and when it was last moved.
type AssignedTag struct {
	Tag string
	At  time.Time
}

// BuildSucceeded is the state of a build whose template was published.
const BuildSucceeded = "succeeded"

// histories leaves out the names that have none.
func (p *Plane) histories(ctx context.Context, who Actor, names []string) ([]*TemplateHistory, error) {
	ctx, cancel := detached(ctx)
	defer cancel()
	// In the order in which a build moves, so that none is missed.
	pending, errPending := p.queries.ListPendingBuilds(ctx, db.ListPendingBuildsParams{OrgID: who.orgID, Project: who.project, Names: names})
	builds, errBuilds := p.queries.ListBuildsOf(ctx, db.ListBuildsOfParams{OrgID: who.orgID, Project: who.project, Names: names})
	tags, errTags := p.queries.ListTagsOf(ctx, db.ListTagsOfParams{OrgID: who.orgID, Names: names})
	versions, errVersions := p.queries.ListVersionsOf(ctx, db.ListVersionsOfParams{OrgID: who.orgID, Names: names})
	uses, errUses := p.queries.CountSandboxesOf(ctx, db.CountSandboxesOfParams{OrgID: who.orgID, Project: who.project, Names: names})
	if err := cmp.Or(errPending, errBuilds, errTags, errVersions, errUses); err != nil {
		return nil, err
	}
	all, byName, byID, firstOf := []*TemplateHistory{}, map[string]*TemplateHistory{}, map[string]*PastBuild{}, map[templateRef]string{}
	for _, name := range names {
		byName[name] = &TemplateHistory{Name: name}
		all = append(all, byName[name])
	}
	add := func(name string, b PastBuild) {
		if byID[b.ID] == nil {
			byID[b.ID], byName[name].Builds = &b, append(byName[name].Builds, &b)
		}
	}
	for _, v := range versions {
		firstOf[templateRef{name: v.Name, digest: v.Digest}] = v.ID
	}
	for _, b := range builds {
		if b.Digest != "" && firstOf[templateRef{name: b.Name, digest: b.Digest}] == "" {
			continue // Its version has been deleted.
		}
		add(b.Name, PastBuild{ID: b.ID, State: b.State, Shape: shapeOf(b.Shape), Wanted: b.Tags, CreatedAt: b.CreatedAt, EndedAt: b.EndedAt})
	}
	for _, b := range pending {
		add(b.Name, PastBuild{ID: b.ID, State: BuildPending, Shape: shapeOf(b.Shape), Wanted: b.Tags, CreatedAt: b.CreatedAt})
	}
	for _, v := range versions {
		add(v.Name, PastBuild{ID: v.ID, State: BuildSucceeded, Shape: shapeOf(v.Shape), CreatedAt: v.CreatedAt, EndedAt: &v.CreatedAt})
	}
	for _, t := range tags {
		if b := cmp.Or(byID[t.BuildID], byID[firstOf[templateRef{name: t.Name, digest: t.Digest}]]); b != nil {
			b.State, b.Tags = BuildSucceeded, append(b.Tags, AssignedTag{t.Tag, t.AssignedAt})
		}
	}
	for _, use := range uses {
		byName[use.Template].Sandboxes, byName[use.Template].LatestSandbox = use.Sandboxes, &use.Latest
	}
	for _, h := range all {
		slices.SortFunc(h.Builds, func(a, b *PastBuild) int { return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), cmp.Compare(b.ID, a.ID)) })
	}
	return slices.DeleteFunc(all, func(h *TemplateHistory) bool { return len(h.Builds) == 0 }), nil
}

// builtinHistory has one build, which stands for the template as the nodes have it.
func (p *Plane) builtinHistory(orgID, name string) *TemplateHistory {
	var digest string
	for _, t := range p.builtins(orgID) {
		if t.Name == name {
			digest = t.Digest
		}
	}
	at := time.Unix(0, 0)
	b := &PastBuild{ID: ids.Of([16]byte(p.config.Keys.Steady().Digest("built-in build", []byte(name+digest))[1:17])), State: BuildSucceeded, CreatedAt: at, EndedAt: &at}
	b.Tags = []AssignedTag{{defaultTag, at}}
	return &TemplateHistory{Name: name, Builtin: true, Builds: []*PastBuild{b}}
}

// GetTemplateHistory returns that of a name without a tag.
func (p *Plane) GetTemplateHistory(ctx context.Context, who Actor, name string) (res *TemplateHistory, err error) {
	ref, invalidRef := parseKnown(name)
	err = p.perform(ctx, who, action{
		name: "template.get", needs: TemplatesRead, inputs: details{"template": ref.name}, invalid: invalidRef,
		act: func(ctx context.Context, _ details) error {
			found, err := p.histories(ctx, who, []string{ref.name})
			if err != nil {
				return err
			} else if len(found) > 0 {
				res = found[0]
			} else if res = p.builtinHistory(who.orgID, ref.name); !ref.builtin() {
				return p.noTemplate(ctx, p.queries, who.orgID, ref.name)
			}
			return nil
		},
	})
	return answer(res, err)
}

// ListTemplateHistories returns a page of the org's own templates, newest first, and the token of the next.
func (p *Plane) ListTemplateHistories(ctx context.Context, who Actor, size int32, token string) (res []*TemplateHistory, next string, err error) {
	page, invalidPage := parsePage(size, token)
	err = p.perform(ctx, who, action{
		name: "template.list", needs: TemplatesRead, invalid: invalidPage,
		act: func(ctx context.Context, _ details) error {
			rows, err := p.queries.PageTemplateNames(ctx, db.PageTemplateNamesParams{
				OrgID: who.orgID, Project: who.project, BeforeTime: page.beforeTime, BeforeID: page.beforeID, PageSize: page.size + 1,
			})
			if err != nil {
				return err
			}
			rows, next = cutPage(page, rows, func(r db.PageTemplateNamesRow) (time.Time, string) { return r.CreatedAt, r.ID })
			var names []string
			for _, row := range rows {
				names = append(names, row.Name)
			}
			res, err = p.histories(ctx, who, names)
			return err
		},
	})
	return res, next, err
}

// Page returns a page of the builds that keep is true of, and the token of the next.
func (h *TemplateHistory) Page(size int32, token string, keep func(*PastBuild) bool) ([]*PastBuild, string, error) {
	page, err := parsePage(size, token)
	if err != nil {
		return nil, "", err
	}
	builds, next := cutPage(page, slices.DeleteFunc(slices.Clone(h.Builds), func(b *PastBuild) bool {
		return cmp.Or(b.CreatedAt.Compare(page.beforeTime), cmp.Compare(b.ID, page.beforeID)) >= 0 || !keep(b)
	}), func(b *PastBuild) (time.Time, string) { return b.CreatedAt, b.ID })
	return builds, next, nil
}

// ForgetTemplate deletes every version of a name, and ends the project's builds of it. Their logs stay.
func (p *Plane) ForgetTemplate(ctx context.Context, who Actor, name string) error {
	ref, invalidRef := parseKnown(name)
	return p.perform(ctx, who, action{
		name: "template.delete", needs: TemplatesWrite, inputs: details{"template": ref.name}, invalid: cmp.Or(invalidRef, ref.checkOwn()),
		transact: func(ctx context.Context, q *db.Queries) error {
			if err := q.LockTemplates(ctx, who.orgID); err != nil {
				return err
			}
			builds, err := q.ForgetBuilds(ctx, db.ForgetBuildsParams{OrgID: who.orgID, Project: who.project, Name: ref.name})
			if err != nil {
				return err
			}
			versions, err := q.DeleteTemplates(ctx, db.DeleteTemplatesParams{OrgID: who.orgID, Name: ref.name})
			if err == nil && builds+versions == 0 {
				return p.noTemplate(ctx, q, who.orgID, ref.name)
			}
			return err
		},
	})
}
