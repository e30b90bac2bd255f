package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/e2benv"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// sharing is what a change to a sandbox's previews has in hand.
type sharing struct {
	*db.Queries
	who      Actor
	sandbox  db.Sandbox
	settings db.PreviewSetting
	previews []db.Preview
}

func (s *sharing) read(ctx context.Context) (err error) {
	if s.settings, err = previewSettings(ctx, s.Queries, s.sandbox.OrgID); err == nil {
		s.previews, err = s.ListPreviews(ctx, db.ListPreviewsParams{OrgID: s.sandbox.OrgID, SandboxID: s.sandbox.ID})
	}
	return err
}

func (s *sharing) at(port int32) (db.Preview, bool) {
	i := slices.IndexFunc(s.previews, func(preview db.Preview) bool { return preview.Port == port })
	if i < 0 {
		return db.Preview{}, false
	}
	return s.previews[i], true
}

// mayWiden refuses someone who would share what they couldn't use themselves.
func (s *sharing) mayWiden(ctx context.Context) error {
	if !live(s.sandbox) {
		return notRunning(s.sandbox)
	}
	return cmp.Or(checkBuilder(s.who, s.sandbox), checkBorrower(ctx, s.Queries, s.who, s.sandbox))
}

func notExposed(port int32) error {
	return fault.New(fault.PreviewNotFound, "port %d is not exposed", port).On("the port")
}

// changeSharing runs change in the action's transaction, one at a time for a sandbox.
func (p *Plane) changeSharing(ctx context.Context, who Actor, a action, change func(context.Context, *sharing) error) error {
	a.needs = ProcessExec
	a.transact = func(ctx context.Context, q *db.Queries) (err error) {
		if !ids.Valid(a.sandbox) {
			return noSandbox(a.sandbox)
		}
		s := &sharing{Queries: q, who: who}
		if s.sandbox, err = q.LockSandboxForPreviews(ctx, db.LockSandboxForPreviewsParams{OrgID: who.orgID, Project: who.project, ID: a.sandbox}); err != nil {
			return whenAbsent(err, noSandbox(a.sandbox))
		} else if err := s.read(ctx); err != nil {
			return err
		}
		return change(ctx, s)
	}
	return p.previews.changed(p.perform(ctx, who, a))
}

// lookAtSharing is for a read.
func (p *Plane) lookAtSharing(ctx context.Context, who Actor, sandboxID string, look func(context.Context, *sharing) error) error {
	s := &sharing{Queries: p.queries, who: who}
	a := action{name: "preview.list", needs: SandboxRead, sandbox: sandboxID, act: func(ctx context.Context, _ details) error {
		if !live(s.sandbox) {
			return nil
		}
		ctx, cancel := detached(ctx)
		defer cancel()
		if err := s.read(ctx); err != nil {
			return err
		}
		return look(ctx, s)
	}}
	return p.perform(ctx, who, p.repeatable(ctx, onSandbox(a, &s.sandbox, getSandbox(who, sandboxID))))
}

// Expose gives a sandbox's port a URL, or changes who gets in there.
func (p *Plane) Expose(ctx context.Context, who Actor, req *hutchv1.ExposeRequest) (res *hutchv1.Preview, err error) {
	share, shareErr := parseShare(req.Share)
	networks, networkErr := parseList("the networks", req.Networks, parseNetwork)
	audience, audienceErr := parseList("the audience", req.Audience, parseAudience)
	label, usual, seconds := normalName(req.Label), fmt.Sprint(req.Port, "-", req.SandboxId), cmp.Or(req.LinkSeconds, limits.DefaultLinkSeconds)
	a := action{name: "preview.share", sandbox: req.SandboxId, inputs: details{"port": req.Port, "share": share, "networks": networks, "audience": audience, "label": label}}
	if a.invalid = cmp.Or(checkPort(req.Port), shareErr, networkErr, audienceErr, checkLinkLife("link_seconds", seconds)); label != usual {
		a.invalid = cmp.Or(a.invalid, checkLabel(label))
	}
	linkID := ids.New()
	if share == ShareLink {
		a.inputs["link"], a.inputs["lifetime_seconds"] = linkID, seconds
	} else if req.LinkSeconds != 0 {
		a.invalid = cmp.Or(a.invalid, error(invalid("a link's lifetime is only for the share %q, and this is %q", ShareLink, share).On("link_seconds")))
	}
	err = p.changeSharing(ctx, who, a, func(ctx context.Context, s *sharing) error {
		if err := cmp.Or(p.previews.domain.check(), s.mayWiden(ctx), forbids(s.settings.ForbiddenShares, req.Port, share, audience)); err != nil {
			return err
		}
		before, exposed := s.at(req.Port)
		if !exposed && len(s.previews) >= limits.Previews {
			return fault.New(fault.LimitExceeded, "the sandbox has %d ports exposed, which is the limit", limits.Previews)
		}
		if label = cmp.Or(label, before.Label, usual); label == usual && e2benv.IsOwnPort(req.Port) {
			label = "0" + usual // E2B's clients look for Hutch at the usual one.
		} else if label != before.Label && label != usual {
			if err := s.claim(ctx, label); err != nil {
				return err
			}
		}
		preview, err := s.PutPreview(ctx, db.PutPreviewParams{
			OrgID: who.orgID, SandboxID: req.SandboxId, Port: req.Port, Label: label, Share: share, Networks: networks, Audience: audience, KeepHost: req.KeepHost, Http2: req.Http2,
			ServiceWorkers: req.ServiceWorkers,
		})
		if err != nil {
			return err
		}
		// Or they would come back to life with that share, or work for those whom they were never meant for.
		if share != ShareLink || len(before.Networks) > 0 && len(networks) == 0 || len(before.Audience) > 0 && len(audience) == 0 {
			err = s.TakePortFromLinks(ctx, db.TakePortFromLinksParams{OrgID: who.orgID, SandboxID: req.SandboxId, Port: req.Port})
		}
		if res = p.previewMessage(preview, s.settings); share != ShareLink || err != nil {
			return err
		}
		res.Link, err = p.makePreviewLink(ctx, s, linkID, label, []int32{req.Port}, seconds)
		res.Url = res.Link.GetUrl()
		return err
	})
	return answer(res, err)
}

// claim makes a label the org's, and free. Its row stays locked, so that no other port takes it meanwhile.
func (s *sharing) claim(ctx context.Context, label string) error {
	org, taken := s.who.orgID, fault.New(fault.NameTaken, "the label %q is taken", label).Because("Another port has it, or another org has had it.").
		Remedy("Choose another.").On("the label")
	if owner, err := s.ClaimLabel(ctx, db.ClaimLabelParams{Label: label, OrgID: org}); err != nil {
		return err
	} else if valueOr(owner, "") != org {
		return taken
	}
	if count, err := s.CountLabels(ctx, org); err != nil {
		return err
	} else if count > limits.PreviewLabels {
		return fault.New(fault.LimitExceeded, "the org has chosen %d labels, which is the limit", limits.PreviewLabels).Remedy("Use one of them again, or none.").On("the label")
	}
	if err := s.FreeLabel(ctx, db.FreeLabelParams{OrgID: org, Label: label}); err != nil {
		return err
	} else if _, err := s.FindPreview(ctx, label); err != nil {
		return whenAbsent(err, nil)
	}
	return taken
}

// ListPreviews returns a sandbox's exposed ports.
func (p *Plane) ListPreviews(ctx context.Context, who Actor, req *hutchv1.ListPreviewsRequest) (*hutchv1.ListPreviewsResponse, error) {
	res := &hutchv1.ListPreviewsResponse{}
	return answer(res, p.lookAtSharing(ctx, who, req.SandboxId, func(_ context.Context, s *sharing) error {
		all, err := s.allPorts()
		for _, preview := range append(all, s.previews...) {
			res.Previews = append(res.Previews, p.previewMessage(preview, s.settings))
		}
		return err
	}))
}

// Unexpose takes a port's URL away. In a sandbox with AllPorts, EveryPort stands for all that no Expose has opened.
func (p *Plane) Unexpose(ctx context.Context, who Actor, req *hutchv1.UnexposeRequest) (*hutchv1.UnexposeResponse, error) {
	a := action{name: "preview.unshare", sandbox: req.SandboxId, inputs: details{"port": req.Port}}
	if req.Port != EveryPort {
		a.invalid = checkPort(req.Port)
	}
	return answer(&hutchv1.UnexposeResponse{}, p.changeSharing(ctx, who, a, func(ctx context.Context, s *sharing) error {
		// Also one that was exposed, or it would fall back to the terms of all.
		closed, err := s.closePort(ctx, req.Port)
		if _, exposed := s.at(req.Port); err != nil || closed && !exposed {
			return err
		} else if _, err := s.DeletePreview(ctx, db.DeletePreviewParams{OrgID: who.orgID, SandboxID: req.SandboxId, Port: req.Port}); err != nil {
			return whenAbsent(err, cmp.Or(checkPort(req.Port), notExposed(req.Port)))
		}
		return s.TakePortFromLinks(ctx, db.TakePortFromLinksParams{OrgID: who.orgID, SandboxID: req.SandboxId, Port: req.Port})
	}))
}

func (p *Plane) previewMessage(row db.Preview, settings db.PreviewSetting) *hutchv1.Preview {
	m := &hutchv1.Preview{
		SandboxId: row.SandboxID, Port: row.Port, Label: row.Label, Share: row.Share, Audience: row.Audience, KeepHost: row.KeepHost, Http2: row.Http2,
		ServiceWorkers: row.ServiceWorkers, Forbidden: forbids(settings.ForbiddenShares, row.Port, row.Share, row.Audience) != nil, CreatedAt: timestamppb.New(row.CreatedAt),
	}
	if p.previews.domain.Name != "" {
		m.Url = p.previews.domain.Origin(row.Label) + "/"
	}
	for _, network := range row.Networks {
		m.Networks = append(m.Networks, network.String())
	}
	return m
}
