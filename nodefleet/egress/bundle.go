package egress

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/secret"
	"hutch.dev/hutch/nodefleet/egress/scrub"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// bundle is what a sandbox's egress is decided by. It never changes: a new one takes its place.
type bundle struct {
	version int64
	partial bool
	policy  netpolicy.Policy
	grants  []netip.Prefix
	loans   []*loan
	// former are brokered values that have been replaced. A host may still echo them.
	former     []*loan
	injections []*injection
	issuer     *issuer
	governance
}

const maxFormer = 64

// loan is a secret that the sandbox has.
type loan struct {
	name, placeholder string
	value             secret.String
	delivered         bool
	// injected means that it has no variable and no placeholder.
	injected       bool
	hosts          []netpolicy.Entry
	headers, query []string
	needles        func() scrub.Needles
}

func parseBundle(message *nodev1.Bundle) (_ *bundle, err error) {
	b := &bundle{version: message.Version, partial: message.Partial}
	for _, layer := range message.Layers {
		rules := layer.GetRules()
		compiled, err := netpolicy.Compile(layer.Owner, netpolicy.Rules{
			Mode: rules.GetMode(), Allow: rules.GetAllow(), Deny: rules.GetDeny(), HTTP: rules.GetHttp(), Note: layer.Note,
		})
		if err != nil {
			return nil, err
		}
		b.policy = append(b.policy, compiled)
	}
	for _, text := range message.Grants {
		grant, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, err
		}
		b.grants = append(b.grants, grant)
	}
	for _, m := range message.Loans {
		value := secret.New(m.Value)
		l := &loan{
			name: m.Name, placeholder: m.Placeholder, value: value, delivered: m.Delivered, injected: m.Injected, headers: m.Headers, query: m.Query,
			needles: sync.OnceValue(func() scrub.Needles {
				// Only an injected one can be this short. Ordinary text would be scrubbed along with it.
				if len(value.Reveal()) < limits.MinBrokered {
					return nil
				}
				return scrub.Forms(value.Reveal())
			}),
		}
		if _, l.hosts, err = netpolicy.ParseHosts(m.Hosts); err != nil {
			return nil, err
		} else if l.placeholder == "" && !l.injected {
			return nil, fmt.Errorf("the secret %s has no placeholder", l.name)
		}
		b.loans = append(b.loans, l)
	}
	for _, m := range message.Injections {
		in, err := parseInjection(m, b.loans)
		if err != nil {
			return nil, err
		}
		b.injections = append(b.injections, in)
	}
	if b.governance, err = parseGovernance(message); err != nil {
		return nil, err
	}
	if message.Issuer != nil {
		b.issuer, err = parseIssuer(message.Issuer)
	}
	return b, err
}

// succeed notes the values of old that b no longer has.
func (b *bundle) succeed(old *bundle) {
	for _, l := range slices.Concat(old.loans, old.former) {
		if !l.delivered && l.value.Reveal() != "" && len(b.former) < maxFormer && !slices.ContainsFunc(b.loans, l.sameValue) {
			b.former = append(b.former, l)
		}
	}
}

func (l *loan) sameValue(other *loan) bool { return l.value.Reveal() == other.value.Reveal() }

// isFor reports whether the value is put in requests to t.
func (l *loan) isFor(t netpolicy.Target) bool {
	return !l.delivered && l.value.Reveal() != "" && slices.ContainsFunc(l.hosts, func(host netpolicy.Entry) bool { return host.Allows(t) })
}

func (b *bundle) lendsTo(t netpolicy.Target) bool {
	return slices.ContainsFunc(b.loans, func(l *loan) bool { return l.isFor(t) }) || len(b.injectionsFor(t)) > 0
}

// needlesFor returns what to scrub from t's responses.
func (b *bundle) needlesFor(t netpolicy.Target) (needles scrub.Needles) {
	for _, l := range slices.Concat(b.loans, b.former) {
		if l.isFor(t) {
			needles = append(needles, l.needles()...)
		}
	}
	return needles
}

// redact keeps a delivered value, which the sandbox can put anywhere, out of a record.
func (b *bundle) redact(text string) string {
	for _, l := range b.loans {
		if l.delivered && len(l.value.Reveal()) >= limits.MinBrokered {
			if text = l.needles().Text(text); l.needles().InName(text) {
				return "[secret]"
			}
		}
	}
	return text
}
