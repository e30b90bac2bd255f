package controlplane

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

// A visitor signs in on the console's origin, and takes a grant back to the preview's. It works once, and only in the
// browser that set out, which holds a nonce in a cookie there.

// Where that round trip goes, on the console's origin and on a preview's.
const (
	PreviewEntry  = "/previews/enter"
	PreviewReturn = "/.hutch/grant"
)

const grantLife = time.Minute

func digestOfNonce(nonce string) []byte {
	sum := sha256.Sum256([]byte(nonce))
	return sum[:]
}

// SignInURL returns where to send the browser that holds nonce, so that it comes back to path.
func (p *Plane) SignInURL(r *Route, nonce, path string) string {
	return p.config.PublicURL + PreviewEntry + "?" + url.Values{"label": {r.Label}, "state": {hex.EncodeToString(digestOfNonce(nonce))}, "path": {LocalPath(path)}}.Encode()
}

// PreviewTrip is a visitor's request to be made known to a preview.
type PreviewTrip struct {
	Label, State, Path string
	// Agreed means that they have said so themselves, which someone outside its org has to.
	Agreed bool
}

// PreviewGrant is the answer. It has no URL while the visitor has yet to agree.
type PreviewGrant struct{ Origin, OrgName, URL string }

// GrantPreview makes a session's person known to a preview that would let them in.
func (p *Plane) GrantPreview(ctx context.Context, session secret.String, trip PreviewTrip) (g PreviewGrant, err error) {
	r, err := p.FindPreview(ctx, trip.Label)
	if err != nil {
		return g, err
	}
	browser, err := hex.DecodeString(trip.State)
	if err != nil || len(browser) != sha256.Size {
		return g, invalid("this address is not whole").Remedy("Open the preview again.")
	}
	visit, err := p.Enter(ctx, session, Place{OrgID: r.sandbox.OrgID})
	if err != nil && !fault.Is(err, fault.OrgNotFound) {
		return g, err
	}
	// Their link, if they need one, is a cookie there.
	s := standing{link: &db.PreviewLink{}}
	if err := p.showSession(ctx, r, &s, visit.Who.sessionID); err != nil {
		return g, err
	} else if err := r.judge(s); !s.signedIn || fault.Is(err, fault.VisitorUnknown) {
		return g, fault.New(fault.VisitorDenied, "this preview is not shared with you").Because("The way that you signed in doesn't count there.")
	} else if err != nil && s.member { // Anyone else has not agreed to be known to the org.
		s.link = nil
		return g, p.note(ctx, r.admissionOf(s), s, netip.Addr{}, err)
	} else if err != nil {
		return g, err
	}
	if g.Origin, g.OrgName = r.Origin, r.orgName; !s.member && !trip.Agreed {
		return g, nil
	}
	if err := p.throttle(ctx, "sign-ins to previews", visit.Who.sessionID, limits.PreviewGrants, time.Minute); err != nil {
		return g, err
	}
	value, err := p.issueTicket(ctx, p.queries, ticket{
		purpose: forPreview, Next: LocalPath(trip.Path), Browser: browser, SessionID: visit.Who.sessionID, Label: r.Label,
	}, grantLife)
	g.URL = r.Origin + PreviewReturn + "?grant=" + value.Reveal()
	return g, err
}

// Trade is a pass for a cookie, and where its browser goes next.
type Trade struct {
	Pass  string
	Until time.Time
	Path  string
	// Linked are the origins of a link's ports.
	Linked []string
}

// RedeemGrant spends a grant, for the browser that holds one of the nonces.
func (p *Plane) RedeemGrant(ctx context.Context, r *Route, grant secret.String, nonces []string) (trade Trade, err error) {
	ctx, cancel := detached(ctx)
	defer cancel()
	t, err := p.readTicket(ctx, grant, forPreview)
	if err != nil {
		return trade, err
	}
	// Spent first: a page that has sent its visitor for a grant with a nonce of its own must not find that still good.
	if err := t.spend(ctx, p.queries); err != nil {
		return trade, err
	} else if t.Label != r.Label || !slices.ContainsFunc(nonces, func(nonce string) bool { return subtle.ConstantTimeCompare(digestOfNonce(nonce), t.Browser) == 1 }) {
		return trade, spentTicket(forPreview)
	}
	trade = Trade{Until: time.Now().Add(personPassLife), Path: t.Next}
	trade.Pass, err = p.signPass(r.settings, personPass, t.SessionID, r.Target, trade.Until)
	return trade, err
}

// TradeLink checks a link's token that a browser is to keep. That alone lets nobody in.
func (p *Plane) TradeLink(ctx context.Context, r *Route, token string) (Trade, error) {
	ctx, cancel := detached(ctx)
	defer cancel()
	var s standing
	if err := p.showLink(ctx, r, &s, token); err != nil {
		return Trade{}, err
	} else if s.link == nil {
		return Trade{}, spentLink()
	}
	return Trade{Pass: token, Until: s.link.ExpiresAt, Linked: r.originsOf(s.link.Ports)}, nil
}

// LinkedOrigins returns those of all the ports that a pass names, if it is a link that works at the route.
func (p *Plane) LinkedOrigins(ctx context.Context, r *Route, pass string) []string {
	origins, _ := p.previews.linked.get(ctx, [2]string{r.Label, pass}, func(ctx context.Context) ([]string, time.Time, error) {
		trade, err := p.TradeLink(ctx, r, pass)
		return trade.Linked, r.until, err
	})
	return origins
}
