package egress

import (
	"crypto/subtle"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/secret"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// injection is a header that is set in requests to a host.
type injection struct {
	host   netpolicy.Entry
	header string
	// The value is the texts, with that of a loan between each two.
	texts []secret.String
	loans []*loan
	// onlyFor, unless it is empty, is what the request must have had in that header.
	onlyFor secret.String
}

// parseInjection takes a loan that is missing for one that has been revoked.
func parseInjection(m *nodev1.Injection, loans []*loan) (in *injection, err error) {
	in = &injection{header: http.CanonicalHeaderKey(m.Header), onlyFor: secret.New(m.OnlyFor)}
	if in.host, err = netpolicy.ParseEntry(m.Host); err != nil {
		return nil, err
	} else if len(m.Texts) != len(m.Loans)+1 {
		return nil, fmt.Errorf("the header %s for %s has %d texts around %d secrets", m.Header, m.Host, len(m.Texts), len(m.Loans))
	}
	for _, text := range m.Texts {
		in.texts = append(in.texts, secret.New(text))
	}
	for _, name := range m.Loans {
		found := &loan{name: name}
		if i := slices.IndexFunc(loans, func(l *loan) bool { return l.injected && l.name == name }); i >= 0 {
			found = loans[i]
		}
		in.loans = append(in.loans, found)
	}
	return in, nil
}

// injectionsFor returns those of the narrowest host that names t: itself, else the longest wildcard.
func (b *bundle) injectionsFor(t netpolicy.Target) (found []*injection) {
	longest := 0
	for _, in := range b.injections {
		if !in.host.HasHost(t) {
			continue
		}
		// A wildcard's domain is shorter than any name that it has.
		if length := len(in.host.Domain()); length > longest {
			longest, found = length, nil
		} else if length < longest {
			continue
		}
		if in.header != "" {
			found = append(found, in)
		}
	}
	return found
}

// inject sets a header, or else removes it: the host must not take the sandbox's own for the rule's.
func (n *lending) inject(in *injection, header http.Header) {
	sent := header[in.header]
	delete(header, in.header)
	if only := in.onlyFor.Reveal(); only != "" && (len(sent) != 1 || subtle.ConstantTimeCompare([]byte(sent[0]), []byte(only)) != 1) {
		return
	} else if len(in.loans) == 0 && !n.verified {
		n.withheld = append(n.withheld, withholding{why: netpolicy.Denied("the header "+in.header+" was withheld: the connection is not TLS", "Use https.")})
		return
	}
	before, value, whole := len(n.used), in.texts[0].Reveal(), true
	for i, l := range in.loans {
		listed := slices.ContainsFunc(l.headers, func(name string) bool { return strings.EqualFold(name, in.header) })
		if whole = n.permits(l, listed, "the header "+in.header) && whole; !httpguts.ValidHeaderFieldValue(l.value.Reveal()) {
			whole = false
			n.withhold(l, "its value has a line break or a control character", "Give it one that a header can carry.")
		}
		value += l.value.Reveal() + in.texts[i+1].Reveal()
	}
	if !whole {
		n.used = n.used[:before]
		return
	}
	header[in.header], n.injected = []string{value}, true
	// A header that Connection names would be dropped on the way.
	for i, names := range header["Connection"] {
		kept := slices.DeleteFunc(strings.Split(names, ","), func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), in.header) })
		header["Connection"][i] = strings.Join(kept, ",")
	}
}
