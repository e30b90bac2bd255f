package controlplane

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func previewSettings(ctx context.Context, q *db.Queries, orgID string) (db.PreviewSetting, error) {
	row, err := q.GetPreviewSettings(ctx, orgID)
	if err != nil {
		return db.PreviewSetting{OrgID: orgID, KeyGeneration: 1}, whenAbsent(err, nil)
	}
	return row, nil
}

// GetPreviewSettings returns the org's.
func (p *Plane) GetPreviewSettings(ctx context.Context, who Actor, _ *hutchv1.GetPreviewSettingsRequest) (*hutchv1.PreviewSettings, error) {
	return p.withPreviewSettings(ctx, who, action{name: "org.get_preview_settings", needs: OrgRead}, func(ctx context.Context, q *db.Queries) (db.PreviewSetting, error) {
		return previewSettings(ctx, q, who.orgID)
	})
}

// SetPreviewSettings replaces them.
func (p *Plane) SetPreviewSettings(ctx context.Context, who Actor, req *hutchv1.SetPreviewSettingsRequest) (*hutchv1.PreviewSettings, error) {
	params := db.SetPreviewSettingsParams{OrgID: who.orgID}
	var shareErr, originErr error
	params.ForbiddenShares, shareErr = parseList("the forbidden shares", req.ForbiddenShares, func(text string) (string, error) {
		share, err := parseShare(text)
		if share == SharePrivate {
			err = invalid("the share %q can't be forbidden", share).Remedy("To have no previews, block preview.share in a policy.")
		}
		return share, err
	})
	params.FrameOrigins, originErr = parseList("the frame origins", req.FrameOrigins, parseWebOrigin)
	a := action{name: "org.set_preview_settings", needs: OrgManage, wide: true, ofOrg: true, invalid: cmp.Or(shareErr, originErr, parseForwardAuth(req.ForwardAuth, &params))}
	address, _, _ := strings.Cut(params.AuthUrl, "?")
	a.inputs = details{"forbidden_shares": params.ForbiddenShares, "frame_origins": params.FrameOrigins, "forward_auth": address}
	return p.withPreviewSettings(ctx, who, a, func(ctx context.Context, q *db.Queries) (db.PreviewSetting, error) {
		return q.SetPreviewSettings(ctx, params)
	})
}

// RotatePreviewKey gives the org a new key to sign with.
func (p *Plane) RotatePreviewKey(ctx context.Context, who Actor, req *hutchv1.RotatePreviewKeyRequest) (*hutchv1.PreviewSettings, error) {
	return p.withPreviewSettings(ctx, who, action{
		name: "org.rotate_preview_key", needs: OrgManage, wide: true, ofOrg: true, inputs: details{"overlap_seconds": req.OverlapSeconds},
		invalid: checkRange("overlap_seconds", req.OverlapSeconds, 0, limits.LinkSeconds),
	}, func(ctx context.Context, q *db.Queries) (db.PreviewSetting, error) {
		return q.RotatePreviewKey(ctx, db.RotatePreviewKeyParams{OrgID: who.orgID, Salt: ids.New(), Overlap: req.OverlapSeconds})
	})
}

func (p *Plane) withPreviewSettings(ctx context.Context, who Actor, a action, statement func(context.Context, *db.Queries) (db.PreviewSetting, error)) (*hutchv1.PreviewSettings, error) {
	var row db.PreviewSetting
	a.intend = func(ctx context.Context, q *db.Queries) (err error) {
		row, err = statement(ctx, q)
		return err
	}
	if err := p.perform(ctx, who, p.repeatable(ctx, a)); err != nil {
		return nil, err
	} else if a.needs == OrgManage {
		p.previews.proxies.clear()
		_ = p.previews.changed(nil)
	}
	m := &hutchv1.PreviewSettings{ForbiddenShares: row.ForbiddenShares, FrameOrigins: row.FrameOrigins, BaseUrl: p.previews.domain.String(), KeyGeneration: row.KeyGeneration}
	if until := row.OldKeyExpiresAt; until != nil && time.Now().Before(*until) {
		m.OldKeyExpiresAt = timestamp(until)
	}
	if row.AuthUrl != "" {
		m.ForwardAuth = &hutchv1.ForwardAuth{Url: row.AuthUrl, EmailHeader: row.AuthEmailHeader, Headers: row.AuthHeaders, Cookies: row.AuthCookies}
	}
	return m, nil
}

// ownHeaders frame a request, or are not an identity proxy's to give.
var ownHeaders = []string{
	"Connection", "Content-Length", "Content-Type", "Cookie", "Expect", "Host", "Keep-Alive", "Origin", "Set-Cookie", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
	"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto",
}

func parseAuthHeader(text string) (string, error) {
	name := http.CanonicalHeaderKey(text)
	if !headerName.MatchString(name) || slices.Contains(ownHeaders, name) || strings.HasPrefix(name, "Hutch-") {
		return "", invalid("%.80q can't be used as a header of the identity proxy", text).Remedy("Name one such as X-Auth-Request-User.")
	}
	return name, nil
}

func parseForwardAuth(auth *hutchv1.ForwardAuth, into *db.SetPreviewSettingsParams) error {
	const field = "the forward-auth URL"
	if into.AuthUrl = strings.TrimSpace(auth.GetUrl()); into.AuthUrl == "" && auth.GetEmailHeader() == "" && len(auth.GetHeaders())+len(auth.GetCookies()) == 0 {
		return nil
	} else if err := checkRequired(field, into.AuthUrl, limits.ProviderSetting); err != nil {
		return err
	} else if u, err := url.Parse(into.AuthUrl); err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil {
		return invalid("%s is not of the form https://HOST/PATH, without a password", field).On(field)
	}
	email, err := parseList("the email header", []string{cmp.Or(strings.TrimSpace(auth.EmailHeader), "X-Auth-Request-Email")}, parseAuthHeader)
	if err != nil {
		return err
	}
	into.AuthEmailHeader = email[0]
	if into.AuthHeaders, err = parseList("the headers", auth.Headers, parseAuthHeader); err != nil {
		return err
	}
	into.AuthCookies, err = parseList("the cookies", auth.Cookies, func(name string) (string, error) {
		if !cookieName.MatchString(name) {
			return "", invalid("%.80q is not the start of a cookie's name", name)
		}
		return name, nil
	})
	return err
}
