package controlplane

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/policy"
)

// kindVisitor is the actor of someone who is let into a preview, but may not use its sandbox.
const kindVisitor = "visitor"

// noteEvery is how often a replica records one visitor's opening of one preview.
const noteEvery = 10 * time.Minute

// Visitor is what comes with a request to a preview.
type Visitor struct {
	Address netip.Addr
	// Passes are a few tokens or cookies' values, with spaces between.
	Passes string
	// Vouched means that the org's identity proxy has let the request on, and VouchedEmail is whom it named.
	Vouched      bool
	VouchedEmail string
}

// Admission lets a visitor reach a route's port.
type Admission struct {
	Route *Route
	// Email is verified, or empty.
	Email string
	// Linked are the origins of all the ports that the visitor's link names.
	Linked []string

	who   Actor
	until time.Time
	// notice is the ruling that has let the visitor into a port among AllPorts.
	notice policy.Ruling
}

type admissionKey struct {
	label   string
	visitor Visitor
}

// These are within a refusal that the visitor can mend.
var (
	ErrNeedsSignIn = errors.New("the visitor has to sign in")
	ErrNeedsProxy  = errors.New("the org's identity proxy has to be asked")
)

// judge makes the checks that follow the network's: sharing, then audience.
func (r *Route) judge(s standing) error {
	proxied := r.settings.AuthUrl != "" && r.Share != SharePrivate
	if proxied && !s.member && !s.user && !s.vouched {
		s.signedIn, s.email = false, ""
	}
	refuse := func(cause string) error {
		switch {
		case proxied && !s.vouched:
			return fault.New(fault.VisitorUnknown, "this preview has to know who you are").Wrap(ErrNeedsProxy)
		case !s.signedIn && !s.vouched && s.triedKey:
			return fault.New(fault.VisitorUnknown, "this preview has to know who you are").Because("The token is mistyped, has ended, or is for another sandbox.").Wrap(ErrNeedsSignIn)
		case !s.signedIn && !s.vouched:
			return fault.New(fault.VisitorUnknown, "this preview has to know who you are").Wrap(ErrNeedsSignIn)
		}
		return fault.New(fault.VisitorDenied, "this preview is not shared with you").Because("%s", cause)
	}
	switch {
	case !slices.Contains(Shares, r.Share):
		return fault.New(fault.VisitorDenied, "this preview is shared in a way that this replica doesn't know")
	case s.user, r.Share == SharePublic:
	case r.Share == SharePrivate:
		return refuse("It is for those who may run commands in its sandbox.")
	case r.Share == ShareOrg && !s.member && !s.vouched:
		return refuse("It is for the members of its org.")
	case r.Share == ShareAuthenticated && !s.signedIn && !s.vouched:
		return refuse("It is for those who are signed in.")
	case r.Share == ShareLink && s.link == nil && s.spentLink:
		return spentLink()
	case r.Share == ShareLink && s.link == nil:
		return fault.New(fault.VisitorUnknown, "this preview opens only by its link").Because("The address lacks the link's token.").
			Remedy("Open the whole link, or sign in if the sandbox is yours.")
	}
	audience := r.preview.Audience
	if len(audience) > 0 && (!strings.Contains(s.email, "@") || !slices.Contains(audience, s.email) && !slices.Contains(audience, domainOf(s.email))) {
		if s.email == "" && s.accountID != "" && !proxied {
			return fault.From(refuse("It is for certain verified email addresses, and yours is not confirmed.")).
				Remedy("Follow the link in the mail that you got, or have another sent from your account's page. Then open the preview again.")
		}
		return refuse("It is for certain verified email addresses.")
	}
	return nil
}

func spentLink() error {
	return fault.New(fault.PreviewLinkExpired, "this link has expired").Because("Its time has passed, it has been revoked, it is for another port, or it was not copied exactly.")
}

// AdmitVisitor decides on a request to a preview.
func (p *Plane) AdmitVisitor(ctx context.Context, r *Route, v Visitor) (*Admission, error) {
	if err := r.CheckNetwork(v.Address); err != nil {
		return nil, err
	}
	key := admissionKey{r.Label, v}
	key.visitor.Address = netip.Addr{}
	a, err := p.previews.admissions.get(ctx, key, func(ctx context.Context) (*Admission, time.Time, error) { return p.admitAnew(ctx, r, v) })
	if err == nil && a.Route.Target != r.Target { // The label has just moved, and the network was judged for the other.
		a, _, err = p.admitAnew(ctx, r, v)
	}
	return a, err
}

func (p *Plane) admitAnew(ctx context.Context, r *Route, v Visitor) (*Admission, time.Time, error) {
	s := standing{until: r.until}
	for pass := range strings.FieldsSeq(v.Passes) {
		if err := p.show(ctx, r, &s, pass); err != nil {
			return nil, s.until, err
		}
	}
	if v.Vouched {
		s.vouched, s.email = true, normalEmail(v.VouchedEmail)
	}
	a := r.admissionOf(s)
	if s.link != nil {
		a.Linked = r.originsOf(s.link.Ports)
	}
	refusal := r.judge(s)
	if r.AmongAllPorts() {
		refusal = p.judgeAmongAll(ctx, a, s)
	}
	// Those who have shown nothing could fill the trail.
	if refusal == nil || s.accountID != "" && fault.Is(refusal, fault.VisitorDenied) {
		refusal = p.note(ctx, a, s, v.Address, refusal)
	}
	if refusal == nil {
		refusal = p.notifyOfUse(ctx, a)
	}
	if refusal != nil {
		return nil, s.until, refusal
	}
	return a, s.until, nil
}

func (r *Route) admissionOf(s standing) *Admission {
	a := &Admission{Route: r, Email: s.email, who: s.who, until: s.until}
	if !s.user {
		a.who = Actor{kind: kindVisitor, orgID: r.sandbox.OrgID, project: r.sandbox.Project, accountID: s.accountID, permissions: []Permission{OrgRead}, policyEpoch: latest}
	}
	return a
}

func (r *Route) originsOf(ports []int32) (origins []string) {
	for _, port := range ports {
		if origin := r.linkable[port]; origin != "" {
			origins = append(origins, origin)
		}
	}
	return origins
}

// note records a visit, unless it has a recent record. Nobody gets in without one.
func (p *Plane) note(ctx context.Context, a *Admission, s standing, address netip.Addr, refusal error) error {
	r, outcome := a.Route, "admitted"
	inputs := details{"port": r.Port, "share": r.Share}
	if address.IsValid() {
		inputs["address"] = address.String()
	}
	if refusal != nil {
		outcome = "refused"
	}
	if s.email != "" {
		inputs["email"] = s.email
	}
	if s.link != nil {
		inputs["link"], outcome = s.link.ID, s.link.ID+outcome
	}
	target := r.Target
	if r.AmongAllPorts() && !s.user { // Or anyone could leave a record for each port.
		target, inputs["all_ports"] = r.SandboxID, true
	}
	_, id := a.who.principal()
	_, err := p.previews.noted.get(ctx, [3]string{target, id + s.accountID + s.email, r.Share + outcome}, func(ctx context.Context) (struct{}, time.Time, error) {
		ctx, _ = WithRequestID(ctx)
		err := p.perform(ctx, a.who, action{name: "preview.open", needs: OrgRead, sandbox: r.SandboxID, inputs: inputs, prepare: func(context.Context) error { return refusal }})
		if err != nil && !errors.Is(err, refusal) {
			return struct{}{}, time.Time{}, err
		}
		return struct{}{}, time.Now().Add(noteEvery), nil
	})
	return cmp.Or(err, refusal)
}

// WhileAdmitted calls end once the visitor would no longer be let in there.
func (p *Plane) WhileAdmitted(ctx context.Context, a *Admission, v Visitor, end func(cause error)) (stop func() bool) {
	// A timer first, as most requests are over before a goroutine is needed.
	return time.AfterFunc(time.Until(a.until), func() {
		for {
			r, err := p.FindPreview(ctx, a.Route.Label)
			if err == nil && r.Target != a.Route.Target {
				err = noPreview()
			} else if err == nil && v.Vouched && r.settings.AuthUrl != a.Route.settings.AuthUrl {
				err = fault.New(fault.VisitorDenied, "the org's identity proxy has changed")
			} else if err == nil {
				a, err = p.AdmitVisitor(ctx, r, v)
			}
			if err != nil {
				end(err)
				return
			}
			select {
			case <-time.After(max(time.Until(a.until), previewTrust/10)):
			case <-ctx.Done():
				return
			}
		}
	}).Stop
}
