package egress

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/nodefleet/egress/scrub"
)

// maxUses bounds what one request can grow by.
const maxUses = 16

// lending is what became of the placeholders in one request.
type lending struct {
	target   netpolicy.Target
	verified bool

	used     []string
	withheld []withholding
	injected bool
	// needles are values as they were sent, where that is in a form of their own.
	needles scrub.Needles
}

// names returns those of the secrets that are used, each once.
func (n *lending) names() []string { return slices.Compact(slices.Sorted(slices.Values(n.used))) }

// withholding has no name if it is of a header without secrets.
type withholding struct {
	name string
	why  netpolicy.Verdict
}

// lend puts values in place of placeholders, where their policies allow, and then sets headers. Verified means that r will go over verified TLS.
func lend(b *bundle, target netpolicy.Target, verified bool, r *http.Request) *lending {
	n := &lending{target: target, verified: verified}
	for _, l := range b.loans {
		if l.delivered || l.injected {
			continue
		}
		if strings.Contains(r.URL.Path, l.placeholder) {
			n.permits(l, false, "a path")
		}
		for name, values := range r.Header {
			listed := slices.ContainsFunc(l.headers, func(header string) bool { return strings.EqualFold(header, name) })
			for i, value := range values {
				values[i] = n.inHeader(l, name, value, listed)
			}
		}
		r.URL.RawQuery = n.inQuery(l, r.URL.RawQuery)
	}
	for _, in := range b.injectionsFor(target) {
		n.inject(in, r.Header)
	}
	return n
}

func (n *lending) inHeader(l *loan, name, value string, listed bool) string {
	scheme, encoded, _ := strings.Cut(value, " ")
	if strings.EqualFold(scheme, "Basic") {
		decoded, err := base64.RawStdEncoding.DecodeString(strings.Trim(encoded, " ="))
		if err == nil && strings.Contains(string(decoded), l.placeholder) && n.permits(l, listed, "the header "+name) {
			encoded = base64.StdEncoding.EncodeToString([]byte(strings.Replace(string(decoded), l.placeholder, l.value.Reveal(), 1)))
			n.needles = append(n.needles, scrub.Forms(strings.TrimRight(encoded, "="))...)
			return scheme + " " + encoded
		}
	}
	if strings.Contains(value, l.placeholder) && n.permits(l, listed, "the header "+name) {
		return strings.Replace(value, l.placeholder, l.value.Reveal(), 1)
	}
	return value
}

// inQuery leaves the rest of the query as it was written.
func (n *lending) inQuery(l *loan, query string) string {
	if !strings.Contains(query, l.placeholder) {
		return query
	}
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		// All of the value, as some servers take a semicolon to start another parameter.
		listed := value == l.placeholder && slices.Contains(l.query, name)
		if strings.Contains(pair, l.placeholder) && n.permits(l, listed, "the query parameter "+name) {
			pairs[i] = name + "=" + url.QueryEscape(l.value.Reveal())
		}
	}
	return strings.Join(pairs, "&")
}

// permits notes that a placeholder was found in a place, and reports whether to replace it.
func (n *lending) permits(l *loan, listed bool, place string) bool {
	var why, remedy string
	switch {
	case l.value.Reveal() == "":
		why, remedy = "it has been revoked", "Lend it again, or have an owner or an admin restore it."
	case !l.isFor(n.target):
		why, remedy = "this is not one of its hosts", "Send it only to its hosts, or have this one added to them."
	case !n.verified:
		why, remedy = "the connection is not TLS", "Use https."
	case !listed:
		why, remedy = fmt.Sprintf("its policy doesn't name %.100s", place), "Send it where its policy says, or have that changed."
	case len(n.used) >= maxUses:
		why, remedy = fmt.Sprintf("a request can use secrets %d times", maxUses), "Send it once."
	default:
		n.used = append(n.used, l.name)
		return true
	}
	n.withhold(l, why, remedy)
	return false
}

func (n *lending) withhold(l *loan, why, remedy string) {
	if !slices.ContainsFunc(n.withheld, func(w withholding) bool { return w.name == l.name }) {
		n.withheld = append(n.withheld, withholding{l.name, netpolicy.Denied("the secret "+l.name+" was withheld: "+why, remedy)})
	}
}
