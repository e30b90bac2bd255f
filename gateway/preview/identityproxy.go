package preview

import (
	"net/http"
	"strings"

	"hutch.dev/hutch/controlplane"
)

// question returns what the org's identity proxy is told of a request: its credentials, and no claim of the client's about itself.
func (v *visit) question() http.Header {
	h := http.Header{}
	for _, name := range []string{"Authorization", "Accept", "Accept-Language", "User-Agent", "X-Requested-With"} {
		if values := v.in.Header[name]; values != nil && (name != "Authorization" || !v.ownBearer) {
			h[name] = values
		}
	}
	if len(v.cookies) > 0 {
		h.Set("Cookie", strings.Join(v.cookies, "; "))
	}
	v.sayWhence(h)
	h.Set("X-Forwarded-Method", v.in.Method)
	h.Set("X-Forwarded-Uri", v.target())
	h.Set("X-Original-Url", v.route.Origin+v.target())
	return h
}

// askProxy admits a visitor whom the proxy knows, and shows any other its answer.
func (v *visit) askProxy() (answered bool, err error) {
	// The proxy's cookies come by themselves, whatever token the page has sent.
	if v.explicit && v.foreign() && !v.fromLinked() {
		return false, foreignPage()
	}
	answer, err := v.Plane.AskProxy(v.in.Context(), v.route, "", v.question())
	if err != nil {
		return false, err
	} else if answer.Status >= http.StatusMultipleChoices {
		v.relay(answer)
		return true, nil
	}
	v.vouching, v.visitor.Vouched = answer.Header, true
	if emails := answer.Header[v.route.AuthHeaders[0]]; len(emails) == 1 && len(emails[0]) <= longestPass {
		v.visitor.VouchedEmail = emails[0]
	}
	v.admission, err = v.Plane.AdmitVisitor(v.in.Context(), v.route, v.visitor)
	return false, err
}

// showProxy serves the proxy's own pages, such as its callback, where it can set its cookie.
func (v *visit) showProxy() error {
	answer, err := v.Plane.AskProxy(v.in.Context(), v.route, v.target(), v.question())
	if err == nil {
		v.relay(answer)
	}
	return err
}

func (v *visit) relay(answer *controlplane.ProxyAnswer) {
	h := v.w.Header()
	for _, name := range []string{"Location", "Www-Authenticate", "Content-Type", "Retry-After"} {
		h[name] = answer.Header[name]
	}
	// With a Domain, other orgs' previews would get them.
	h["Set-Cookie"] = confineCookies(answer.Header["Set-Cookie"])
	h.Set("Cache-Control", "no-store")
	v.w.WriteHeader(answer.Status)
	_, _ = v.w.Write(answer.Body)
}
