package hutch

import (
	"context"
	"math"
	"time"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type (
	// Preview is a port that has a URL.
	Preview = hutchv1.Preview
	// PreviewLink lets whoever has it into some of a sandbox's ports.
	PreviewLink = hutchv1.PreviewLink
	// PreviewSettings hold for all of an org's previews.
	PreviewSettings = hutchv1.PreviewSettings
	// ForwardAuth has the org's identity proxy say who a visitor is.
	ForwardAuth = hutchv1.ForwardAuth
)

// PreviewTokenHeader is the header in which a program sends a preview a link's token, an API key or a personal token.
const PreviewTokenHeader = "Hutch-Preview-Token"

// ExposeOptions say who gets into a preview, and what its app sees. A zero field takes the default.
type ExposeOptions struct {
	// Share is "private", the default, "org", "authenticated", "link" or "public".
	Share string
	// Networks, if any, are the only CIDRs or addresses from which visitors get in.
	Networks []string
	// Audience, if any, are the only ones who get in: verified email addresses, and exact domains of them.
	Audience []string
	// Label is the first part of the host name. The default is the port's present one, or PORT-SANDBOX_ID.
	Label string
	// LinkLifetime is how long the link of the share "link" works. The default is a day.
	LinkLifetime time.Duration
	// KeepHost has the app see the preview's name as Host, instead of localhost:PORT.
	KeepHost bool
	// HTTP2 has every request but a WebSocket's reach the app as HTTP/2. Otherwise only gRPC does.
	HTTP2 bool
	// ServiceWorkers lets the app install them although not everyone gets in. One sees the tokens in addresses that visitors open.
	ServiceWorkers bool
}

// Expose gives a port a URL, or replaces all the settings of one that has it.
// With the share "link" it makes a new link, which is the result's Link, and whose token is in the result's Url.
func (s *Sandbox) Expose(ctx context.Context, port int, o ExposeOptions) (*Preview, error) {
	return call(ctx, s.client.previews.Expose, &hutchv1.ExposeRequest{
		SandboxId: s.ID, Port: portField(port), Share: o.Share, Networks: o.Networks, Audience: o.Audience,
		Label: o.Label, LinkSeconds: seconds(o.LinkLifetime), KeepHost: o.KeepHost, Http2: o.HTTP2, ServiceWorkers: o.ServiceWorkers,
	})
}

// Previews returns the exposed ports, lowest first.
func (s *Sandbox) Previews(ctx context.Context) ([]*Preview, error) {
	res, err := call(ctx, s.client.previews.ListPreviews, &hutchv1.ListPreviewsRequest{SandboxId: s.ID})
	return res.GetPreviews(), err
}

// Unexpose takes a port's URL away, closes its visitors' connections, and takes it out of every link.
func (s *Sandbox) Unexpose(ctx context.Context, port int) error {
	_, err := call(ctx, s.client.previews.Unexpose, &hutchv1.UnexposeRequest{SandboxId: s.ID, Port: portField(port)})
	return err
}

// CreateLink makes one link to ports that have the share "link", whose pages may then call each other.
// A lifetime of zero is a day. Only this result has the Token and the Url, which is the first port's.
func (s *Sandbox) CreateLink(ctx context.Context, lifetime time.Duration, ports ...int) (*PreviewLink, error) {
	req := &hutchv1.CreatePreviewLinkRequest{SandboxId: s.ID, LifetimeSeconds: seconds(lifetime)}
	for _, port := range ports {
		req.Ports = append(req.Ports, portField(port))
	}
	return call(ctx, s.client.previews.CreatePreviewLink, req)
}

// Links returns those that still work, newest first.
func (s *Sandbox) Links(ctx context.Context) ([]*PreviewLink, error) {
	res, err := call(ctx, s.client.previews.ListPreviewLinks, &hutchv1.ListPreviewLinksRequest{SandboxId: s.ID})
	return res.GetLinks(), err
}

// RevokeLink ends a link, and the connections of those who came by it.
func (s *Sandbox) RevokeLink(ctx context.Context, id string) error {
	_, err := call(ctx, s.client.previews.RevokePreviewLink, &hutchv1.RevokePreviewLinkRequest{SandboxId: s.ID, LinkId: id})
	return err
}

// PreviewSettings returns the org's.
func (c *Client) PreviewSettings(ctx context.Context) (*PreviewSettings, error) {
	return call(ctx, c.previews.GetPreviewSettings, &hutchv1.GetPreviewSettingsRequest{})
}

// SetPreviewSettings replaces the org's ForbiddenShares, FrameOrigins and ForwardAuth. To change one, pass what
// PreviewSettings returned, changed. It needs a personal token with the scope org.manage.
func (c *Client) SetPreviewSettings(ctx context.Context, s *PreviewSettings) (*PreviewSettings, error) {
	return call(ctx, c.previews.SetPreviewSettings, &hutchv1.SetPreviewSettingsRequest{
		ForbiddenShares: s.GetForbiddenShares(), FrameOrigins: s.GetFrameOrigins(), ForwardAuth: s.GetForwardAuth(),
	})
}

// RotatePreviewKey gives the org a new key for links and visitors' cookies. What the present one has signed
// works for overlap more. It needs a personal token with the scope org.manage.
func (c *Client) RotatePreviewKey(ctx context.Context, overlap time.Duration) (*PreviewSettings, error) {
	return call(ctx, c.previews.RotatePreviewKey, &hutchv1.RotatePreviewKeyRequest{OverlapSeconds: seconds(overlap)})
}

// portField saturates, so that a number out of range doesn't wrap into range.
func portField(port int) int32 { return int32(min(max(port, math.MinInt32), math.MaxInt32)) }
