package controlplane

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func templateMessage(row db.GetTemplateRow) *hutchv1.Template {
	t := row.Template
	return &hutchv1.Template{Name: t.Name, Tags: row.Tags, Digest: t.Digest, SizeBytes: t.Size, CreatedAt: timestamppb.New(t.CreatedAt)}
}

// builtins returns those that the org's nodes have.
func (p *Plane) builtins(orgID string) (templates []*hutchv1.Template) {
	nodes, _ := p.fleet.Open(orgID)
	for _, name := range fleet.Templates(nodes) {
		i := slices.IndexFunc(nodes, func(n fleet.Placement) bool { return n.Status.Templates[name] != "" })
		templates = append(templates, &hutchv1.Template{Name: name, Digest: nodes[i].Status.Templates[name], Builtin: true})
	}
	return templates
}

// findTemplate returns one of the org's own. Every statement names the org, so another's looks absent.
func (p *Plane) findTemplate(ctx context.Context, q *db.Queries, orgID string, ref templateRef) (db.GetTemplateRow, error) {
	row, err := q.GetTemplate(ctx, db.GetTemplateParams{OrgID: orgID, Name: ref.name, Tag: cmp.Or(ref.tag, defaultTag), Digest: ref.digest})
	if errors.Is(err, pgx.ErrNoRows) {
		err = p.noTemplate(ctx, q, orgID, ref.String())
	}
	return row, err
}

func (p *Plane) noTemplate(ctx context.Context, q *db.Queries, orgID, text string) error {
	name, _, _ := strings.Cut(text, ":")
	own, err := q.ListTemplateNames(ctx, db.ListTemplateNamesParams{OrgID: orgID, Name: name})
	nodes, _ := p.fleet.Open(orgID)
	return cmp.Or[error](err, fault.New(fault.TemplateNotFound, "there is no template %.200q", text).
		Because("The templates include: %s.", strings.Join(append(fleet.Templates(nodes), own...), ", ")))
}

// checkTemplate refuses a setting for a misspelt template, which would guard nothing.
func (p *Plane) checkTemplate(ctx context.Context, who Actor, name string) error {
	if name == "" || slices.Contains(builtinTemplates, name) {
		return nil
	}
	if there, err := hasTemplate(ctx, p.queries, who.orgID, name); err != nil || there {
		return err
	}
	return fault.From(p.noTemplate(ctx, p.queries, who.orgID, name)).Remedy("Give a template's name without a tag: the setting holds for all its versions.")
}

// GetTemplate returns the version that a name stands for now.
func (p *Plane) GetTemplate(ctx context.Context, who Actor, req *hutchv1.GetTemplateRequest) (res *hutchv1.Template, err error) {
	ref, invalidRef := parseTemplate(req.Template)
	err = p.perform(ctx, who, action{
		name: "template.get", needs: TemplatesRead, inputs: details{"template": ref.String()}, invalid: invalidRef,
		act: func(ctx context.Context, _ details) error {
			builtin, err := p.isBuiltin(ctx, who.orgID, ref)
			if err != nil {
				return err
			}
			for _, res = range p.builtins(who.orgID) {
				if builtin && res.Name == ref.name {
					return nil
				}
			}
			row, err := p.findTemplate(ctx, p.queries, who.orgID, ref)
			res = templateMessage(row)
			return err
		},
	})
	return answer(res, err)
}

// ListTemplates returns a page of the org's templates, after the built-in ones if it is the first.
func (p *Plane) ListTemplates(ctx context.Context, who Actor, req *hutchv1.ListTemplatesRequest) (*hutchv1.ListTemplatesResponse, error) {
	page, invalidPage := parsePage(req.PageSize, req.PageToken)
	name := strings.ToLower(strings.TrimSpace(req.Name))
	var rows []db.ListTemplatesRow
	err := p.perform(ctx, who, action{
		name: "template.list", needs: TemplatesRead, invalid: cmp.Or(invalidPage, checkText("name", req.Name, limits.Name)),
		intend: func(ctx context.Context, q *db.Queries) (err error) {
			rows, err = q.ListTemplates(ctx, db.ListTemplatesParams{OrgID: who.orgID, Name: name, BeforeTime: page.beforeTime, BeforeID: page.beforeID, PageSize: page.size + 1})
			return err
		},
	})
	if err != nil {
		return nil, err
	}
	res := &hutchv1.ListTemplatesResponse{}
	if req.PageToken == "" {
		res.Templates = slices.DeleteFunc(p.builtins(who.orgID), func(t *hutchv1.Template) bool { return name != "" && t.Name != name })
	}
	rows, res.NextPageToken = cutPage(page, rows, func(r db.ListTemplatesRow) (time.Time, string) { return r.Template.CreatedAt, r.Template.ID })
	for _, row := range rows {
		res.Templates = append(res.Templates, templateMessage(db.GetTemplateRow(row)))
	}
	return res, nil
}

// setTags points tags at a version, and returns it. The caller has locked the org's templates.
func (p *Plane) setTags(ctx context.Context, q *db.Queries, orgID string, ref templateRef, build string, tags ...string) (*hutchv1.Template, error) {
	tags = slices.Compact(slices.Sorted(slices.Values(tags)))
	if err := q.SetTags(ctx, db.SetTagsParams{OrgID: orgID, Name: ref.name, Digest: ref.digest, BuildID: build, Tags: tags}); err != nil {
		return nil, err
	}
	if count, err := q.CountTemplates(ctx, orgID); err != nil {
		return nil, err
	} else if count.Versions > limits.TemplateVersions || count.Tags > limits.TemplateTags {
		return nil, fault.New(fault.LimitExceeded, "an org can keep %d versions of templates, and %d tags", limits.TemplateVersions, limits.TemplateTags).
			Remedy("Remove some with `hutch template rm`.")
	}
	row, err := p.findTemplate(ctx, q, orgID, ref)
	return templateMessage(row), err
}

// TagTemplate points a tag at a version of the same name.
func (p *Plane) TagTemplate(ctx context.Context, who Actor, req *hutchv1.TagTemplateRequest) (res *hutchv1.Template, err error) {
	ref, invalidRef := parseTemplate(req.Template)
	err = p.perform(ctx, who, action{
		name: "template.tag", needs: TemplatesWrite, inputs: details{"template": ref.String(), "tag": clip(req.Tag)},
		invalid: cmp.Or(invalidRef, ref.checkOwn(), checkTag(req.Tag)),
		transact: func(ctx context.Context, q *db.Queries) error {
			if err := q.LockTemplates(ctx, who.orgID); err != nil {
				return err
			}
			row, err := p.findTemplate(ctx, q, who.orgID, ref)
			if err == nil {
				res, err = p.setTags(ctx, q, who.orgID, templateRef{name: ref.name, digest: row.Template.Digest}, "", req.Tag)
			}
			return err
		},
	})
	return answer(res, err)
}

// DeleteTemplate removes a name, a version or a tag.
func (p *Plane) DeleteTemplate(ctx context.Context, who Actor, req *hutchv1.DeleteTemplateRequest) (*hutchv1.DeleteTemplateResponse, error) {
	ref, invalidRef := parseTemplate(req.Template)
	return answer(&hutchv1.DeleteTemplateResponse{}, p.perform(ctx, who, action{
		name: "template.delete", needs: TemplatesWrite, inputs: details{"template": ref.String()}, invalid: cmp.Or(invalidRef, ref.checkOwn()),
		transact: func(ctx context.Context, q *db.Queries) error {
			if err := q.LockTemplates(ctx, who.orgID); err != nil {
				return err
			}
			digest := ref.digest
			if ref.tag != "" && digest == "" {
				row, err := p.findTemplate(ctx, q, who.orgID, ref)
				if digest = row.Template.Digest; err != nil {
					return err
				} else if len(row.Tags) > 1 {
					return q.DeleteTag(ctx, db.DeleteTagParams{OrgID: who.orgID, Name: ref.name, Tag: ref.tag})
				}
			}
			count, err := q.DeleteTemplates(ctx, db.DeleteTemplatesParams{OrgID: who.orgID, Name: ref.name, Digest: digest})
			if err == nil && count == 0 {
				return p.noTemplate(ctx, q, who.orgID, ref.String())
			}
			return err
		},
	}))
}

// Upload stores an archive for a build to name.
func (p *Plane) Upload(ctx context.Context, who Actor, archive io.Reader) (*hutchv1.Upload, error) {
	return p.putUpload(ctx, who, action{}, archive, "")
}

// putUpload completes the action. With a memo, it keeps the upload under that.
func (p *Plane) putUpload(ctx context.Context, who Actor, a action, archive io.Reader, memo string) (res *hutchv1.Upload, err error) {
	a.name, a.needs, a.limits = "template.upload", TemplatesWrite, p.addsToCaches(who)
	a.act = func(ctx context.Context, results details) error {
		done, err := p.uploads.Take(ctx, who.orgID)
		if err != nil {
			return err
		}
		defer done()
		org, err := p.store.Org(ctx, who.orgID)
		if err != nil {
			return err
		}
		upload, err := image.PutUpload(ctx, org, archive)
		res, results["bytes"] = &hutchv1.Upload{Id: upload.Digest}, upload.Size
		if err != nil || memo == "" {
			return err
		}
		return org.Remember(ctx, memo, upload.Object(org))
	}
	// In flight, as the client can't be asked to send it again.
	err = p.perform(WithWaitingCall(ctx, nil, nil), who, a)
	return answer(res, err)
}

// ExportTemplate writes a template as an archive that an import, `docker load` and OCI's tools read.
func (p *Plane) ExportTemplate(ctx context.Context, who Actor, template string, to io.Writer) error {
	ref, invalidRef := parseTemplate(template)
	return p.perform(ctx, who, action{
		name: "template.export", needs: TemplatesRead, inputs: details{"template": ref.String()}, invalid: invalidRef,
		act: func(ctx context.Context, results details) error {
			org, err := p.store.Org(ctx, who.orgID)
			if err != nil {
				return err
			}
			found, err := p.templateImage(ctx, who, org, ref)
			if err != nil {
				return err
			}
			results["digest"] = found.Digest
			return found.Export(ctx, org, ref.name, cmp.Or(ref.tag, defaultTag), to)
		},
	})
}
