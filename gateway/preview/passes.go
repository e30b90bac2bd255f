package preview

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/e2benv"
)

// TokenHeader is where a program sends a link's token, or its own credential.
const TokenHeader = "Hutch-Preview-Token"

// Hutch's cookies on a preview's host.
const (
	cookiePrefix = "hutch_preview_"
	linkCookie   = cookiePrefix + "link"
	// frameCookie is a link's, as given in a frame.
	frameCookie  = cookiePrefix + "frame"
	personCookie = cookiePrefix + "person"
	nonceCookie  = cookiePrefix + "nonce"
	// hostOnly starts the name of a cookie that no other host can set.
	hostOnly = "__Host-"
)

// A request has a few passes at most.
const mostPasses, longestPass = 4, 1024

// shown is a request's passes, and what is left of it without them.
type shown struct {
	passes string
	// explicit means that the sender chose them, where a browser adds cookies by itself.
	explicit bool
	// inQuery means that the address has a token, which is link if it is a link's.
	inQuery bool
	link    string
	nonces  []string
	// ownBearer means that Authorization is Hutch's.
	ownBearer bool
	query     string
	cookies   []string
}

func (v *visit) readPasses() {
	var given, kept []string
	add := func(to *[]string, pass string) {
		if pass = strings.TrimSpace(pass); len(*to) < mostPasses && pass != "" && len(pass) <= longestPass && !strings.ContainsAny(pass, " \t") {
			*to = append(*to, pass)
		}
	}
	for _, token := range slices.Concat(v.in.Header[TokenHeader], v.in.Header[e2benv.TrafficHeader]) {
		add(&given, token)
	}
	for _, value := range v.in.Header["Authorization"] {
		if _, token, _ := strings.Cut(value, " "); v.Plane.IsOwnToken(strings.TrimSpace(token)) {
			v.ownBearer = true
			add(&given, token)
		}
	}
	// A key doesn't belong in an address, so it doesn't work there.
	if v.takeFromQuery(); controlplane.IsLink(v.link) {
		add(&given, v.link)
	}
	// Any preview's script can give all the others a cookie that lacks the prefix, so those count only where none has it.
	prefix := ""
	if v.domain.Secure || slices.ContainsFunc(v.in.Header["Cookie"], func(line string) bool { return strings.Contains(line, hostOnly+cookiePrefix) }) {
		prefix = hostOnly
	}
	// A preview's frame that comes by way of another site's redirect passes for that site's, yet has the visitor's usual cookies.
	embedded := v.framed() && v.in.Header.Get("Sec-Fetch-Site") == "cross-site"
	for _, line := range v.in.Header["Cookie"] {
		for pair := range strings.SplitSeq(line, ";") {
			pair = strings.TrimSpace(pair)
			switch name, value, _ := strings.Cut(pair, "="); {
			case pair == "":
			case !isOwnCookie(name):
				v.cookies = append(v.cookies, pair)
			case name == prefix+nonceCookie:
				add(&v.nonces, value)
			case name == prefix+frameCookie, !embedded && (name == prefix+linkCookie || name == prefix+personCookie):
				add(&kept, value)
			}
		}
	}
	if v.explicit = len(given) > 0; !v.explicit {
		given = kept
	}
	v.passes = strings.Join(given, " ")
}

// takeFromQuery leaves the rest as it was written.
func (v *visit) takeFromQuery() {
	if v.query = v.in.URL.RawQuery; !strings.Contains(v.query, "hutch") {
		return
	}
	v.query = strings.Join(slices.DeleteFunc(strings.Split(v.query, "&"), func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		if name, _ = url.QueryUnescape(name); name != controlplane.LinkParameter {
			return false
		}
		v.inQuery = true
		if v.link, _ = url.QueryUnescape(value); len(v.link) > longestPass {
			v.link = ""
		}
		return true
	}), "&")
}

// target is the request's path and query, without a token.
func (v *visit) target() string {
	if v.query == "" {
		return v.in.URL.EscapedPath()
	}
	return v.in.URL.EscapedPath() + "?" + v.query
}

// isOwnCookie takes any spelling that a browser or an app might take for the same.
func isOwnCookie(name string) bool {
	name = strings.ToLower(strings.TrimLeft(name, "= \t"))
	return strings.HasPrefix(strings.TrimPrefix(strings.TrimPrefix(name, "__host-"), "__secure-"), cookiePrefix)
}

func (v *visit) setCookie(name, value string, seconds int) {
	cookie := &http.Cookie{Name: name, Value: value, Path: "/", MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteLaxMode}
	// A browser that blocks third parties' cookies still keeps these, apart for each site that embeds.
	if v.framed() {
		cookie.Secure, cookie.SameSite, cookie.Partitioned = true, http.SameSiteNoneMode, true
	}
	// Not every client takes the prefix from localhost.
	if !v.domain.Secure {
		http.SetCookie(v.w, cookie)
	}
	cookie.Name, cookie.Secure = hostOnly+name, true
	http.SetCookie(v.w, cookie)
}
