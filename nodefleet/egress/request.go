package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/outbound"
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
	// Each request that may leave a record counts toward the rate.
	pace := func() { _ = x.door.newConnections.Wait(r.Context()) }

	// Streams cost the node as connections do.
	if r.ProtoMajor > 1 && x.door.take() {
		defer x.door.release()
	} else if r.ProtoMajor > 1 {
		pace()
		f.deny(tooMany)
		refuse(w, f)
		return
	}
	if !f.require(x.bound(r)) || !f.require(x.permitted(r)) {
		pace()
		refuse(w, f)
		return
	}
	b := f.bundle
	out, ruled := r.Clone(f.ctx), b.policy.HasHTTPRules(x.target.Name)
	if ruled {
		out.URL.RawPath = path
		out.URL.Path, _ = url.PathUnescape(path)
		// Some servers go by these instead of what was judged.
		for _, name := range []string{"X-Forwarded-Host", "X-Original-Url", "X-Rewrite-Url"} {
			out.Header.Del(name)
		}
	}
	lent := lend(b, x.target, x.opened, out)
	if ruled || len(lent.used)+len(lent.withheld) > 0 {
		if pace(); !f.recordLoans(lent) {
			refuse(w, f)
			return
		}
	}
	x.forward(w, out, f, append(b.needlesFor(x.target), lent.needles...))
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
func (x *exchange) permitted(r *http.Request) condition {
	req := netpolicy.Request{Path: r.URL.EscapedPath(), Methods: []string{r.Method}}
	for _, override := range slices.Concat(r.Header["X-Http-Method-Override"], r.Header["X-Http-Method"], r.Header["X-Method-Override"], r.URL.Query()["_method"]) {
		req.Methods = append(req.Methods, strings.ToUpper(override))
	}
	req.Methods = slices.Compact(slices.Sorted(slices.Values(req.Methods)))
	// These would turn the connection into one that carries requests unread. A server that isn't asked carries on as it is.
	upgrade := strings.ToLower(strings.Join(r.Header["Upgrade"], ","))
	if strings.Contains(upgrade, "h2") || strings.Contains(upgrade, "tls") || strings.Contains(upgrade, "http") {
		r.Header.Del("Upgrade")
		upgrade = ""
	}
	return func(b *bundle) netpolicy.Verdict {
		if upgrade != "" && upgrade != "websocket" && (b.policy.HasHTTPRules(x.target.Name) || b.lendsTo(x.target)) {
			return onlyWebSocket
		}
		return b.policy.JudgeRequest(x.target, req)
	}
}

func refuse(w http.ResponseWriter, f *flow) {
	why := cmp.Or(f.why(), &noBundle)
	w.Header().Set(verdictHeader, netrecord.Denied)
	http.Error(w, fmt.Sprintf("Hutch denied this request (%s). %s", why.Rule, why.Remedy), http.StatusForbidden)
}

// recordLoans records a request before it goes out, and has it cut if a secret that it used is revoked.
func (f *flow) recordLoans(lent *lending) bool {
	if !f.require(func(b *bundle) netpolicy.Verdict {
		return unless(slices.ContainsFunc(lent.used, func(name string) bool {
			return !slices.ContainsFunc(b.loans, func(l *loan) bool { return l.name == name && l.isFor(f.target) })
		}), loanEnded)
	}) {
		return false
	}
	f.door.mu.Lock()
	f.record.Secrets = lent.used
	for _, w := range lent.withheld {
		f.record.Secrets, f.record.Verdict, f.record.Rule = append(f.record.Secrets, w.name), netrecord.Withheld, clip(w.why.Rule)
		f.door.denials.add(f.record, w.why)
	}
	f.record.Secrets = slices.Compact(slices.Sorted(slices.Values(f.record.Secrets)))
	f.door.mu.Unlock()
	return f.begin()
}

func (x *exchange) forward(w http.ResponseWriter, r *http.Request, f *flow, needles scrub.Needles) {
	_ = http.NewResponseController(w).EnableFullDuplex()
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
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if f.why() != nil {
				refuse(w, f)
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
		proxy.ModifyResponse = needles.Response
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
