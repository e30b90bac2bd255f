package controlplane

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// LinkParameter has a link's token in a preview's query.
const LinkParameter = "hutch_token"

// CreatePreviewLink makes a link to some of a sandbox's ports.
func (p *Plane) CreatePreviewLink(ctx context.Context, who Actor, req *hutchv1.CreatePreviewLinkRequest) (res *hutchv1.PreviewLink, err error) {
	id, seconds := ids.New(), cmp.Or(req.LifetimeSeconds, limits.DefaultLinkSeconds)
	a := action{name: "preview.share", sandbox: req.SandboxId}
	a.invalid = cmp.Or(checkRange("the number of ports", len(req.Ports), 1, limits.LinkPorts), checkLinkLife("lifetime_seconds", seconds))
	var ports []int32
	for _, port := range req.Ports {
		if a.invalid = cmp.Or(a.invalid, checkPort(port)); a.invalid == nil && !slices.Contains(ports, port) {
			ports, a.also = append(ports, port), append(a.also, policy.Action{Name: a.name, Attributes: details{"port": port, "share": ShareLink}})
		}
	}
	if a.invalid == nil {
		a.inputs, a.also = details{"port": ports[0], "share": ShareLink, "ports": ports, "link": id, "lifetime_seconds": seconds}, a.also[1:]
	}
	err = p.changeSharing(ctx, who, a, func(ctx context.Context, s *sharing) (err error) {
		if err := cmp.Or(p.previews.domain.check(), s.mayWiden(ctx), forbids(s.settings.ForbiddenShares, 0, ShareLink, nil)); err != nil {
			return err
		}
		for _, port := range ports {
			if preview, _ := s.at(port); preview.Share != ShareLink {
				return fault.New(fault.PreviewNotFound, "port %d is not shared by link", port).On("the port").
					Because("A link is for ports that are exposed with the share %q.", ShareLink).Remedy("Expose it so first.")
			}
		}
		first, _ := s.at(ports[0])
		res, err = p.makePreviewLink(ctx, s, id, first.Label, ports, seconds)
		return err
	})
	return answer(res, err)
}

func checkLinkLife(field string, seconds int32) error {
	if err := checkRange(field, seconds, 1, limits.LinkSeconds); err != nil {
		return fault.From(err).Remedy("Give the link a lifetime from a second to %d days.", limits.LinkSeconds/(24*3600))
	}
	return nil
}

func (s *sharing) links(ctx context.Context) ([]db.PreviewLink, error) {
	return s.ListPreviewLinks(ctx, db.ListPreviewLinksParams{OrgID: s.sandbox.OrgID, SandboxID: s.sandbox.ID})
}

func (p *Plane) makePreviewLink(ctx context.Context, s *sharing, id, label string, ports []int32, seconds int32) (*hutchv1.PreviewLink, error) {
	if links, err := s.links(ctx); err != nil {
		return nil, err
	} else if len(links) >= limits.PreviewLinks {
		return nil, fault.New(fault.LimitExceeded, "the sandbox has %d links, which is the limit", len(links)).Remedy("Revoke some, or make them with shorter lives.")
	}
	// A claim has whole seconds.
	until := jwt.NewNumericDate(time.Now().Add(time.Duration(seconds+1) * time.Second))
	row, err := s.InsertPreviewLink(ctx, db.InsertPreviewLinkParams{
		ID: id, OrgID: s.who.orgID, SandboxID: s.sandbox.ID, Ports: ports, KeyGeneration: s.settings.KeyGeneration, CreatedBy: s.who.id, ExpiresAt: until.Time,
	})
	if err != nil {
		return nil, err
	}
	link := linkMessage(row)
	link.Token, err = p.signPass(s.settings, linkPass, id, s.sandbox.ID, until.Time)
	link.Url = p.previews.domain.Origin(label) + "/?" + LinkParameter + "=" + link.Token
	return link, err
}

// ListPreviewLinks returns those of a sandbox that still work, without their tokens.
func (p *Plane) ListPreviewLinks(ctx context.Context, who Actor, req *hutchv1.ListPreviewLinksRequest) (*hutchv1.ListPreviewLinksResponse, error) {
	res := &hutchv1.ListPreviewLinksResponse{}
	return answer(res, p.lookAtSharing(ctx, who, req.SandboxId, func(ctx context.Context, s *sharing) error {
		links, err := s.links(ctx)
		for _, link := range links {
			res.Links = append(res.Links, linkMessage(link))
		}
		return err
	}))
}

// RevokePreviewLink ends a link, and the cookies and connections that came of it.
func (p *Plane) RevokePreviewLink(ctx context.Context, who Actor, req *hutchv1.RevokePreviewLinkRequest) (*hutchv1.RevokePreviewLinkResponse, error) {
	id := normalName(req.LinkId)
	a := action{name: "preview.revoke_link", sandbox: req.SandboxId, inputs: details{"link": id}, invalid: checkRequired("link_id", id, limits.Name)}
	return answer(&hutchv1.RevokePreviewLinkResponse{}, p.changeSharing(ctx, who, a, func(ctx context.Context, s *sharing) error {
		_, err := s.DeletePreviewLink(ctx, db.DeletePreviewLinkParams{OrgID: who.orgID, SandboxID: req.SandboxId, ID: id})
		return whenAbsent(err, fault.New(fault.PreviewLinkNotFound, "there is no link %.30q", id))
	}))
}

func linkMessage(row db.PreviewLink) *hutchv1.PreviewLink {
	return &hutchv1.PreviewLink{Id: row.ID, SandboxId: row.SandboxID, Ports: row.Ports, CreatedAt: timestamppb.New(row.CreatedAt), ExpiresAt: timestamppb.New(row.ExpiresAt)}
}
