package preview

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"time"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
)

// quiet drops net/http's complaints, which an app can cause at will.
var quiet = log.New(io.Discard, "", 0)

var errStatus = errors.New("the status is no answer to the request")

type bufferPool struct{ sync.Pool }

const bufferSize = 32 << 10

var buffers = &bufferPool{sync.Pool{New: func() any { return new([bufferSize]byte) }}}

func (p *bufferPool) Get() []byte    { return p.Pool.Get().(*[bufferSize]byte)[:] }
func (p *bufferPool) Put(buf []byte) { p.Pool.Put((*[bufferSize]byte)(buf)) }

// lastWords is how long a visitor who has lost their access has to read why.
const lastWords = 100 * time.Millisecond

// forward passes the request on, for as long as the visitor stays admitted. It returns an error only if nothing was answered.
func (v *visit) forward() (failure error) {
	ctx, cancel := context.WithCancelCause(v.in.Context())
	defer cancel(nil)
	control := http.NewResponseController(v.w)
	var mu sync.Mutex
	var done bool
	cut := func(cause error) {
		mu.Lock()
		defer mu.Unlock()
		// A deadline too, or a client that doesn't read would keep its connection.
		if cancel(cause); !done {
			_, _ = control.SetReadDeadline(time.Now().Add(lastWords)), control.SetWriteDeadline(time.Now().Add(lastWords))
		}
	}
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		done = true
	}()
	defer v.Plane.WhileAdmitted(ctx, v.admission, v.visitor, cut)()

	// After any other upgrade, such as h2c, requests would pass unread.
	upgrades := strings.EqualFold(v.in.Header.Get("Upgrade"), "websocket") && v.in.ContentLength == 0
	if upgrades {
		defer context.AfterFunc(v.running, func() { cut(nil) })()
	} else {
		delete(v.in.Header, "Upgrade")
	}
	if v.fetches() {
		failure = v.fetch(ctx)
	} else {
		failure = v.proxy(ctx, upgrades)
	}
	if _, known := errors.AsType[*fault.Error](failure); failure == nil || known {
		return failure
	} else if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return fault.New(fault.AppFailed, "the server on port %d gave no answer that a preview can carry", v.route.Port)
}

func (v *visit) proxy(ctx context.Context, upgrades bool) (failure error) {
	in := v.in.WithContext(ctx)
	if delete(v.w.Header(), "Connection"); in.ContentLength != 0 {
		in.Body = watchedBody{in.Body, &v.bodyEnded}
		_ = http.NewResponseController(v.w).EnableFullDuplex()
	}
	// ReverseProxy leaves the connection of an upgrade that it refuses open.
	var answer io.Closer = http.NoBody
	defer func() { answer.Close() }()
	proxy := httputil.ReverseProxy{
		Transport: v, ErrorLog: quiet, BufferPool: buffers,
		Rewrite:      func(p *httputil.ProxyRequest) { v.aim(p.Out, upgrades) },
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
	}
	proxy.ModifyResponse = func(res *http.Response) error {
		if res.StatusCode == http.StatusSwitchingProtocols {
			answer = res.Body
		} else if comesInPieces(res) {
			proxy.FlushInterval = -1
		}
		return v.mendAnswer(res)
	}
	proxy.ServeHTTP(faithfulWriter{v.w, v}, in)
	return failure
}

// comesInPieces reports whether each has to be sent on at once.
func comesInPieces(res *http.Response) bool {
	return res.ContentLength < 0 || res.ContentLength > bufferSize/8
}

// mendAnswer makes an app's what its visitor gets.
func (v *visit) mendAnswer(res *http.Response) error {
	if res.StatusCode < http.StatusContinue || res.StatusCode > 999 {
		return errStatus
	} else if res.StatusCode == http.StatusNotModified {
		delete(res.Header, "Content-Length") // In HTTP/2, a client would wait for that much.
	}
	v.cleanAnswer(res.Header)
	v.guardAnswer(res.Header)
	if cookies := v.vouching["Set-Cookie"]; cookies != nil {
		res.Header["Set-Cookie"] = append(res.Header["Set-Cookie"], confineCookies(cookies)...)
	}
	return v.mendDevTools(res)
}

// aim points a request at the route's port. Nothing that the client sent has a say in that.
func (v *visit) aim(out *http.Request, upgrades bool) {
	out.URL.Scheme, out.URL.Host, out.URL.User, out.URL.RawQuery = "http", v.route.Target, nil, v.query
	v.cleanRequest(out.Header)
	// The client is told to go on once its body is read. Some servers take trailers for headers.
	delete(out.Header, "Expect")
	out.Trailer = nil
	// Dev servers refuse names that they don't know, against DNS rebinding.
	if out.Host = v.route.Local; v.route.Host != "" {
		out.Host = v.route.Host
	} else if v.route.KeepHost {
		out.Host = out.Header.Get("X-Forwarded-Host")
	} else if (upgrades || out.Method != http.MethodGet) && out.Header.Get("Origin") == v.route.Origin {
		// Against forgery, some compare Origin with Host, as Django does, and some with these, as Next.js does.
		out.Header.Set("Origin", "http://"+v.route.Local)
		out.Header.Set("X-Forwarded-Host", v.route.Local)
		out.Header.Set("X-Forwarded-Proto", "http")
	}
	if v.route.Port == controlplane.DevToolsPort {
		// It refuses every page. The door has done so for all that the visitor doesn't mean.
		out.Header.Del("Origin")
	}
}

// faithfulWriter adds no Content-Type of its own, and cleans interim answers too.
type faithfulWriter struct {
	http.ResponseWriter
	v *visit
}

func (w faithfulWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w faithfulWriter) WriteHeader(status int) {
	switch h := w.Header(); {
	case status == http.StatusSwitchingProtocols:
		// HTTP/2 passes this for an interim answer. A proxy before Hutch would then let the visitor write to it unread.
		return
	case status < http.StatusOK:
		w.v.cleanAnswer(h)
	default:
		if w.v.closeIfUnread(); h["Content-Type"] == nil {
			h["Content-Type"] = nil
		}
	}
	w.ResponseWriter.WriteHeader(status)
}
