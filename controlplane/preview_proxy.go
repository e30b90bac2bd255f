package controlplane

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/outbound"
)

const (
	proxyPatience = 10 * time.Second
	// proxyReuse is how long connections to an identity proxy are used, and so how late a withdrawn grant of its address holds.
	proxyReuse = 10 * time.Second
)

// authClient reaches one org's identity proxy.
type authClient struct{ http.Transport }

// ProxyAnswer is what an identity proxy has said of a request.
type ProxyAnswer struct {
	Status int
	Header http.Header
	Body   []byte
}

// ProxyPaths on a preview's host are the same paths of the org's identity proxy.
const ProxyPaths = "/.hutch/auth/"

var proxyPage = regexp.MustCompile(`^` + regexp.QuoteMeta(ProxyPaths) + `[\w/-]+(\?|$)`)

// AskProxy sends header to the org's identity proxy: to its URL, or to a page under ProxyPaths. It follows no redirect, as that is for the visitor.
func (p *Plane) AskProxy(ctx context.Context, r *Route, page string, header http.Header) (*ProxyAnswer, error) {
	address := r.settings.AuthUrl
	if page != "" {
		base, err := url.Parse(address)
		if err != nil || !proxyPage.MatchString(page) {
			return nil, invalid("the identity proxy can't have a page of that name")
		}
		address = base.Scheme + "://" + base.Host + page
	}
	client, err := p.previews.proxies.get(ctx, r.sandbox.OrgID, func(ctx context.Context) (*authClient, time.Time, error) {
		org, err := p.orgPolicy(ctx, r.sandbox.OrgID, latest)
		network := p.config.Outbound
		network.SetFleet(p.fleet.Addresses())
		return &authClient{http.Transport{
			DialContext:     network.DialContext(func(addr netip.Addr) error { return network.Check(addr, org.grantsTo("")) }),
			TLSClientConfig: &tls.Config{RootCAs: network.Roots()}, MaxResponseHeaderBytes: limits.HTTPHeader,
			MaxConnsPerHost: limits.ForwardAuthRequests, MaxIdleConnsPerHost: limits.ForwardAuthRequests, IdleConnTimeout: proxyReuse / 3, DisableCompression: true,
		}}, time.Now().Add(proxyReuse), err
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, proxyPatience)
	defer cancel()
	question, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	question.Header = header
	res, err := client.RoundTrip(question)
	if err != nil {
		return nil, proxyFailed(outbound.Explain(err))
	}
	defer res.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, res.Body, limits.ForwardAuthAnswer))
	if err != nil || res.StatusCode < http.StatusOK {
		return nil, proxyFailed("its answer is broken, or too long")
	}
	return &ProxyAnswer{res.StatusCode, res.Header, body}, nil
}

func proxyFailed(why string) error {
	return fault.New(fault.ForwardAuthFailed, "the org's identity proxy could not be asked: %s", why)
}
