package faults

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptrace"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"hutch.dev/hutch/controlplane"
	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

// org is a tenant. The first is the operator's.
type org struct {
	id, token string
	// agent has a key, and owner a personal token.
	agent, owner *hutch.Client
	*balancer
	// checkpoint is of its chain, when that was last verified.
	checkpoint string
}

// at returns the owner's client at one replica.
func (o *org) at(replica int) *hutch.Client {
	return Must(hutch.NewClient(hutch.Config{URL: publicURL, APIKey: o.token, Retries: hutch.NoRetries, HTTPClient: &http.Client{Transport: o.replicas[replica]}}))
}

// balancer spreads requests over the replicas, and knows nothing of their health.
type balancer struct {
	replicas []*http.Transport
	// acknowledged has the path of each request of a call that has succeeded, by its id.
	acknowledged sync.Map
}

// call is what the tries of one have in common.
type call struct {
	first time.Time
	tries int
	// anew means that each try is a command of its own.
	anew bool
	// replica is the first try's. Each next one goes to the other.
	replica int
	// hangUps counts the tries that took too long. Each next one gets twice the time, so a slow machine only takes longer.
	hangUps atomic.Int32
}

type callKey struct{}

func (c *cluster) newBalancer() *balancer {
	roots, b := x509.NewCertPool(), &balancer{}
	roots.AppendCertsFromPEM(Must(os.ReadFile(outside.CAFile)))
	for _, r := range c.replicas {
		transport := &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 16, DisableCompression: true, TLSHandshakeTimeout: 20 * time.Second,
			DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
				return (&net.Dialer{Timeout: 20 * time.Second}).DialContext(ctx, network, r.address+":443")
			},
		}
		b.replicas = append(b.replicas, transport)
		c.t.Cleanup(transport.CloseIdleConnections)
	}
	return b
}

// RoundTrip hangs up as a proxy would. The SDK then reports a failed connection, where a deadline would have it kill the command.
func (b *balancer) RoundTrip(req *http.Request) (*http.Response, error) {
	of, ok := req.Context().Value(callKey{}).(*call)
	if !ok {
		return b.replicas[rand.N(len(b.replicas))].RoundTrip(req)
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	timer := time.AfterFunc(2*time.Second<<min(of.hangUps.Load(), 5), func() {
		of.hangUps.Add(1)
		cancel(errors.New("the balancer has hung up"))
	})
	done := func() {
		timer.Stop()
		cancel(nil)
	}
	if req = req.Clone(ctx); of.tries > 0 && !of.anew {
		// As the SDK marks its own repeats.
		mark := func(httptrace.GotConnInfo) {
			req.Header.Set("Hutch-Repeat-Ms", strconv.FormatInt(time.Since(of.first).Milliseconds()+1, 10))
		}
		req = req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: mark}))
	}
	res, err := b.replicas[(of.replica+of.tries)%len(b.replicas)].RoundTrip(req)
	if err != nil {
		done()
		return nil, err
	} else if res.StatusCode < 300 {
		b.acknowledged.Store(res.Header.Get("Hutch-Request-Id"), req.URL.Path)
	}
	res.Body = closer{res.Body, done}
	return res, nil
}

type closer struct {
	io.ReadCloser
	done func()
}

func (c closer) Close() error {
	defer c.done()
	return c.ReadCloser.Close()
}

func (c *cluster) signUp() {
	first := c.replicas[0]
	c.await("there is a link for the operator", func() bool { return FindSecret("setup", first.output()) != "" })
	for i, token := range []string{FindSecret("setup", first.output()), "", ""} {
		o := &org{balancer: c.newBalancer()}
		browser := &http.Client{Jar: Must(cookiejar.New(nil)), Transport: o.balancer}
		key, personal := SignUpIn(c.t, browser, publicURL, fmt.Sprint("person", i, "@example.com"), token)
		if i == 0 {
			form := url.Values{"name": {"operator"}, "scope": append(slices.Clone(controlplane.AllPermissions), controlplane.Operate)}
			personal = FindSecret("user", Page(browser.PostForm(publicURL+"/tokens", form)))
		}
		client := func(credential string) *hutch.Client {
			return Must(hutch.NewClient(hutch.Config{URL: publicURL, APIKey: credential, Retries: hutch.NoRetries, HTTPClient: &http.Client{Transport: o.balancer}}))
		}
		o.agent, o.owner, o.token = client(key), client(personal), personal
		o.id = Must(o.agent.WhoAmI(c.t.Context())).OrgId
		c.orgs = append(c.orgs, o)
	}
}
