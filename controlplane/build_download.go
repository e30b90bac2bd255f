package controlplane

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"

	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/outbound"
)

// Download implements builder.Host. ADD may fetch what any sandbox of the project could be allowed to, unless the
// build's own rules deny it.
func (b *build) Download(ctx context.Context, address string, to io.Writer) error {
	org, err := b.orgPolicy(ctx, b.who.orgID, latest)
	if err != nil {
		return err
	}
	own := netpolicy.Rules{Mode: netpolicy.Open, Deny: b.rules.Rules.Deny, HTTP: b.rules.Rules.HTTP}
	if b.rules.Rules.Mode == netpolicy.None {
		own.Mode = netpolicy.None
	}
	layer, err := netpolicy.Compile(netpolicy.Sandbox, own)
	if err != nil {
		return err
	}
	network := b.config.Outbound
	network.SetFleet(b.fleet.Addresses())
	judged := judgedTransport{append(org.ceilings(b.who.project), layer), network, org.grantsTo(b.who.project)}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return fault.New(fault.BuildFailed, "the URL can't be read")
	}
	res, err := (&http.Client{Transport: judged}).Do(req)
	if err == nil {
		defer res.Body.Close()
		if res.StatusCode != http.StatusOK {
			return fault.New(fault.BuildFailed, "the server answered %d", res.StatusCode)
		}
		_, err = io.Copy(to, res.Body)
	}
	if _, own := errors.AsType[*fault.Error](err); err == nil || own || ctx.Err() != nil {
		return err
	}
	return fault.New(fault.BuildFailed, "it can't be fetched: %s", outbound.Explain(err))
}

// judgedTransport holds each request, and so each redirect, to network rules and to the address guard.
type judgedTransport struct {
	policy  netpolicy.Policy
	network *outbound.Network
	grants  []netip.Prefix
}

func (t judgedTransport) RoundTrip(req *http.Request) (_ *http.Response, err error) {
	port, _ := strconv.ParseUint(cmp.Or(req.URL.Port(), map[string]string{"http": "80", "https": "443"}[req.URL.Scheme]), 10, 16)
	target := netpolicy.Target{Port: uint16(port)}
	if target.Addr, err = netip.ParseAddr(req.URL.Hostname()); err == nil {
		target.Addr = outbound.Unwrap(target.Addr)
	} else if target.Name, err = netpolicy.Name(req.URL.Hostname()); err != nil {
		return nil, fault.New(fault.BuildFailed, "the URL's host is malformed")
	}
	refusal := func(v netpolicy.Verdict) error {
		if v.Allowed {
			return nil
		}
		return fault.New(fault.NetworkForbidden, "the network rules deny %s (%s)", target, v.Rule)
	}
	request := netpolicy.Request{Methods: []string{req.Method}, Path: cmp.Or(req.URL.EscapedPath(), "/")}
	if err := cmp.Or(checkRange("the URL's port", int(port), 1, 65535), refusal(t.policy.Judge(target)), refusal(t.policy.JudgeRequest(target, request))); err != nil {
		return nil, err
	}
	dial := t.network.DialContext(func(addr netip.Addr) error {
		return cmp.Or(t.network.Check(addr, t.grants), refusal(t.policy.JudgeAddress(target, addr)))
	})
	// To the name that was judged, however the URL spells it.
	once := image.NewTransport(func(ctx context.Context, network, _ string) (net.Conn, error) {
		return dial(ctx, network, net.JoinHostPort(target.Host(), strconv.Itoa(int(port))))
	}, t.network.Roots())
	once.DisableKeepAlives = true
	return once.RoundTrip(req)
}
