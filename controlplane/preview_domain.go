package controlplane

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"golang.org/x/net/publicsuffix"

	"hutch.dev/hutch/internal/fault"
)

// PreviewDomain is where previews are served. The zero value is nowhere.
type PreviewDomain struct {
	// Name has no port.
	Name string
	// Secure means https.
	Secure bool
	// start and end stand around a label in its origin.
	start, end string
}

// ParsePreviewDomain reads Config.PreviewURL, and refuses one under which previews could reach the console's cookies or each other's.
func ParsePreviewDomain(previewURL, publicURL string) (d PreviewDomain, err error) {
	if previewURL == "" {
		return d, nil
	}
	origin, err := parseWebOrigin(strings.Replace(strings.TrimSpace(previewURL), "://*.", "://", 1))
	u, _ := url.Parse(origin)
	if _, notAddress := netip.ParseAddr(u.Hostname()); err != nil || notAddress == nil || !strings.Contains(u.Hostname(), ".") {
		return d, fmt.Errorf("%q is not of the form https://DOMAIN, such as https://preview.example.net", previewURL)
	}
	d = PreviewDomain{Name: u.Hostname(), Secure: u.Scheme == "https", start: u.Scheme + "://", end: "." + u.Host}
	if !d.Secure && !strings.HasSuffix(d.Name, ".localhost") {
		return d, fmt.Errorf("%s needs https: without it, browsers keep previews apart only under localhost", origin)
	}
	if console, err := url.Parse(publicURL); err == nil && console.Host != "" {
		host := strings.TrimSuffix(strings.ToLower(console.Hostname()), ".")
		if site(host) == site(d.Name) || strings.HasSuffix(host, "."+d.Name) {
			return d, fmt.Errorf("%s and the console's %s are one site to a browser: previews need a registered domain of their own", d.Name, host)
		}
	}
	return d, nil
}

func site(host string) string {
	name, _ := publicsuffix.EffectiveTLDPlusOne(host)
	return cmp.Or(name, host)
}

// Origin returns a preview's.
func (d PreviewDomain) Origin(label string) string { return d.start + label + d.end }

// Label returns what stands before the domain in a request's Host, if that is the domain or under it.
func (d PreviewDomain) Label(host string) (label string, ok bool) {
	host, _, _ = strings.Cut(host, ":")
	before, ok := strings.CutSuffix(strings.ToLower(strings.TrimSuffix(host, ".")), d.Name)
	label, dotted := strings.CutSuffix(before, ".")
	return label, d.Name != "" && ok && (dotted || before == "")
}

// Host is the name, with the port if it has one.
func (d PreviewDomain) Host() string { return strings.TrimPrefix(d.end, ".") }

func (d PreviewDomain) String() string { return d.start + d.Host() }

func (d PreviewDomain) check() error {
	if d.Name == "" {
		return fault.New(fault.PreviewsUnavailable, "this installation serves no previews")
	}
	return nil
}

// PreviewDomain returns the installation's.
func (p *Plane) PreviewDomain() PreviewDomain { return p.previews.domain }
