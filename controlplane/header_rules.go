package controlplane

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/policy"
	"hutch.dev/hutch/internal/secret"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// HeaderRule has the node set a header in HTTPS requests to a host. Of two for the same header, the later holds.
// One without a Name sets nothing, and still keeps a wider host's rules away.
type HeaderRule struct {
	// Host is a name or *.domain, in its one spelling.
	Host string `json:"host"`
	Name string `json:"name,omitempty"`
	// Group is the door's own, to give the rules back as they came.
	Group int `json:"group"`
	// Value may itself be a credential, so it is sealed.
	Value secret.String `json:"-"`
	// Secrets take the place of parts of Value, and are in order.
	Secrets []SecretSpan `json:"secrets,omitempty"`
	// OnRequest means that only a request that has the header with just that Value gets it. From any other it is removed.
	OnRequest bool `json:"on_request,omitempty"`
}

// SecretSpan is the bytes of a value that stand for a secret. It is stored by the secret's own name.
type SecretSpan struct {
	SecretRef
	From int `json:"from"`
	To   int `json:"to"`
}

// judgedHeaders would change what a request means after it has been judged, or aren't passed on.
var judgedHeaders = []string{
	"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Forwarded-Host", "X-Original-Url", "X-Rewrite-Url",
	"Content-Encoding", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate",
}

// checkHeaderRules never quotes a value.
func checkHeaderRules(rules []HeaderRule) error {
	if err := checkRange("the number of headers in network rules", len(rules), 0, limits.HeaderRules); err != nil {
		return err
	}
	uses := map[string]int{}
	for i, r := range rules {
		name := http.CanonicalHeaderKey(r.Name)
		switch uses[r.Host] += len(r.Secrets); {
		case r.Name == "":
		case !httpguts.ValidHeaderFieldName(name) || len(name) > limits.Name:
			return invalid("a rule for %s has a malformed header name", r.Host).Remedy("Use up to %d letters, digits and hyphens, without the value.", limits.Name)
		case slices.Contains(unfitHeaders, name) || slices.Contains(judgedHeaders, name):
			return invalid("a rule can't set the header %s", name).Because("It frames a request, or changes what network rules and policies have judged.")
		case !httpguts.ValidHeaderFieldValue(r.Value.Reveal()):
			return invalid("the header %s for %s has a line break or a control character", name, r.Host)
		case slices.ContainsFunc(rules[:i], func(other HeaderRule) bool { return r.sameHeader(other) && (r.OnRequest || other.OnRequest) }):
			return invalid("the header %s for %s has a randomized placeholder, and so can be named only once", name, r.Host)
		}
		if err := cmp.Or(checkText("the header "+name, r.Value.Reveal(), limits.HeaderRuleValue),
			checkRange("the number of secrets in the headers for "+r.Host, uses[r.Host], 0, limits.HeaderRuleSecrets)); err != nil {
			return err
		}
	}
	return nil
}

func (r HeaderRule) sameHeader(other HeaderRule) bool {
	return r.Host == other.Host && strings.EqualFold(r.Name, other.Name)
}

// borrowForHeaders returns a loan for each secret in the rules, if who may send it there, and one that seals each rule.
func (p *Plane) borrowForHeaders(ctx context.Context, who Actor, sandboxID string, rules []HeaderRule) (loans []loan, err error) {
	if len(rules) == 0 {
		return nil, nil
	}
	var refs []SecretRef
	for _, r := range rules {
		for _, span := range r.Secrets {
			refs = append(refs, span.SecretRef)
		}
	}
	stored, err := findSecrets(ctx, p.queries, who, refs...)
	if err != nil {
		return nil, err
	}
	keys, err := p.vault.Org(ctx, who.orgID)
	if err != nil {
		return nil, err
	}
	var sealed []loan
	for i, r := range rules {
		r.Secrets = slices.Clone(r.Secrets)
		for j, span := range r.Secrets {
			row, err := r.secret(who, span.SecretRef, stored)
			if err != nil {
				return nil, err
			}
			r.Secrets[j].SecretRef = SecretRef{Name: row.Name}
			if k := slices.IndexFunc(loans, func(l loan) bool { return l.Name == row.Name }); k < 0 {
				loans = append(loans, loan{Name: row.Name, SecretID: row.ID, By: who.id, Injected: true})
			} else if loans[k].SecretID != row.ID {
				return nil, invalid("the rules have both the project's secret %s and the org's", row.Name)
			}
		}
		l := loan{Name: fmt.Sprint("header ", i), By: who.id, Header: &r, Inline: &secretPolicy{Mode: brokered}}
		l.Sealed = keys.Seal(inlineLabel(sandboxID, l.Name), r.Value)
		sealed = append(sealed, l)
	}
	return append(loans, sealed...), checkRange("the number of secrets in network rules", len(loans), 0, limits.LentSecrets)
}

// secret finds one that the rule names, and refuses to take it beyond its policy.
func (r HeaderRule) secret(who Actor, ref SecretRef, stored []db.Secret) (db.Secret, error) {
	row, found := ref.among(stored)
	if extras, _ := secretExtrasOf(row); !found {
		return row, invalid("the header %s for %s names %s, and there is none", r.Name, r.Host, ref).Remedy("Create the secret first.")
	} else if extras.Alias != ref.Alias {
		return row, invalid("the secret %s has a randomized placeholder, and resolves only through that", row.Name).Remedy("Use the placeholder from the secret's info.")
	}
	terms, err := policyOf(row)
	if err = cmp.Or(err, checkUser(who, row), checkConnected(row)); err != nil {
		return row, err
	}
	const remedy = "Change the rule, or have an owner or an admin change the secret's policy."
	host, _ := netpolicy.ParseEntry(r.Host)
	if _, hosts, _ := netpolicy.ParseHosts(terms.Hosts); len(hosts) > 0 && !host.Among(hosts) {
		return row, fault.New(fault.SecretForbidden, "the secret %s can't be sent to %s", row.Name, r.Host).
			Because("Its hosts are %s.", strings.Join(terms.Hosts, ", ")).Remedy(remedy)
	} else if len(terms.Headers) > 0 && !slices.Contains(terms.Headers, http.CanonicalHeaderKey(r.Name)) {
		return row, fault.New(fault.SecretForbidden, "the secret %s can't be sent in the header %s", row.Name, r.Name).
			Because("Its headers are %s.", strings.Join(terms.Headers, ", ")).Remedy(remedy)
	}
	return row, nil
}

func (l loan) ofHeaderRules() bool { return l.Injected || l.Header != nil }

var credentialHeader = regexp.MustCompile(`(?i)auth|token|key|secret|cookie|password|credential|signature`)

// masked returns what of an opened loan is kept out of records. Of a header, that is only a credential, with its scheme and without.
func (l loan) masked() []secret.String {
	if l.Header == nil {
		return []secret.String{l.value}
	} else if !credentialHeader.MatchString(l.Header.Name) || len(l.Header.Secrets) > 0 {
		return nil
	}
	_, token, _ := strings.Cut(l.value.Reveal(), " ")
	return []secret.String{l.value, secret.New(token)}
}

// describeHeaders puts the rules among the loans in an action, without their values.
// A digest binds an approval to those that were asked for. It is the credential's own, so that no other can test a guess by it.
func (p *Plane) describeHeaders(a *action, who Actor, loans []loan, asked []HeaderRule) {
	var headers []details
	for _, l := range loans {
		if l.Header != nil {
			headers = append(headers, details{"host": l.Header.Host, "name": l.Header.Name, "secrets": l.Header.secretNames()})
		}
	}
	if headers != nil {
		a.inputs["headers"] = headers
	}
	if len(asked) > 0 {
		a.inputs["headers_digest"] = hex.EncodeToString(p.config.Keys.Steady().Digest("header rules", append([]byte(who.id), headerBytes(asked)...))[1:17])
	}
}

func (r HeaderRule) secretNames() (names []string) {
	for _, span := range r.Secrets {
		names = append(names, span.Name)
	}
	return names
}

func lending(name string) policy.Action {
	return policy.Action{Name: "secret.lend", Attributes: details{"name": name}}
}

// headerBytes tell one request's rules from another's. They have the values, so they are only for a keyed digest.
func headerBytes(rules []HeaderRule) (all []byte) {
	for _, r := range rules {
		all = fmt.Appendf(all, "%q %d %q %q\n", r.Host, r.Group, r.Name, r.Value.Reveal())
	}
	return all
}

// placesOf returns the hosts and the headers that a sandbox's rules send a secret to.
func placesOf(name string, loans []loan) (hosts, headers []string) {
	for _, l := range loans {
		if l.Header != nil && slices.Contains(l.Header.secretNames(), name) {
			hosts, headers = append(hosts, l.Header.Host), append(headers, l.Header.Name)
		}
	}
	return hosts, headers
}

// addInjections gives a bundle the rules among its sandbox's loans, and returns the domains whose TLS they open.
func (b *bundler) addInjections(bundle *nodev1.Bundle, sandboxID string, loans []loan) (domains []string, failure error) {
	for i, l := range loans {
		r := l.Header
		if r == nil || slices.ContainsFunc(loans[i+1:], func(later loan) bool { return later.Header != nil && r.sameHeader(*later.Header) }) {
			continue
		}
		in, err := b.injection(sandboxID, l)
		if bundle.Injections, failure = append(bundle.Injections, in), cmp.Or(failure, err); r.Name != "" {
			domains = append(domains, strings.TrimPrefix(r.Host, "*."))
		}
	}
	return domains, failure
}

// injection returns one even with an error. That names a loan that no sandbox has, so that the header is removed.
func (b *bundler) injection(sandboxID string, l loan) (*nodev1.Injection, error) {
	r := l.Header
	in := &nodev1.Injection{Host: r.Host, Header: r.Name, Texts: []string{"", ""}, Loans: []string{l.Name}}
	keys, err := b.keys()
	if err != nil || l.Sealed == nil {
		return in, err
	}
	opened, err := keys.Open(inlineLabel(sandboxID, l.Name), l.Sealed)
	if err != nil {
		return in, err
	}
	value, from := opened.Reveal(), 0
	in.Texts, in.Loans = nil, r.secretNames()
	for _, span := range r.Secrets {
		in.Texts, from = append(in.Texts, value[from:span.From]), span.To
	}
	if in.Texts = append(in.Texts, value[from:]); r.OnRequest {
		in.OnlyFor = value
	}
	return in, nil
}

// KnownHeaderRule is a rule of a sandbox. It has its Value only for the credential that gave it.
type KnownHeaderRule struct {
	HeaderRule
	Hidden bool
}

// HeaderRulesOf completes an inspection that who has made.
func (p *Plane) HeaderRulesOf(ctx context.Context, who Actor, s *Inspection) (rules []KnownHeaderRule, _ error) {
	var loans []loan
	if err := json.Unmarshal(s.loans, &loans); err != nil {
		return nil, err
	}
	for _, l := range loans {
		if l.Header == nil {
			continue
		}
		r := KnownHeaderRule{*l.Header, l.By != who.id || l.Sealed == nil}
		if !r.Hidden {
			keys, err := p.vault.Org(ctx, who.orgID)
			if err == nil {
				r.Value, err = keys.Open(inlineLabel(s.Id, l.Name), l.Sealed)
			}
			if err != nil {
				return nil, err
			}
		}
		rules = append(rules, r)
	}
	return rules, nil
}
