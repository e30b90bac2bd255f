package controlplane

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// planned has PostgreSQL plan each query for its values. A prepared one soon gets one plan for all.
type planned struct{ db.DBTX }

func (p planned) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return p.DBTX.Query(ctx, sql, append([]any{pgx.QueryExecModeCacheDescribe}, args...)...)
}

// ListSandboxes returns a page of the project's sandboxes.
func (p *Plane) ListSandboxes(ctx context.Context, who Actor, req *hutchv1.ListSandboxesRequest) (*hutchv1.ListSandboxesResponse, error) {
	return p.listSandboxes(ctx, who, req, nil)
}

// ListSandboxesSince is ListSandboxes from a time on, the oldest first. It takes no id_prefix or parent_id.
func (p *Plane) ListSandboxesSince(ctx context.Context, who Actor, req *hutchv1.ListSandboxesRequest, since time.Time) (*hutchv1.ListSandboxesResponse, error) {
	return p.listSandboxes(ctx, who, req, &since)
}

func (p *Plane) listSandboxes(ctx context.Context, who Actor, req *hutchv1.ListSandboxesRequest, since *time.Time) (*hutchv1.ListSandboxesResponse, error) {
	page, invalidPage := parsePage(req.PageSize, req.PageToken)
	if since != nil && req.PageToken == "" {
		page.beforeTime = *since
	}
	states, invalidState := States, error(nil)
	if len(req.States) > 0 {
		states = intersect(States, req.States)
	}
	if i := slices.IndexFunc(req.States, func(s string) bool { return !slices.Contains(States, s) }); i >= 0 {
		invalidState = invalid("there is no state %.30q", req.States[i]).Remedy("Use any of: %s.", strings.Join(States, ", ")).On("state")
	}
	prefix, parent := strings.ToLower(strings.TrimSpace(req.IdPrefix)), strings.ToLower(strings.TrimSpace(req.ParentId))
	var rows []db.Sandbox
	err := p.perform(ctx, who, action{
		name: "sandbox.list", needs: SandboxRead, polls: refreshing(ctx),
		invalid: cmp.Or(invalidPage, invalidState, checkText("template", req.Template, limits.Name), checkMetadata(req.Metadata),
			checkText("id_prefix", req.IdPrefix, limits.Name), checkText("parent_id", req.ParentId, limits.Name)),
		act: func(ctx context.Context, _ details) (err error) {
			ctx, cancel := detached(ctx)
			defer cancel()
			switch q := db.New(planned{p.pool}); {
			case since != nil:
				rows, err = q.ListOldestSandboxes(ctx, db.ListOldestSandboxesParams{
					OrgID: who.orgID, Project: who.project, States: states, Template: req.Template, Metadata: labels(req.Metadata),
					AfterTime: page.beforeTime, AfterID: page.beforeID, PageSize: page.size + 1, NoHelpers: hidesHelpers(ctx),
				})
			case prefix+parent == "" && (len(req.Metadata) == 0 || len(states) < len(States) || req.Template != ""):
				rows, err = q.ListSandboxes(ctx, db.ListSandboxesParams{
					OrgID: who.orgID, Project: who.project, States: states, Template: req.Template, Metadata: labels(req.Metadata),
					BeforeTime: page.beforeTime, BeforeID: page.beforeID, PageSize: page.size + 1, NoHelpers: hidesHelpers(ctx),
				})
			default:
				rows, err = q.SearchSandboxes(ctx, db.SearchSandboxesParams{
					OrgID: who.orgID, Project: who.project, States: states, Template: req.Template, Metadata: labels(req.Metadata), IDPrefix: prefix, ParentID: parent,
					BeforeTime: page.beforeTime, BeforeID: page.beforeID, PageSize: page.size + 1, NoHelpers: hidesHelpers(ctx),
				})
			}
			return err
		},
	})
	res := &hutchv1.ListSandboxesResponse{}
	if err == nil {
		rows, res.NextPageToken = cutPage(page, rows, func(s db.Sandbox) (time.Time, string) { return s.CreatedAt, s.ID })
		res.Sandboxes, err = sandboxMessages(rows)
	}
	return answer(res, err)
}

func sandboxMessages(rows []db.Sandbox) (all []*hutchv1.Sandbox, _ error) {
	for _, row := range rows {
		message, err := sandboxMessage(row, nil)
		if err != nil {
			return nil, err
		}
		all = append(all, message)
	}
	return all, nil
}

// ListNoticed returns the first of the paused sandboxes that are about to be deleted.
func (p *Plane) ListNoticed(ctx context.Context, who Actor, most int32) ([]*hutchv1.Sandbox, error) {
	var rows []db.Sandbox
	err := p.perform(ctx, who, p.repeatable(ctx, action{name: "sandbox.list", needs: SandboxRead, intend: func(ctx context.Context, q *db.Queries) (err error) {
		rows, err = q.ListNoticedSandboxes(ctx, db.ListNoticedSandboxesParams{OrgID: who.orgID, Project: who.project, Limit: most})
		return err
	}}))
	if err != nil {
		return nil, err
	}
	return sandboxMessages(rows)
}
