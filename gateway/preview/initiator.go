package preview

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/e2benv"
	"hutch.dev/hutch/internal/fault"
)

// All previews are one site to a browser, so SameSite keeps none from using another's cookies. What a browser says of who
// began a request does. Programs say nothing of the kind, and have no access but their own.

// navigates reports whether a browser is going to show the answer as a page.
func (v *visit) navigates() bool {
	h := v.in.Header
	if mode := h.Get("Sec-Fetch-Mode"); mode != "" {
		return v.in.Method == http.MethodGet && mode == "navigate"
	}
	return v.in.Method == http.MethodGet && h.Get("Upgrade") == "" && strings.Contains(h.Get("Accept"), "text/html")
}

func (v *visit) framed() bool {
	return slices.Contains([]string{"iframe", "frame", "embed", "object", "fencedframe"}, v.in.Header.Get("Sec-Fetch-Dest"))
}

// initiator returns the origin of the page that began the request, if the browser tells it.
func (v *visit) initiator() string {
	if origin := v.in.Header.Get("Origin"); origin != "" {
		return origin
	} else if page, err := url.Parse(v.in.Header.Get("Referer")); err == nil && page.Host != "" {
		return page.Scheme + "://" + page.Host
	}
	return ""
}

// foreign reports whether another origin's page has begun a request that the visitor doesn't see as going to a page.
func (v *visit) foreign() bool {
	h := v.in.Header
	site, origin := h.Get("Sec-Fetch-Site"), h.Get("Origin")
	switch {
	case site == "same-origin" || site == "none" || origin == v.route.Origin || site+origin == "":
		return false
	case !v.navigates() || h.Get("Sec-Purpose") != "":
		return true
	case v.framed():
		// Another site's frame has only the cookies that were given to it there, and its page need not send a Referer.
		return site != "cross-site" && !slices.Contains(v.route.FrameOrigins, v.initiator())
	}
	return false
}

// checkInitiator keeps another page from using access that the visitor has by their cookies, or by where they are.
func (v *visit) checkInitiator() error {
	if !v.route.Guarded() || v.explicit && !v.route.ByNetwork() || !v.foreign() || v.fromLinked() {
		return nil
	}
	return foreignPage()
}

func foreignPage() error {
	return fault.New(fault.VisitorDenied, "another origin's page can't call this preview for you").
		Because("Only the ports that one link names may call each other.").Remedy("Make one link for both ports, or send a token as the header %s.", TokenHeader)
}

// fromLinked reports whether the initiator is another port of a link that the visitor has.
func (v *visit) fromLinked() bool {
	for pass := range strings.FieldsSeq(v.passes) {
		if slices.Contains(v.Plane.LinkedOrigins(v.in.Context(), v.route, pass), v.initiator()) {
			return true
		}
	}
	return false
}

// answerPreflight speaks for the app, which only admitted requests reach: a preflight has no cookie and no token.
// The request that follows is judged as any other.
func (v *visit) answerPreflight() bool {
	h := v.in.Header
	if v.in.Method != http.MethodOptions || h.Get("Access-Control-Request-Method") == "" || !v.route.Guarded() {
		return false
	}
	origin, headers, out := h.Get("Origin"), h.Get("Access-Control-Request-Headers"), v.w.Header()
	if v.Plane.IsNeighbour(v.route, origin) {
		out.Set("Access-Control-Allow-Credentials", "true")
	} else if named := strings.ToLower(headers); !strings.Contains(named, strings.ToLower(TokenHeader)) && !strings.Contains(named, strings.ToLower(e2benv.TrafficHeader)) {
		return false
	}
	out.Set("Access-Control-Allow-Origin", origin)
	out.Set("Access-Control-Allow-Methods", h.Get("Access-Control-Request-Method"))
	out.Set("Access-Control-Allow-Headers", headers)
	out.Set("Access-Control-Max-Age", "600")
	out.Set("Cache-Control", "no-store")
	v.w.WriteHeader(http.StatusNoContent)
	return true
}

// guardAnswer keeps a guarded preview's answer from other pages' frames, and from caches that would hand it to them.
func (v *visit) guardAnswer(h http.Header) {
	if v.route.Guarded() || v.admission.Email != "" {
		h.Add("Cache-Control", "private")
		h.Add("Vary", "Origin, Sec-Fetch-Site")
	}
	if !v.route.Guarded() {
		return
	}
	h.Add("Content-Security-Policy", strings.Join(slices.Concat([]string{"frame-ancestors 'self'"}, v.route.FrameOrigins, v.admission.Linked), " "))
	if origin := v.in.Header.Get("Origin"); origin != v.route.Origin && slices.Contains(v.admission.Linked, origin) {
		h.Set("Access-Control-Allow-Origin", origin)
		h.Set("Access-Control-Allow-Credentials", "true")
	}
}
