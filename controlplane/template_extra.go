package controlplane

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
)

// The extra templates are built in, but their names are not reserved, as orgs may have templates of their own by them.
const browserTemplate, pythonTemplate = "browser", "python"

// fromPython is how a Dockerfile names that template, as FROM python is the image.
const fromPython = "hutch:python"

func (r templateRef) extra() bool { return r.name == browserTemplate || r.name == pythonTemplate }

// isBuiltin is templateRef.builtin for an org, whose own template goes before an extra one.
func (p *Plane) isBuiltin(ctx context.Context, orgID string, ref templateRef) (bool, error) {
	if !ref.builtin() || !ref.extra() || ref.ours {
		return ref.builtin(), nil
	}
	_, err := p.queries.GetTemplate(ctx, db.GetTemplateParams{OrgID: orgID, Name: ref.name, Tag: defaultTag})
	if errors.Is(err, pgx.ErrNoRows) {
		return true, nil
	}
	return false, err
}

// provideExtra builds such a template if ref means it, no node has it, and this replica is on its node's host. It takes minutes.
func (p *Plane) provideExtra(ctx context.Context, orgID string, ref templateRef) error {
	if !ref.extra() || p.config.BuildBuiltin == nil {
		return nil
	} else if p.fleet.HasTemplate(orgID, ref.name) {
		return nil
	} else if builtin, err := p.isBuiltin(ctx, orgID, ref); !builtin {
		return err
	}
	_, err := p.loads.Do(ctx, "built in "+ref.name, func() (none struct{}, _ error) {
		// It outlasts its caller, so that one who gives up too soon finds it at a later try.
		if err := p.config.BuildBuiltin(p.running, ref.name); err != nil {
			return none, fault.New(fault.TemplateNotFound, "the template %s could not be built", ref.name).
				Because("%v", err).Remedy("Once the cause is gone, try again, or run `sudo hutch admin build-base %s`.", ref.name)
		}
		return none, p.Survey(p.running)
	})
	return err
}
