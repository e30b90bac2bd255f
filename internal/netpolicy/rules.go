package netpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// The modes.
const (
	None      = "none"
	Allowlist = "allowlist"
	Open      = "open"
)

// The owners of layers.
const (
	Org     = "org"
	Project = "project"
	Sandbox = "sandbox"
)

// Rules are one owner's rules, as they are written and stored.
type Rules struct {
	Mode  string   `json:"mode"`
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
	HTTP  []string `json:"http,omitempty"`
	// Note says why rules that nobody asked for are as they are. A denial repeats it, and a change drops it.
	Note string `json:"note,omitempty"`
}

// Layer is rules made ready to judge by.
type Layer struct {
	Owner string
	// Rules are in their one spelling, without repeats.
	Rules       Rules
	allow, deny []rule
	http        []httpRule
}

// rule is an entry, and what was written for it, which may be a preset.
type rule struct {
	Entry
	text string
}

// Compile checks rules. One malformed entry refuses them all.
// Without a mode they are an allowlist, unless they are a ceiling that allows nothing by name.
func Compile(owner string, rules Rules) (*Layer, error) {
	l := &Layer{Owner: owner, Rules: Rules{Mode: strings.ToLower(trim(rules.Mode)), Note: rules.Note}}
	if l.Rules.Mode == "" && owner != Sandbox && len(rules.Allow) == 0 {
		l.Rules.Mode = Open
	}
	if l.Rules.Mode = cmp.Or(l.Rules.Mode, Allowlist); !slices.Contains([]string{None, Allowlist, Open}, l.Rules.Mode) {
		return nil, fault.New(fault.InvalidArgument, "there is no network mode %.30q", rules.Mode).Remedy("Use none, allowlist or open.")
	}
	if n := len(rules.Allow) + len(rules.Deny) + len(rules.HTTP); n > limits.NetworkRules {
		return nil, fault.New(fault.LimitExceeded, "there are %d network rules; the limit is %d", n, limits.NetworkRules)
	}
	if len(rules.HTTP) > limits.HTTPRules {
		return nil, fault.New(fault.LimitExceeded, "there are %d HTTP rules; the limit is %d", len(rules.HTTP), limits.HTTPRules)
	}
	var allowErr, denyErr, httpErr error
	l.Rules.Allow, l.allow, allowErr = parseAll("allow entry", rules.Allow, parseRule)
	l.Rules.Deny, l.deny, denyErr = parseAll("deny entry", rules.Deny, parseRule)
	l.Rules.HTTP, l.http, httpErr = parseAll("HTTP rule", rules.HTTP, func(text string) (string, []httpRule, error) {
		r, err := parseHTTPRule(text)
		return r.text, []httpRule{r}, err
	})
	if err := cmp.Or(allowErr, denyErr, httpErr); err != nil {
		return nil, err
	}
	for _, r := range l.http {
		l.allow = append(l.allow, rule{r.host, r.host.String()})
	}
	return l, nil
}

func parseAll[T any](kind string, texts []string, parse func(string) (string, []T, error)) (spelt []string, all []T, err error) {
	seen := map[string]bool{}
	for _, text := range texts {
		if len(text) > limits.NetworkRule {
			return nil, nil, fault.New(fault.LimitExceeded, "the %s that starts %.40q is %d bytes long; the limit is %d", kind, withoutPassword(text), len(text), limits.NetworkRule).On(kind)
		}
		spelling, parsed, err := parse(text)
		if err != nil {
			return nil, nil, fault.New(fault.InvalidArgument, "the %s %q is malformed: %v", kind, withoutPassword(text), err).
				Because("One malformed entry refuses the whole set, so nothing has changed.").
				Remedy("Correct it. Entries look like example.com, *.example.com:443, 192.0.2.0/24 or pypi.").On(kind)
		}
		if !seen[spelling] {
			seen[spelling], spelt, all = true, append(spelt, spelling), append(all, parsed...)
		}
	}
	return spelt, all, nil
}

// withoutPassword keeps the credentials of a pasted URL out of an error.
func withoutPassword(text string) string {
	start := 0
	if i := strings.Index(text, "://"); i >= 0 {
		start = i + len("://")
	}
	host, _, _ := strings.Cut(text[start:], "/")
	if at := strings.LastIndex(host, "@"); at >= 0 && (start > 0 || strings.Contains(host[:at], ":")) {
		return text[:start] + text[start+at+1:]
	}
	return text
}

func parseRule(text string) (string, []rule, error) {
	name := strings.ToLower(trim(text))
	var all []rule
	for _, host := range presets[name] {
		all = append(all, rule{Entry{name: host}, name})
	}
	if all != nil {
		return name, all, nil
	}
	e, err := ParseEntry(text)
	return e.String(), []rule{{e, e.String()}}, err
}

// ParseHosts reads the hosts of a secret: names or presets, with optional ports.
func ParseHosts(texts []string) (spelt []string, hosts []Entry, err error) {
	return parseAll("host", texts, func(text string) (string, []Entry, error) {
		spelling, rules, err := parseRule(text)
		if err == nil && (rules[0].name == "" || rules[0].udp) {
			err = errors.New("a secret goes only to names, over TLS")
		}
		return spelling, entries(rules), err
	})
}

func entries(rules []rule) []Entry {
	all := make([]Entry, len(rules))
	for i, r := range rules {
		all[i] = r.Entry
	}
	return all
}

// Change returns l with some rules added and others removed. To remove one that isn't there is an error,
// as whoever asks believes that it narrows something.
func (l *Layer) Change(add, remove Rules) (*Layer, error) {
	gone, err := Compile(l.Owner, remove)
	if err != nil {
		return nil, err
	}
	change := func(kind string, have, more, fewer []string) []string {
		for _, text := range fewer {
			if !slices.Contains(have, text) {
				err = fault.New(fault.InvalidArgument, "there is no %s %q to remove", kind, text).
					Because("The %s has: %s.", l.Owner, cmp.Or(strings.Join(have, ", "), "none")).Remedy("Remove one of those, or add a deny entry.")
			}
		}
		return append(slices.DeleteFunc(slices.Clone(have), func(text string) bool { return slices.Contains(fewer, text) }), more...)
	}
	next := Rules{
		Mode:  cmp.Or(add.Mode, l.Rules.Mode),
		Allow: change("allow entry", l.Rules.Allow, add.Allow, gone.Rules.Allow),
		Deny:  change("deny entry", l.Rules.Deny, add.Deny, gone.Rules.Deny),
		HTTP:  change("HTTP rule", l.Rules.HTTP, add.HTTP, gone.Rules.HTTP),
	}
	if err != nil {
		return nil, err
	}
	return Compile(l.Owner, next)
}

// ParseBareHosts reads a name, a range of addresses or a preset, which has no ports.
func ParseBareHosts(text string) ([]Entry, error) {
	_, rules, err := parseRule(text)
	switch {
	case trim(text) == "*":
		err = errors.New("name each host, or write *.example.com")
	case err == nil && (rules[0].udp || len(rules[0].ports) > 0):
		err = errors.New("write the host alone, and ask about its port and protocol in when")
	}
	if err != nil {
		return nil, fmt.Errorf("the host %.300q is malformed: %w", withoutPassword(text), err)
	}
	return entries(rules), nil
}

// Reachable returns what the allow entries and the HTTP rules name, a preset as its hosts, less all that a deny entry has whole.
func (l *Layer) Reachable() (texts []string) {
	for _, r := range l.allow {
		denied := slices.ContainsFunc(l.deny, func(d rule) bool { return (r.udp || !d.udp) && d.coversHost(r.Entry) && d.ports.cover(r.ports) })
		if text := r.String(); !denied && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return texts
}
