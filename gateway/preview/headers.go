package preview

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/e2benv"
)

// identityHeaders start the names of those by which proxies tell an app who its visitor is, and where.
var identityHeaders = []string{
	"Hutch-", "X-Forwarded-", "Forwarded", "X-Real-Ip", "X-Client-Ip", "True-Client-Ip", "X-Original-", "X-Rewrite-Url", "X-Auth-Request-", "X-Auth-User", "X-Auth-Email",
	"Remote-", "X-Remote-", "X-Webauth-", "X-Authentik-", "X-Pomerium-", "Cf-Access-", "Cf-Connecting-Ip", "X-Goog-Authenticated-", "X-Goog-Iap-", "X-Amzn-Oidc-",
	"X-Ms-Client-Principal", "Tailscale-User-", e2benv.TrafficHeader,
}

// hyphenated is a name as CGI and its heirs read it.
var hyphenated = strings.NewReplacer("_", "-", ".", "-")

func (v *visit) isIdentity(name string) bool {
	if strings.ContainsAny(name, "_.") {
		name = http.CanonicalHeaderKey(hyphenated.Replace(name))
	}
	return slices.Contains(v.route.AuthHeaders, name) || slices.ContainsFunc(identityHeaders, func(start string) bool { return strings.HasPrefix(name, start) })
}

func (v *visit) isProxyCookie(pair string) bool {
	return slices.ContainsFunc(v.route.AuthCookies, func(start string) bool { return strings.HasPrefix(strings.TrimLeft(pair, "= \t"), start) })
}

// sayWhence adds where a request came from, and what it asked for.
func (v *visit) sayWhence(h http.Header) {
	scheme, host, _ := strings.Cut(v.route.Origin, "://")
	h["X-Forwarded-For"], h["X-Forwarded-Host"], h["X-Forwarded-Proto"] = []string{v.address.String()}, []string{host}, []string{scheme}
}

// cleanRequest makes h what the app gets.
func (v *visit) cleanRequest(h http.Header) {
	for name := range h {
		if v.isIdentity(name) {
			delete(h, name)
		}
	}
	if v.ownBearer {
		delete(h, "Authorization")
	}
	if referer := h.Get("Referer"); strings.Contains(referer, "hutch_link_") || strings.Contains(referer, ownPaths) {
		delete(h, "Referer")
	}
	delete(h, "Cookie")
	if cookies := slices.DeleteFunc(v.cookies, v.isProxyCookie); len(cookies) > 0 {
		h["Cookie"] = []string{strings.Join(cookies, "; ")}
	}
	v.sayWhence(h)
	if email := v.admission.Email; email != "" {
		h["X-Forwarded-Email"] = []string{email}
	}
	for _, name := range v.route.AuthHeaders {
		if values := v.vouching[name]; values != nil {
			h[name] = values
		}
	}
}

// cleanAnswer takes out of an app's headers what would reach Hutch's cookies, its tokens, or other previews.
func (v *visit) cleanAnswer(h http.Header) {
	for name, values := range h {
		switch {
		case name == "Set-Cookie":
			h[name] = confineCookies(slices.DeleteFunc(values, v.isProxyCookie))
		case name == "Clear-Site-Data":
			// Those of cookies clear the whole domain's.
			kinds := strings.Split(strings.ReplaceAll(strings.Join(values, ","), `"*"`, `"cache", "storage"`), ",")
			h[name] = []string{strings.Join(slices.DeleteFunc(kinds, func(kind string) bool {
				return strings.Contains(strings.ToLower(kind), "cookies") || strings.Contains(kind, "*")
			}), ",")}
		// A browser's reports of network errors have whole addresses.
		case name == "Nel" || name == "Alt-Svc" || strings.HasPrefix(name, "Hutch-"):
			delete(h, name)
		case name == "Location":
			values[0] = v.publicLocation(values[0])
		}
	}
}

// confineCookies drops those that would pass for Hutch's, and makes the others their host's alone.
func confineCookies(lines []string) (kept []string) {
	for _, line := range lines {
		if parts := strings.Split(line, ";"); !isOwnCookie(parts[0]) {
			attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
				name, _, _ := strings.Cut(attribute, "=")
				return strings.EqualFold(strings.TrimSpace(name), "domain")
			})
			kept = append(kept, strings.Join(parts[:1+len(attributes)], ";"))
		}
	}
	return kept
}

var loopbackAddress = regexp.MustCompile(`^(?i:(?:https?:)?//(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])):([0-9]+)([/?#].*)?$`)

// publicLocation mends a redirect to a name that the app has for itself.
func (v *visit) publicLocation(location string) string {
	if parts := loopbackAddress.FindStringSubmatch(location); parts != nil && "localhost:"+parts[1] == v.route.Local {
		return v.route.Origin + parts[2]
	}
	return location
}
