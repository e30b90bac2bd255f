package controlplane

import (
	"context"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
)

// standing is what a visitor has shown at one preview.
type standing struct {
	// A user may use the sandbox, a member is in its org, and anyone whom Hutch knows is signed in.
	user, member, signedIn bool
	// vouched means that the org's identity proxy knows them.
	vouched bool
	// email has been verified.
	email, accountID string
	// who is a user's own actor.
	who  Actor
	link *db.PreviewLink
	// spentLink means that they have a link that doesn't work here.
	spentLink bool
	triedKey  bool
	// until is when this has to be looked up again.
	until time.Time
}

func (s *standing) endBy(t time.Time) {
	if !t.IsZero() && t.Before(s.until) {
		s.until = t
	}
}

// unlessRefused leaves only the errors that are Hutch's own: a pass that doesn't work is as good as none.
func unlessRefused(err error) error {
	if err != nil && fault.From(err).Code.Describe().Retryable() {
		return err
	}
	return nil
}

// show adds what a token or a cookie proves.
func (p *Plane) show(ctx context.Context, r *Route, s *standing, pass string) error {
	switch {
	case IsLink(pass):
		return p.showLink(ctx, r, s, pass)
	case s.signedIn: // One person's rights don't go with another's address.
		return nil
	case strings.HasPrefix(pass, personPass):
		claims, ok := p.readPass(r.settings, personPass, pass, r.Target)
		if !ok {
			return nil
		}
		s.endBy(claims.ExpiresAt.Time)
		return p.showSession(ctx, r, s, claims.ID)
	}
	if s.triedKey { // Each costs a query, whatever it is.
		return nil
	}
	s.triedKey = true
	who, err := p.Authenticate(ctx, secret.New(pass), KindKey, KindToken, KindSandboxToken)
	if fault.Is(err, fault.Unauthenticated) && strings.HasPrefix(pass, jwtPrefix) {
		var b Bearer
		b, err = p.BearerOfPass(ctx, secret.New(pass), PassTraffic)
		who = b.Who
	}
	if err != nil || who.pass != nil && who.pass.sandbox != r.SandboxID {
		return unlessRefused(err)
	}
	s.endBy(who.checked.Add(trustTime))
	// Another org's provider may have given it its address.
	if s.signedIn = true; who.orgID != r.sandbox.OrgID {
		return nil
	}
	if who.kind == KindToken && who.pass == nil {
		if s.accountID = who.accountID; who.verified {
			s.email = who.email
		}
	}
	return p.showMember(ctx, r, s, who)
}

func (p *Plane) showLink(ctx context.Context, r *Route, s *standing, pass string) error {
	claims, ok := p.readPass(r.settings, linkPass, pass, r.SandboxID)
	if s.spentLink = true; !ok || r.Share != ShareLink || s.link != nil {
		return nil
	}
	links, err := p.queries.ListPreviewLinks(ctx, db.ListPreviewLinksParams{OrgID: r.sandbox.OrgID, SandboxID: r.SandboxID, ID: &claims.ID})
	if len(links) == 1 && slices.Contains(links[0].Ports, r.preview.Port) {
		s.link = &links[0]
		s.endBy(s.link.ExpiresAt)
	}
	return err
}

func (p *Plane) showSession(ctx context.Context, r *Route, s *standing, sessionID string) error {
	row, err := p.queries.FindVisitor(ctx, db.FindVisitorParams{OrgID: r.sandbox.OrgID, ID: sessionID})
	if err != nil {
		return whenAbsent(err, nil)
	}
	var who Actor
	if row.Digest != nil {
		// The console sends a member whom the org's provider has to confirm there.
		if who, err = p.actor(ctx, string(row.Digest), r.sandbox.Project); unlessRefused(err) != nil || fault.Is(err, fault.ProviderRequired) {
			return unlessRefused(err)
		}
	}
	if s.signedIn, s.accountID = true, row.AccountID; row.Verified {
		s.email = row.Email
	}
	if row.Digest == nil || err != nil {
		return nil
	}
	return p.showMember(ctx, r, s, who)
}

func (p *Plane) showMember(ctx context.Context, r *Route, s *standing, who Actor) error {
	s.member = who.pass == nil
	s.endBy(who.checked.Add(trustTime))
	who, err := p.inProject(ctx, who, r.sandbox.Project)
	if s.endBy(who.checked.Add(trustTime)); err == nil && who.Can(ProcessExec) {
		err = p.checkUse(ctx, who, r.sandbox)
		s.user, s.who = err == nil, who
	}
	return unlessRefused(err)
}
