package preview

import (
	"context"
	"net"
	"net/http"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/limits"
)

const (
	// keepIdle ends before Node's 5 seconds, so that no request meets a connection that the app is closing. An open one
	// also keeps its sandbox from being idle.
	keepIdle = 4 * time.Second
	// answerPatience has room for the longest of long polls.
	answerPatience = time.Hour
)

// upstreams keep connections to apps, by the route's Target.
type upstreams struct{ http1, http2 *http.Transport }

type admissionKey struct{}

func newUpstreams(plane *controlplane.Plane) *upstreams {
	u := &upstreams{http1: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return plane.DialPreview(ctx, ctx.Value(admissionKey{}).(*controlplane.Admission))
		},
		MaxIdleConnsPerHost: limits.PreviewRequests, IdleConnTimeout: keepIdle, DisableCompression: true,
		ResponseHeaderTimeout: answerPatience, ExpectContinueTimeout: time.Second, MaxResponseHeaderBytes: limits.HTTPHeader,
	}}
	u.http2 = u.http1.Clone()
	u.http2.Protocols = new(http.Protocols)
	u.http2.Protocols.SetUnencryptedHTTP2(true)
	return u
}

func (u *upstreams) close() {
	u.http1.CloseIdleConnections()
	u.http2.CloseIdleConnections()
}

// to returns the way for one request.
func (u *upstreams) to(a *controlplane.Admission, r *http.Request, upgrades bool) http.RoundTripper {
	kind := r.Header.Get("Content-Type")
	if !upgrades && (a.Route.HTTP2 || kind == "application/grpc" || strings.HasPrefix(kind, "application/grpc+")) {
		return admitted{u.http2, a}
	}
	return admitted{u.http1, a}
}

type admitted struct {
	transport *http.Transport
	admission *controlplane.Admission
}

func (a admitted) RoundTrip(r *http.Request) (*http.Response, error) {
	return a.transport.RoundTrip(r.WithContext(context.WithValue(r.Context(), admissionKey{}, a.admission)))
}
