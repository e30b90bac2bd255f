package controlplane

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/policy"
)

// Route is where a label leads, and on what terms. It doesn't change.
type Route struct {
	Label, Origin, SandboxID string
	Port                     uint16
	// Share is private where the org has forbidden the preview's own.
	Share                           string
	KeepHost, HTTP2, ServiceWorkers bool
	// Host, if set, is what the app sees as that. TLS means that it speaks it.
	Host string
	TLS  bool
	// Local is the app's own name for itself, and Target tells it from any other's.
	Local, Target string
	// FrameOrigins are the org's.
	FrameOrigins []string
	// AuthHeaders and AuthCookies are the identity proxy's.
	AuthHeaders, AuthCookies []string

	preview  db.Preview
	sandbox  db.Sandbox
	settings db.PreviewSetting
	// linkable are the origins of the sandbox's ports that a link may name, if this is one.
	linkable map[int32]string
	orgName  string
	until    time.Time

	// among is set if no Expose has made the route. Then notPublic is the rule that has made it private, and notice one that notifies.
	among     *openSandbox
	notPublic error
	notice    policy.Ruling
}

// Guarded reports whether anyone at all is kept out.
func (r *Route) Guarded() bool {
	return r.Share != SharePublic || r.ByNetwork() || len(r.preview.Audience) > 0
}

// ByNetwork reports whether it matters where a visitor is.
func (r *Route) ByNetwork() bool { return len(r.preview.Networks) > 0 }

// CheckNetwork is the first of the checks.
func (r *Route) CheckNetwork(address netip.Addr) error {
	if r.ByNetwork() && !slices.ContainsFunc(r.preview.Networks, func(network netip.Prefix) bool { return network.Contains(address) }) {
		from := "an unknown address"
		if address.IsValid() {
			from = address.String()
		}
		return fault.New(fault.VisitorDenied, "this preview can't be opened from %s", from).Because("It is open only to certain networks.").
			Remedy("Open it from one of those, or ask whoever runs the sandbox.")
	}
	return nil
}

func noPreview() error {
	return fault.New(fault.PreviewNotFound, "there is no preview here").
		Because("The address is wrong, the port is no longer exposed, or its sandbox has ended.").Remedy("Ask whoever gave you the address.")
}

// KnowsPreview reports whether a label has just been found in use.
func (p *Plane) KnowsPreview(label string) bool { return p.previews.routes.last(label) != nil }

// FindPreview returns a label's route. One that isn't in use costs two queries of an index, at most.
func (p *Plane) FindPreview(ctx context.Context, label string) (*Route, error) {
	if len(label) > 63 {
		return nil, noPreview()
	}
	return p.previews.routes.get(ctx, label, func(ctx context.Context) (*Route, time.Time, error) {
		until := time.Now().Add(previewTrust)
		if !dnsLabel.MatchString(label) {
			return nil, until, noPreview()
		} else if r, err := p.findAmongAllPorts(ctx, label); err != nil {
			return nil, until, err
		} else if r != nil {
			return r, r.until, nil
		}
		row, err := p.queries.FindPreview(ctx, label)
		if err != nil || !live(row.Sandbox) {
			return nil, until, cmp.Or(whenAbsent(err, nil), noPreview())
		} else if row.Suspended {
			return nil, until, suspendedPreview()
		}
		r := &Route{sandbox: row.Sandbox, orgName: row.OrgName, linkable: map[int32]string{}, until: until}
		if r.settings, err = previewSettings(ctx, p.queries, r.sandbox.OrgID); err != nil {
			return nil, until, err
		} else if r.describe(row.Preview, p.previews.domain); r.Share != ShareLink {
			return r, until, nil
		}
		others, err := p.queries.ListLinkedPorts(ctx, db.ListLinkedPortsParams{OrgID: r.sandbox.OrgID, SandboxID: r.SandboxID})
		for _, other := range others {
			r.linkable[other.Port] = p.previews.domain.Origin(other.Label)
		}
		return r, until, err
	})
}

func (r *Route) describe(preview db.Preview, domain PreviewDomain) {
	port := ":" + strconv.Itoa(int(preview.Port))
	r.preview, r.Label, r.Origin, r.Share = preview, preview.Label, domain.Origin(preview.Label), preview.Share
	r.SandboxID, r.Port, r.Local, r.Target = preview.SandboxID, uint16(preview.Port), "localhost"+port, preview.SandboxID+port
	r.KeepHost, r.HTTP2, r.FrameOrigins, r.AuthCookies = preview.KeepHost, preview.Http2, r.settings.FrameOrigins, r.settings.AuthCookies
	r.TLS = speaksTLS(r.sandbox, preview.Port)
	if r.ServiceWorkers = preview.ServiceWorkers; r.settings.AuthUrl != "" {
		r.AuthHeaders = append([]string{r.settings.AuthEmailHeader}, r.settings.AuthHeaders...)
	}
	if forbids(r.settings.ForbiddenShares, preview.Port, preview.Share, preview.Audience) != nil {
		r.Share = SharePrivate
	}
}

// IsNeighbour reports whether an origin is that of another of the sandbox's ports which a link may name.
func (p *Plane) IsNeighbour(r *Route, origin string) bool {
	return slices.Contains(slices.Collect(maps.Values(r.linkable)), origin)
}
