package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/policy"
	"hutch.dev/hutch/nodefleet/egress/scrub"
)

// verdictHeader marks a response as Hutch's own.
const verdictHeader = "Hutch-Egress"

var (
	onlyWebSocket = netpolicy.Denied("a host with a secret or HTTP rules can be upgraded only to WebSocket", "Don't ask for another protocol.")
	loanEnded     = netpolicy.Denied("a secret that it used was revoked", "Lend the secret again.")
)

// ServeHTTP judges one request, and passes it on.
func (x *exchange) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer r.Body.Close()
	x.requested.Store(true)
	path := netpolicy.NormalPath(r.URL.EscapedPath())
	// Only with this value does ReverseProxy break off a response that it can't finish, and not end it as if it were whole.
	ctx := context.WithValue(x.ctx, http.ServerContextKey, r.Context().Value(http.ServerContextKey))
	f := x.door.newFlow(ctx, netrecord.HTTP, x.target, r.Method+" "+path)
	defer f.end()
	defer endWithRequest(f, r)()
	q := &request{exchange: x, flow: f, in: r, path: path, methods: methodsOf(r)}
	defer q.release()
	// Each request that may leave a record counts toward the rate.
	pace := sync.OnceFunc(func() { _ = x.door.newConnections.Wait(r.Context()) })

	// Streams cost the node as connections do.
	if r.ProtoMajor > 1 && x.door.take() {
		defer x.door.release()
	} else if r.ProtoMajor > 1 {
		f.deny(tooMany)
	}
	f.describe(func() []policy.Action { return q.actions(nil, nil) })
	if !f.require(x.bound(r)) || !f.require(q.permitted()) || !f.require(q.simple) || !q.readPush() {
		pace()
		q.refuse(w)
		return
	}
	b := f.bundle
	out, lent := q.prepare(b)
	used := lent.names()
	recorded := b.reads(x.target.Name) || len(lent.used)+len(lent.withheld) > 0 || lent.injected || q.isPush()
	if !recorded && len(b.stack) > 0 {
		d := b.decide(q.actions(nil, nil)...)
		recorded = d.Tier > policy.Autonomous || len(d.Rates) > 0
	}
	if recorded {
		pace()
	}
	if !f.require(stillLent(x.target, used)) || !q.admit(out.URL.EscapedPath(), used) {
		q.refuse(w)
		return
	}
	// A secret may have a new value by now, and a body that has been read its trailer.
	if f.bundle != b || q.held != nil {
		b = f.bundle
		if out, lent = q.prepare(b); !slices.Equal(lent.names(), used) {
			f.deny(loansChanged)
		}
	}
	if recorded = recorded || q.hearing.decision.Tier > policy.Autonomous || len(q.hearing.decision.Rates) > 0; !recorded {
		x.noteUnrecorded()
	}
	if f.why() != nil || recorded && !f.recordLoans(lent) {
		q.refuse(w)
		return
	}
	q.forward(w, out, append(b.needlesFor(x.target), lent.needles...))
}

// prepare returns the request as it is to be sent.
func (q *request) prepare(b *bundle) (*http.Request, *lending) {
	out := q.in.Clone(q.flow.ctx)
	if b.reads(q.target.Name) {
		out.URL.RawPath = q.path
		out.URL.Path, _ = url.PathUnescape(q.path)
		// Some servers go by these instead of what was judged.
		for _, name := range []string{"X-Forwarded-Host", "X-Original-Url", "X-Rewrite-Url"} {
			out.Header.Del(name)
		}
	}
	if q.body != nil {
		// The client has been told to go on already.
		out.Header.Del("Expect")
		out.Body = io.NopCloser(q.body)
	}
	return out, lend(b, q.target, q.opened, out)
}

// endWithRequest cancels a flow whose client has gone. One that closes its side right after an HTTP/1 request,
// as nc -N does, is taken to be still reading, for a while.
func endWithRequest(f *flow, r *http.Request) (stop func() bool) {
	began := time.Now()
	return context.AfterFunc(r.Context(), func() {
		if r.ProtoMajor == 1 && time.Since(began) < time.Second {
			select {
			case <-f.ctx.Done():
			case <-time.After(time.Minute):
			}
		}
		f.cancel()
	})
}

// bound holds a request's Host to the connection's name.
func (x *exchange) bound(r *http.Request) condition {
	// A target such as x:http://other/ would be sent on as it is, and name a host and a path that were not judged.
	if r.Method == http.MethodConnect || r.URL.Opaque != "" {
		return func(*bundle) netpolicy.Verdict { return noTunnels }
	}
	host := r.Host
	if bare, port, err := net.SplitHostPort(host); err == nil && strings.Trim(port, "0123456789") == "" {
		host = bare
	}
	return boundTo(x.target, "Host", cmp.Or(host, x.target.Name))
}

// permitted is the HTTP rules.
func (q *request) permitted() condition {
	x, r := q.exchange, q.in
	req := netpolicy.Request{Path: r.URL.EscapedPath(), Methods: slices.Sorted(slices.Values(q.methods))}
	// These would turn the connection into one that carries requests unread. A server that isn't asked carries on as it is.
	upgrade := strings.ToLower(strings.Join(r.Header["Upgrade"], ","))
	if strings.Contains(upgrade, "h2") || strings.Contains(upgrade, "tls") || strings.Contains(upgrade, "http") {
		r.Header.Del("Upgrade")
		upgrade = ""
	}
	return func(b *bundle) netpolicy.Verdict {
		if upgrade != "" && upgrade != "websocket" && (b.reads(x.target.Name) || b.lendsTo(x.target)) {
			return onlyWebSocket
		}
		return b.policy.JudgeRequest(x.target, req)
	}
}

// stillLent has a request cut if a secret that it uses is revoked.
func stillLent(t netpolicy.Target, used []string) condition {
	return func(b *bundle) netpolicy.Verdict {
		return unless(slices.ContainsFunc(used, func(name string) bool {
			return !slices.ContainsFunc(b.loans, func(l *loan) bool { return l.name == name && l.isFor(t) })
		}), loanEnded)
	}
}

// recordLoans records a request before it goes out.
func (f *flow) recordLoans(lent *lending) bool {
	f.door.mu.Lock()
	f.record.Secrets = lent.used
	for _, w := range lent.withheld {
		if f.record.Verdict, f.record.Rule = netrecord.Withheld, clip(w.why.Rule); w.name != "" {
			f.record.Secrets = append(f.record.Secrets, w.name)
		}
		f.door.denials.add(f.record, w.why)
	}
	f.record.Secrets = slices.Compact(slices.Sorted(slices.Values(f.record.Secrets)))
	f.door.mu.Unlock()
	return f.begin()
}

func (q *request) forward(w http.ResponseWriter, r *http.Request, needles scrub.Needles) {
	x, f := q.exchange, q.flow
	_ = http.NewResponseController(w).EnableFullDuplex()
	// ReverseProxy leaves the connection of an upgrade that it refuses open.
	var upgraded io.Closer = http.NoBody
	defer func() { upgraded.Close() }()
	proxy := httputil.ReverseProxy{
		Transport: x.transport, ErrorLog: quiet, FlushInterval: -1, BufferPool: bufferPool{},
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host = "http", net.JoinHostPort(x.target.Host(), fmt.Sprint(x.target.Port))
			if x.opened {
				p.Out.URL.Scheme = "https"
			}
			// ReverseProxy cleans these for a server behind it. They are the sandbox's own here.
			p.Out.URL.RawQuery = p.In.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "Proxy-Authorization"} {
				if values := p.In.Header[name]; values != nil {
					p.Out.Header[name] = values
				}
			}
		},
		ModifyResponse: func(res *http.Response) error {
			if res.StatusCode == http.StatusSwitchingProtocols {
				upgraded = res.Body
			}
			if q.answered(res.StatusCode); len(needles) == 0 {
				return nil
			}
			return needles.Response(res)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if f.why() != nil {
				q.refuse(w)
				return
			}
			why := outbound.Explain(err)
			if errors.Is(err, scrub.ErrUnreadable) || errors.Is(err, errTooMany) {
				why = err.Error()
			}
			_ = x.door.newConnections.Wait(f.ctx)
			f.fail(why)
			w.Header().Set(verdictHeader, netrecord.Failed)
			http.Error(w, fmt.Sprintf("Hutch could not pass this request on to %s: %s.", x.target.Host(), why), http.StatusBadGateway)
		},
	}
	if len(needles) > 0 {
		scrub.Prepare(r.Header)
		defer needles.Header(w.Header()) // The trailer.
	}
	proxy.ServeHTTP(faithfulWriter{w, needles}, r)
}

// faithfulWriter adds no header of its own, and scrubs those of interim responses too.
type faithfulWriter struct {
	http.ResponseWriter
	needles scrub.Needles
}

func (w faithfulWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w faithfulWriter) WriteHeader(status int) {
	if status < http.StatusOK {
		w.needles.Header(w.Header())
	}
	for _, name := range []string{"Content-Type", "Date"} {
		if w.Header()[name] == nil {
			w.Header()[name] = nil
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

type bufferPool struct{}

func (bufferPool) Get() []byte    { return buffers.Get().(*[bufferSize]byte)[:] }
func (bufferPool) Put(buf []byte) { buffers.Put((*[bufferSize]byte)(buf)) }
