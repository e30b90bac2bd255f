package preview

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"strings"

	"connectrpc.com/connect"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/reqctx"
	"hutch.dev/hutch/internal/rpcerr"
)

// ErrorHeader has the code of an answer that is Hutch's, and not the app's.
const ErrorHeader = "Hutch-Preview-Error"

var statuses = map[fault.Code]int{
	fault.PreviewNotFound: http.StatusNotFound, fault.RouteNotFound: http.StatusNotFound,
	fault.InvalidArgument: http.StatusBadRequest, fault.LinkInvalid: http.StatusBadRequest,
	fault.VisitorUnknown: http.StatusUnauthorized, fault.PreviewLinkExpired: http.StatusUnauthorized, fault.VisitorDenied: http.StatusForbidden,
	fault.Suspended: http.StatusForbidden, fault.PreviewBusy: http.StatusTooManyRequests,
	fault.PortClosed: http.StatusBadGateway, fault.AppFailed: http.StatusBadGateway, fault.ForwardAuthFailed: http.StatusBadGateway,
}

var (
	//go:embed refusal.html
	refusalHTML string
	refusalPage = template.Must(template.New("").Parse(refusalHTML))
	errorWriter = connect.NewErrorWriter()
)

// refuse answers with a page, or for a program in its own protocol.
func (v *visit) refuse(err error) {
	if errors.Is(err, v.in.Context().Err()) {
		panic(http.ErrAbortHandler)
	}
	e := fault.From(err)
	id := reqctx.ID(v.in.Context())
	reqctx.Fail(v.in.Context(), e.Code)
	status, known := statuses[e.Code]
	if !known && e.Code != fault.SandboxPaused {
		// Nodes' names and the org's rules are not for a visitor.
		v.warnings.Do(func() {
			v.Log.WarnContext(v.in.Context(), "a preview can't be served", "host", v.in.Host, "code", e.Code, "error", err)
		})
		e = fault.New(e.Code, "this preview can't be reached just now").Because("Its sandbox doesn't answer, or could not be woken.").Remedy("Try again shortly.")
	}
	status = cmp.Or(status, http.StatusServiceUnavailable)
	foreign := v.asForeign(e, status)
	if foreign != nil {
		status = foreign.Code
	}
	h := v.w.Header()
	h.Set(ErrorHeader, string(e.Code))
	h.Set("Hutch-Request-Id", id)
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	if status == http.StatusTooManyRequests {
		h.Set("Retry-After", "1")
	}
	if v.in.Header.Get("Sec-Fetch-Mode") != "navigate" && !v.navigates() {
		if foreign != nil {
			foreign.write(v.w)
		} else {
			_ = errorWriter.Write(withStatus{v.w, status}, v.in, rpcerr.Encode(e, id))
		}
		return
	}
	h.Set("Content-Type", "text/html; charset=utf-8")
	p := v.pageOf(e)
	h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-"+p.Nonce+"'")
	h.Set("Referrer-Policy", "no-referrer")
	// The page has the app's origin, and its address may have a token.
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	v.w.WriteHeader(status)
	_ = refusalPage.Execute(v.w, p)
}

type page struct {
	*fault.Error
	Title, SignIn, Nonce string
	// Retries is for what is likely to pass: the server is often still starting.
	Framed, Retries bool
}

func (v *visit) pageOf(e *fault.Error) page {
	p := page{Error: e, Nonce: rand.Text(), Title: strings.ToUpper(e.Message[:1]) + e.Message[1:], Framed: v.framed(), Retries: e.Code == fault.PortClosed && v.in.Method == http.MethodGet}
	switch e.Code { //nolint:exhaustive // Signing in mends no other.
	case fault.VisitorUnknown, fault.VisitorDenied, fault.PreviewLinkExpired, fault.LinkInvalid:
		if v.route.CheckNetwork(v.visitor.Address) != nil {
			break
		}
		if p.SignIn = signInPath; !strings.HasPrefix(v.in.URL.Path, ownPaths) {
			p.SignIn += "?path=" + url.QueryEscape(v.target())
		}
		if errors.Is(e, controlplane.ErrNeedsSignIn) {
			p.Error = new(*e).Because("It is not open to everyone.").Remedy("Sign in, in a tab of its own.")
		}
	}
	return p
}

// withStatus replaces that of Connect's errors. gRPC's are a 200.
type withStatus struct {
	http.ResponseWriter
	status int
}

func (w withStatus) WriteHeader(status int) {
	if status != http.StatusOK {
		status = w.status
	}
	w.ResponseWriter.WriteHeader(status)
}
