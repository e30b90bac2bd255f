package idp

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"golang.org/x/oauth2"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/outbound"
)

// patience bounds one request.
const patience = 10 * time.Second

// NewHTTPClient returns one that follows no redirect, and bounds each answer's time and size.
func NewHTTPClient(dial func(ctx context.Context, network, address string) (net.Conn, error), roots *x509.CertPool) *http.Client {
	return &http.Client{
		Timeout: patience, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: bounded{&http.Transport{
			DialContext: dial, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true, MaxResponseHeaderBytes: limits.HTTPHeader,
		}},
	}
}

type bounded struct{ http.RoundTripper }

func (b bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := b.RoundTripper.RoundTrip(req)
	if err == nil {
		res.Body = http.MaxBytesReader(nil, res.Body, limits.ProviderAnswer)
	}
	return res, err
}

// Error says what went wrong with a provider, in words fit for a tenant. The libraries' own errors quote whole answers,
// which may hold a token, so they are dropped.
type Error struct {
	why string
	// Revoked means that the provider no longer honours the code or the refresh token.
	Revoked bool
}

func (e *Error) Error() string { return e.why }

// ErrorCode matches those of OAuth, which are safe to show.
var ErrorCode = regexp.MustCompile(`^[a-z_]{1,40}$`)

// failure explains err if that is the network's or the token endpoint's, and else says why.
func failure(err error, why string) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		if why = fmt.Sprint("it answered ", refusal.Response.StatusCode); ErrorCode.MatchString(refusal.ErrorCode) {
			why += " " + refusal.ErrorCode
		}
		return &Error{why, refusal.ErrorCode == "invalid_grant"}
	} else if e, ok := errors.AsType[*url.Error](err); ok {
		why = "it could not be reached: " + outbound.Explain(e.Err)
	}
	return &Error{why: why}
}
