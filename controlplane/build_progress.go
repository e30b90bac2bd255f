package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
)

// BuildPending is the state of a build that has not been started.
const BuildPending = "pending"

// BuildProgress is how far a build is, for a client that asks again and again.
type BuildProgress struct {
	State string
	Error *fault.Error
	Lines []LogLine
}

// LogLine is a line of a build's log that isn't empty, and when it was stored.
type LogLine struct {
	At   time.Time
	Text string
}

// linesOf ends a line where buildLog.take may end a part.
func linesOf(log []byte) [][]byte {
	return bytes.FieldsFunc(log, func(r rune) bool { return r == '\n' || r == '\r' })
}

// PollBuild returns a build of a template, with some lines of its log after the first skip. It is recorded only if it returns lines or an error's text.
func (p *Plane) PollBuild(ctx context.Context, who Actor, template, id string, skip, most int32) (*BuildProgress, error) {
	res := &BuildProgress{State: BuildPending}
	a := action{
		name: "template.get", needs: TemplatesRead, inputs: details{"build": id, "template": clip(template), "log": true},
		invalid: checkRange("the number of lines", most, 1, limits.PolledLines),
	}
	if !ids.Valid(id) {
		a.invalid = noBuild(id)
	}
	look := a
	look.polls, look.act = true, func(ctx context.Context, _ details) error {
		ctx, cancel := detached(ctx)
		defer cancel()
		// In the order in which it moves.
		pending, err := p.queries.GetPendingBuild(ctx, db.GetPendingBuildParams{OrgID: who.orgID, Project: who.project, ID: id})
		if err == nil && pending.Name == template || err != nil && !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		row, err := p.queries.GetBuild(ctx, db.GetBuildParams{OrgID: who.orgID, Project: who.project, ID: id})
		if err != nil || row.Name != template {
			return cmp.Or(whenAbsent(err, nil), noBuild(id))
		} else if res.State = row.State; row.Error != nil {
			var stored buildError
			if err := json.Unmarshal(row.Error, &stored); err != nil {
				return err
			}
			res.Error = stored.On(stored.At)
		}
		res.Lines, err = p.readLines(ctx, row, skip, most)
		return err
	}
	err := p.perform(ctx, who, look)
	if err == nil && (len(res.Lines) > 0 || res.Error != nil) {
		err = p.perform(context.WithValue(ctx, countingKey{}, counted), who, a)
	}
	return answer(res, err)
}

func (p *Plane) readLines(ctx context.Context, build db.TemplateBuild, skip, most int32) (lines []LogLine, _ error) {
	parts, err := p.queries.ReadBuildLines(ctx, db.ReadBuildLinesParams{OrgID: build.OrgID, ID: build.ID, Position: skip, Parts: most + 1})
	if len(parts) > 0 {
		skip -= parts[0].Line
	}
	for _, part := range parts {
		for _, text := range linesOf(part.Data) {
			if skip--; skip < 0 && len(lines) < int(most) {
				lines = append(lines, LogLine{part.StoredAt, string(text)})
			}
		}
	}
	return lines, err
}
