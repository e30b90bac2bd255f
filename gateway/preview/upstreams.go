package preview

import (
	"context"
	"net"
	"net/http"
	"strings"
	"time"

	"hutch.dev/hutch/internal/limits"
)

// keepIdle ends before Node's 5 seconds, so that no request meets a connection that the app is closing. An open one
// also keeps its sandbox from being idle.
const keepIdle = 4 * time.Second

// upstreams keep connections to apps, by the route's Target.
type upstreams struct {
	fetcher      fetcher
	http1, http2 *http.Transport
}

// visitKey has the visit for which a transport dials.
type visitKey struct{}

func newUpstreams(ctx context.Context) *upstreams {
	u := &upstreams{fetcher: fetcher{idle: map[string][]*appConn{}}, http1: &http.Transport{
		DialContext:         dialForVisit,
		MaxIdleConnsPerHost: limits.PreviewRequests, IdleConnTimeout: keepIdle, DisableCompression: true, MaxResponseHeaderBytes: limits.HTTPHeader,
	}}
	u.http2 = u.http1.Clone()
	u.http2.Protocols, u.http2.HTTP2 = new(http.Protocols), &http.HTTP2Config{MaxReceiveBufferPerStream: limits.PreviewStream}
	u.http2.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialForVisit(ctx, network, address)
		return impatient{conn}, err
	}
	u.http2.Protocols.SetUnencryptedHTTP2(true)
	go func() {
		u.fetcher.sweep(ctx)
		u.http1.CloseIdleConnections()
		u.http2.CloseIdleConnections()
	}()
	return u
}

// dialForVisit ends with the request, as a transport's own ctx doesn't.
func dialForVisit(ctx context.Context, _, _ string) (net.Conn, error) {
	v := ctx.Value(visitKey{}).(*visit)
	return v.dial(v.in.Context())
}

// impatient is for HTTP/2, where one write that the app doesn't take holds up every stream, and even their ends.
type impatient struct{ net.Conn }

const writePatience = 30 * time.Second

func (c impatient) Write(p []byte) (int, error) {
	defer time.AfterFunc(writePatience, func() { c.Close() }).Stop()
	return c.Conn.Write(p)
}

func (v *visit) dial(ctx context.Context) (net.Conn, error) {
	conn, err := v.Plane.DialPreview(ctx, v.admission)
	if err != nil || !v.route.TLS {
		return conn, err
	}
	return v.secure(ctx, conn)
}

func (v *visit) needsHTTP2() bool {
	kind := v.in.Header.Get("Content-Type")
	return v.route.HTTP2 || kind == "application/grpc" || strings.HasPrefix(kind, "application/grpc+")
}

// RoundTrip takes a request to the app.
func (v *visit) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header["Upgrade"] == nil && v.needsHTTP2() {
		return v.overHTTP2(r)
	}
	return v.upstreams.http1.RoundTrip(r.WithContext(context.WithValue(r.Context(), visitKey{}, v)))
}

func (v *visit) overHTTP2(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), visitKey{}, v))
	res, err := v.upstreams.http2.RoundTrip(r.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	body := res.Body
	// Closing would wait for the request's body to end, which a gRPC client's doesn't until it has its status.
	res.Body = &answerBody{Reader: body, end: func(bool) {
		cancel()
		body.Close()
	}}
	return res, nil
}
