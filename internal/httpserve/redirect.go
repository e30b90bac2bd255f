package httpserve

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

var hostLabel = regexp.MustCompile(`^[a-z0-9-]{1,63}$`)

// Redirect sends a request for a name directly under wildcard's, which may be nil, to that name with wildcard's scheme and port.
// Every other goes to home, so a forged Host leads nowhere else.
func Redirect(home, wildcard *url.URL) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		to := url.URL{Scheme: home.Scheme, Host: home.Host, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
		label, domain, _ := strings.Cut(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
		if wildcard != nil && strings.TrimSuffix(domain, ".") == wildcard.Hostname() && hostLabel.MatchString(label) {
			to.Scheme, to.Host = wildcard.Scheme, label+"."+wildcard.Host
		}
		http.Redirect(w, r, to.String(), http.StatusPermanentRedirect)
	})
}
