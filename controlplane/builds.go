package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func buildMessage(b db.TemplateBuild) *hutchv1.TemplateBuild {
	m := &hutchv1.TemplateBuild{
		Id: b.ID, Name: b.Name, Tags: b.Tags, Source: b.Source, State: b.State, Digest: b.Digest, LogBytes: b.LogBytes,
		ActorKind: b.ActorKind, ActorId: b.ActorID, CreatedAt: timestamppb.New(b.CreatedAt), EndedAt: timestamp(b.EndedAt),
	}
	var e fault.Error
	if json.Unmarshal(b.Error, &e) == nil {
		m.Error = &hutchv1.ErrorInfo{Code: string(e.Code), Message: e.Message, Cause: e.Cause, Remediation: e.Remediation, Retryable: e.Code.Describe().Retryable()}
	}
	return m
}

func noBuild(text string) error {
	return fault.New(fault.TemplateNotFound, "there is no build %.40q", text).
		Because("A project keeps its last %d builds, for %d days.", limits.KeptBuilds, limits.BuildDays).Remedy("List them with `hutch template builds`.")
}

// onBuild returns an action that has found a build of the actor's project by the time that it is judged.
func (p *Plane) onBuild(who Actor, name string, needs Permission, text string, into *db.TemplateBuild) action {
	id := strings.ToLower(strings.TrimSpace(text))
	a := action{name: name, needs: needs, inputs: details{"build": id}}
	if !ids.Valid(id) {
		a.invalid = noBuild(text)
	}
	a.prepare = func(ctx context.Context) (err error) {
		*into, err = p.queries.GetBuild(ctx, db.GetBuildParams{OrgID: who.orgID, Project: who.project, ID: id})
		a.inputs["template"] = into.Name
		return whenAbsent(err, noBuild(text))
	}
	return a
}

// GetBuild returns one of the project's.
func (p *Plane) GetBuild(ctx context.Context, who Actor, req *hutchv1.GetBuildRequest) (*hutchv1.TemplateBuild, error) {
	var row db.TemplateBuild
	a := p.onBuild(who, "template.get", TemplatesRead, req.BuildId, &row)
	if find := a.prepare; refreshing(ctx) {
		a.polls, a.act = true, func(ctx context.Context, _ details) error { return find(ctx) }
	}
	err := p.perform(ctx, who, a)
	return answer(buildMessage(row), err)
}

// ListBuilds returns a page of the project's, newest first.
func (p *Plane) ListBuilds(ctx context.Context, who Actor, req *hutchv1.ListBuildsRequest) (*hutchv1.ListBuildsResponse, error) {
	page, invalidPage := parsePage(req.PageSize, req.PageToken)
	res := &hutchv1.ListBuildsResponse{}
	return answer(res, p.perform(ctx, who, action{
		name: "template.list", needs: TemplatesRead, inputs: details{"builds": true}, polls: refreshing(ctx),
		invalid: cmp.Or(invalidPage, checkText("name", req.Name, limits.Name)),
		act: func(ctx context.Context, _ details) error {
			rows, err := p.queries.ListBuilds(ctx, db.ListBuildsParams{
				OrgID: who.orgID, Project: who.project, Name: strings.ToLower(strings.TrimSpace(req.Name)),
				BeforeTime: page.beforeTime, BeforeID: page.beforeID, PageSize: page.size + 1,
			})
			rows, res.NextPageToken = cutPage(page, rows, func(b db.TemplateBuild) (time.Time, string) { return b.CreatedAt, b.ID })
			for _, row := range rows {
				res.Builds = append(res.Builds, buildMessage(row))
			}
			return err
		},
	}))
}

// CancelBuild asks a build's replica to stop it. One that has ended stays as it is.
func (p *Plane) CancelBuild(ctx context.Context, who Actor, req *hutchv1.CancelBuildRequest) (*hutchv1.TemplateBuild, error) {
	var row db.TemplateBuild
	a := p.onBuild(who, "template.cancel_build", TemplatesWrite, req.BuildId, &row)
	a.intend = func(ctx context.Context, q *db.Queries) (err error) {
		row, err = q.CancelBuild(ctx, db.CancelBuildParams{OrgID: who.orgID, Project: who.project, ID: row.ID})
		return whenAbsent(err, noBuild(req.BuildId))
	}
	err := p.perform(ctx, who, a)
	return answer(buildMessage(row), err)
}

// ReadBuildLog sends a build's log from an offset, and last the build.
func (p *Plane) ReadBuildLog(ctx context.Context, who Actor, req *hutchv1.ReadBuildLogRequest, send func(*hutchv1.BuildLogEvent) error) error {
	var row db.TemplateBuild
	a := p.onBuild(who, "template.get", TemplatesRead, req.BuildId, &row)
	a.invalid, a.inputs["log"] = cmp.Or(a.invalid, checkRange("offset", req.Offset, 0, math.MaxInt64)), true
	a.act = func(ctx context.Context, _ details) error {
		if req.Offset > row.LogBytes {
			return invalid("offset is %d, and the log has %d bytes", req.Offset, row.LogBytes)
		}
		for offset, sent := req.Offset, time.Now(); ; {
			// A build's row never runs ahead of its log, so nothing is missed at the end.
			if offset < row.LogBytes || time.Since(sent) > keepAlive {
				data, err := p.readLog(ctx, row, offset)
				if offset, sent = offset+int64(len(data)), time.Now(); err != nil {
					return err
				} else if err := send(&hutchv1.BuildLogEvent{Data: data, NextOffset: offset}); err != nil {
					return err
				}
				continue
			} else if row.EndedAt != nil || !req.Follow {
				return send(&hutchv1.BuildLogEvent{NextOffset: offset, Build: buildMessage(row)})
			}
			select {
			case <-time.After(logEvery):
			case <-ctx.Done():
				return ctx.Err()
			case <-p.running.Done():
				return fault.New(fault.Canceled, "the server is stopping").Remedy("Follow the log again, from the offset %d.", offset)
			}
			reading, cancel := detached(ctx)
			err := a.prepare(reading)
			if cancel(); err != nil {
				return err
			}
		}
	}
	return p.perform(ctx, who, a)
}

func (p *Plane) readLog(ctx context.Context, build db.TemplateBuild, offset int64) (data []byte, _ error) {
	ctx, cancel := detached(ctx)
	defer cancel()
	parts, err := p.queries.ReadBuildLog(ctx, db.ReadBuildLogParams{OrgID: build.OrgID, ID: build.ID, Position: offset})
	for _, part := range parts {
		data = append(data, part.Data[max(0, offset-part.Start):]...)
	}
	if err == nil && len(data) == 0 && offset < build.LogBytes {
		err = noBuild(build.ID)
	}
	return data[:min(len(data), limits.MiB)], err
}
