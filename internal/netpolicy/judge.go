package netpolicy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/limits"
)

// Policy is all the layers that a sandbox is under: its ceilings, and last its own rules. Each must allow.
type Policy []*Layer

// Verdict is a decision, and why it was made.
type Verdict struct {
	Allowed bool
	// Rule is what decided, in words.
	Rule string
	// Remedy says what would allow a denied thing, and WouldAllow is the entry or the HTTP rule to add, if one would do.
	Remedy, WouldAllow string
}

// Denied returns a verdict that no rule can change.
func Denied(rule, remedy string) Verdict { return Verdict{Rule: rule, Remedy: remedy} }

// smtpPorts carry mail between servers, and from clients.
var smtpPorts = []uint16{25, 465, 587}

// Judge decides on a connection, or on a DNS query.
func (p Policy) Judge(t Target) Verdict {
	if slices.Contains(smtpPorts, t.Port) {
		return Denied("SMTP is never allowed", "Send mail through a provider's HTTPS API.")
	}
	if t.UDP && p.HasHTTPRules(t.Name) {
		return Denied("a host with HTTP rules takes only HTTP", "Use HTTP over TCP, or remove the host's HTTP rules.")
	}
	verdict := Denied("the sandbox has no rules", "Try again shortly.")
	for _, l := range p {
		if verdict = l.judge(t); !verdict.Allowed {
			if l.Rules.Note != "" {
				verdict.Rule += " (" + l.Rules.Note + ")"
			}
			break
		}
	}
	return verdict
}

func (l *Layer) judge(t Target) Verdict {
	if l.Rules.Mode == None {
		return Denied(l.says("mode none"), l.remedy("change the mode, and allow %q", suggest(t)))
	}
	if verdict := l.judgeDenials(t); !verdict.Allowed {
		return verdict
	}
	if i := slices.IndexFunc(l.allow, func(r rule) bool { return r.Allows(t) }); i >= 0 {
		return Verdict{Allowed: true, Rule: l.says("allow " + l.allow[i].text)}
	}
	// An open ceiling restricts nothing, while an open sandbox must still name its UDP.
	if l.Rules.Mode == Open && (!t.UDP || l.Owner != Sandbox) {
		return Verdict{Allowed: true, Rule: l.says("mode open")}
	}
	// As an entry, such a name would be a preset, or malformed.
	if t.Name != "" && !strings.Contains(t.Name, ".") {
		return Denied(l.says("not on the allowlist"), "Use the host's whole name.")
	}
	return Verdict{Rule: l.says("not on the allowlist"), WouldAllow: suggest(t), Remedy: l.remedy("allow %q", suggest(t))}
}

func (l *Layer) judgeDenials(t Target) Verdict {
	if i := slices.IndexFunc(l.deny, func(r rule) bool { return r.denies(t) }); i >= 0 {
		return Denied(l.says("deny "+l.deny[i].text), l.remedy("remove the deny entry %q", l.deny[i].text))
	}
	return Verdict{Allowed: true}
}

func (l *Layer) says(what string) string { return l.Owner + ": " + what }

func (l *Layer) remedy(format string, args ...any) string {
	switch narrows := l.Owner == Plan || l.Owner == Cap; {
	case l.Owner == Sandbox:
		return "In the sandbox's network rules, " + fmt.Sprintf(format, args...) + "."
	case narrows && l.Rules.Mode == None:
		return "The " + l.Owner + " allows no egress: have that limit raised."
	case narrows:
		return "The " + l.Owner + " allows only an allowlist: in the sandbox's network rules, " + fmt.Sprintf(format, args...) + "."
	}
	return "In the " + l.Owner + "'s ceiling, an owner or an admin must " + fmt.Sprintf(format, args...) + "."
}

// JudgeDenials decides by deny entries alone. It is for the other face of an allowed target:
// the address that a name has, or the name that a connection to an address asks for.
func (p Policy) JudgeDenials(t Target) Verdict {
	for _, l := range p {
		if verdict := l.judgeDenials(t); !verdict.Allowed {
			return verdict
		}
	}
	return Verdict{Allowed: true}
}

// JudgeAddress is JudgeDenials for an address that t leads to.
func (p Policy) JudgeAddress(t Target, addr netip.Addr) Verdict {
	return p.JudgeDenials(Target{Addr: addr, Port: t.Port, UDP: t.UDP})
}

// Unrestricted reports whether every TCP connection is allowed, so that nothing is gained by posing as another.
func (p Policy) Unrestricted() bool {
	return len(p) > 0 && !slices.ContainsFunc(p, func(l *Layer) bool { return l.Rules.Mode != Open || len(l.deny)+len(l.http) > 0 })
}

// HasHTTPRules reports whether requests to a name are judged. They are on all its ports, whichever a rule names.
func (p Policy) HasHTTPRules(name string) bool {
	return slices.ContainsFunc(p, func(l *Layer) bool { return l.hasHTTPRules(name) })
}

func (l *Layer) hasHTTPRules(name string) bool {
	return slices.ContainsFunc(l.http, func(r httpRule) bool { return r.host.HasHost(Target{Name: name}) })
}

// HTTPDomains returns the domains that have HTTP rules.
func (p Policy) HTTPDomains() (domains []string) {
	for _, l := range p {
		for _, r := range l.http {
			domains = append(domains, r.host.name)
		}
	}
	return domains
}

// JudgeRequest decides on a request over an allowed connection. Each layer with rules for the host must have one for it.
func (p Policy) JudgeRequest(t Target, req Request) Verdict {
	if !p.HasHTTPRules(t.Name) {
		return Verdict{Allowed: true}
	} else if len(req.Path) > limits.JudgedPath || len(req.Methods) > maxMethods {
		return Denied(fmt.Sprintf("its path is over %d bytes, or it names many methods", limits.JudgedPath), "Send a simpler request.")
	}
	strict := NormalPath(req.Path)
	loose, verdict := LoosePath(strict), Verdict{Allowed: true}
	for _, l := range p {
		if !l.hasHTTPRules(t.Name) {
			continue
		}
		for _, method := range req.Methods {
			i := slices.IndexFunc(l.http, func(r httpRule) bool { return r.allows(t, method, strict, loose) })
			if i < 0 {
				return l.lacksHTTPRule(strings.ToUpper(method) + " " + t.Name + strict)
			}
			verdict.Rule = l.says("http " + l.http[i].text)
		}
	}
	return verdict
}

// maxMethods is a request's own, and an override.
const maxMethods = 2

func (l *Layer) lacksHTTPRule(wanted string) Verdict {
	verdict := Denied(l.says("no HTTP rule matches"), l.remedy("add an HTTP rule for it"))
	// The sandbox wrote it, and must not get a wildcard suggested.
	if r, err := parseHTTPRule(wanted); err == nil && r.text == wanted && len(r.methods) == 1 && len(wanted) <= limits.NetworkRule && !strings.Contains(wanted, "*") {
		verdict.WouldAllow, verdict.Remedy = wanted, l.remedy("add the HTTP rule %q", wanted)
	}
	return verdict
}
