package image

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"hutch.dev/hutch/internal/limits"
)

// Dialer opens a connection, or refuses to.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

const (
	// stall is how long a server may send nothing.
	stall = time.Minute
	// retryTime is how long one request is tried again for.
	retryTime = 2 * time.Minute
	// failureRetries are for a server that fails, where one that says when to come back is waited for.
	failureRetries = 3
)

// NewTransport returns one that gives up on a server that has gone silent.
func NewTransport(dial Dialer, roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return impatient{conn}, nil
		},
		TLSClientConfig: &tls.Config{RootCAs: roots}, MaxResponseHeaderBytes: limits.HTTPHeader, MaxIdleConnsPerHost: limits.Pulls, DisableCompression: true,
	}
}

type impatient struct{ net.Conn }

func (c impatient) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(stall))
	return c.Conn.Read(p)
}

var errCleartext = errors.New("a secret is sent only over TLS")

// polite waits as long as a registry asks, and bounds what it reads whole.
type polite struct {
	http.RoundTripper
	// secret means that requests may carry one.
	secret bool
}

func (p polite) RoundTrip(req *http.Request) (*http.Response, error) {
	if p.secret && req.URL.Scheme != "https" && !loopback(req.URL.Hostname()) {
		return nil, errCleartext
	}
	deadline := time.Now().Add(retryTime)
	for try := 0; ; try++ {
		res, err := p.RoundTripper.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		pause := retryAfter(res, try)
		again := res.StatusCode == http.StatusTooManyRequests || res.StatusCode >= 500 && try < failureRetries
		if !again || req.Body != nil && req.Body != http.NoBody || time.Now().Add(pause).After(deadline) {
			if res.StatusCode >= 300 || !forLayer(req) {
				res.Body = http.MaxBytesReader(nil, res.Body, limits.ImageConfig)
			}
			return res, nil
		}
		_, _ = io.CopyN(io.Discard, res.Body, 4*limits.KiB)
		res.Body.Close()
		select {
		case <-time.After(pause):
		case <-req.Context().Done():
			return nil, req.Context().Err()
		}
	}
}

// bulkKey marks the context of a request for a layer.
type bulkKey struct{}

// forLayer is false for the token that a layer's request may need, wherever that is redirected to.
func forLayer(req *http.Request) bool {
	for req.Response != nil {
		req = req.Response.Request
	}
	return req.Context().Value(bulkKey{}) != nil && req.URL.RawQuery == ""
}

func loopback(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return strings.HasSuffix("."+host, ".localhost") || addr.IsLoopback()
}

// retryAfter is what RFC 9110's header says, but at least a pause that grows.
func retryAfter(res *http.Response, try int) time.Duration {
	least := 250 * time.Millisecond << min(try, 6)
	least += rand.N(least / 2) //nolint:gosec // No secret.
	header := strings.TrimSpace(res.Header.Get("Retry-After"))
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return max(least, time.Duration(seconds)*time.Second)
	} else if at, err := http.ParseTime(header); err == nil {
		return max(least, time.Until(at))
	}
	return least
}
