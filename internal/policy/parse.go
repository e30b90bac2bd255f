package policy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/nearest"
	"hutch.dev/hutch/internal/netpolicy"
)

type host = netpolicy.Entry

type rule struct {
	name, reason   string
	line, position int
	// patterns are as they were written, and actions what they match.
	patterns, actions []string
	hosts             []host
	when              *condition
	tier              Tier
	approval          approval
	rate              *rate
}

type approval struct {
	expires  time.Duration
	notOwner bool
}

type rate struct {
	max    int
	window time.Duration
	per    string
	then   Tier
}

func (r *rate) String() string {
	return fmt.Sprintf("More than %d in %s for this %s. ", r.max, short(r.window), r.per)
}

// short writes 1h0m0s as 1h.
func short(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// strictest is the highest tier that the rule can give.
func (r *rule) strictest() Tier {
	if r.rate != nil {
		return r.rate.then
	}
	return r.tier
}

// names reports whether the rule has an action by its name or its category.
func (r *rule) names(action string) bool {
	return slices.Contains(r.patterns, action) || slices.Contains(r.patterns, category(action)+".*")
}

func (r *rule) opens() bool { return slices.Contains(r.patterns, EgressHTTP) || r.names(GitPush) }

func category(action string) string {
	name, _, _ := strings.Cut(action, ".")
	return name
}

// patterns has the actions that each valid one matches.
var patterns = func() map[string][]string {
	all := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(Catalogue)) {
		for _, pattern := range []string{name, category(name) + ".*", "*"} {
			all[pattern] = append(all[pattern], name)
		}
	}
	return all
}()

type parser struct {
	reader
	// steps counts those of every regular expression.
	steps int
	lines [][]rune
}

// lineBreak is what YAML counts lines by.
var lineBreak = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)

// Parse checks and compiles a document. Its error is a fault.PolicyInvalid or a fault.LimitExceeded that names the line.
func Parse(source string) (*Policy, error) {
	source, root, err := decode(source)
	if err != nil {
		return nil, err
	}
	var r parser
	for _, line := range lineBreak.Split(source, -1) {
		r.lines = append(r.lines, []rune(line))
	}
	top := r.fields(root, "a policy", "version", "default", "approval", "rules")
	if top["version"] == nil {
		r.fail(root, "the policy has no version; start it with version: 1")
	} else if version := r.text(top["version"], "version"); version != "1" && version != "1.0" {
		r.fail(top["version"], "this Hutch reads version 1, not %.20q", version)
	}
	p := &Policy{fallback: &rule{name: "default", reason: "No rule of this level matches, so its default holds.", position: limits.PolicyRules}}
	p.fallback.approval = r.approval(top["approval"], approval{expires: limits.DefaultApprovalSeconds * time.Second})
	if top["default"] != nil {
		p.fallback.tier = r.tier(top["default"], "default")
	}
	nodes, lines := r.list(top["rules"]), map[string]int{}
	if len(nodes) > limits.PolicyRules {
		r.refuse(fault.LimitExceeded, nodes[limits.PolicyRules], "there are %d rules; the limit is %d", len(nodes), limits.PolicyRules)
	}
	for i := 0; i < len(nodes) && r.err == nil; i++ {
		next := r.rule(nodes[i], p.fallback.approval)
		if first := lines[strings.ToLower(next.name)]; first != 0 {
			r.fail(nodes[i], "the rule on line %d is named %q too", first, next.name)
		}
		next.position, lines[strings.ToLower(next.name)], p.rules = i, next.line, append(p.rules, next)
	}
	if r.err != nil {
		return nil, r.err
	}
	p.finish(source)
	return p, nil
}

func (r *parser) rule(n *yaml.Node, inherited approval) *rule {
	f := r.fields(n, "a rule", "name", "action", "hosts", "when", "tier", "reason", "rate", "approval")
	out := &rule{line: n.Line, name: r.text(f["name"], "name"), reason: strings.Join(strings.Fields(r.text(f["reason"], "reason")), " ")}
	switch {
	case out.name == "":
		r.fail(n, "the rule has no name")
	case len(out.name) > limits.RuleName:
		r.refuse(fault.LimitExceeded, f["name"], "a name is at most %d bytes long", limits.RuleName)
	case len(out.reason) > limits.RuleReason:
		r.refuse(fault.LimitExceeded, f["reason"], "a reason is at most %d bytes long", limits.RuleReason)
	case strings.ContainsFunc(out.name+out.reason, unicode.IsControl):
		r.fail(n, "a name or a reason has a control character")
	case strings.EqualFold(out.name, "default"):
		r.fail(f["name"], "decisions use the name default for the level's default; choose another")
	}
	for _, item := range r.list(f["action"]) {
		out.patterns = including(out.patterns, r.pattern(item))
	}
	for _, pattern := range out.patterns {
		out.actions = append(out.actions, patterns[pattern]...)
	}
	if out.actions = slices.Compact(slices.Sorted(slices.Values(out.actions))); len(out.actions) == 0 {
		r.fail(n, "the rule has no action")
	}
	if f["tier"] != nil {
		out.tier = r.tier(f["tier"], "tier")
	} else if f["rate"] == nil {
		r.fail(n, "the rule has no tier; give it one of %s", strings.Join(Tiers, ", "))
	}
	out.rate, out.approval = r.rate(f["rate"], out.tier), r.approval(f["approval"], inherited)
	if f["approval"] != nil && out.tier != ApprovalRequired && out.strictest() != ApprovalRequired {
		r.fail(f["approval"], "the rule never asks for an approval; make its tier approval_required, or leave this out")
	}
	if r.hosts(out, n, f["hosts"]); f["when"] != nil {
		r.condition(out, f["when"])
	}
	return out
}

func (r *parser) pattern(n *yaml.Node) string {
	pattern := r.word(n, "an action")
	if slices.Contains(Ungoverned, pattern) || slices.Contains(Ungoverned, category(pattern)) {
		r.fail(n, "no policy governs %.60s: it is among the ways in which people see and mend one", pattern)
	} else if patterns[pattern] == nil && r.err == nil {
		r.fail(n, "there is no action %.60q%s", pattern, nearest.Suggestion(pattern, slices.Sorted(maps.Keys(patterns))))
	}
	return pattern
}

func (r *parser) hosts(out *rule, whole, n *yaml.Node) {
	for _, item := range r.list(n) {
		hosts, err := netpolicy.ParseBareHosts(r.text(item, "a host"))
		if err != nil {
			r.fail(item, "%v", err)
			return
		} else if hosts[0].Domain() == "" && (out.opens() || !slices.Contains(out.actions, EgressConnect)) {
			r.fail(item, "requests are read only for a name, not for the address %s; govern that with egress.connect", hosts[0])
		}
		out.hosts = append(out.hosts, hosts...)
	}
	if out.opens() && len(out.hosts) == 0 {
		r.fail(whole, "a rule on egress.http or git.push needs hosts, as only the TLS of named hosts is opened")
	} else if n != nil && len(out.hosts) == 0 {
		r.fail(n, "hosts is empty; name some, or leave it out")
	}
	for _, action := range out.actions {
		if _, has := Catalogue[action].Attributes["host"]; !has && n != nil {
			r.fail(n, "%s has no host, so a rule on it can't have hosts", action)
		}
	}
}

func (r *parser) condition(out *rule, n *yaml.Node) {
	source := r.text(n, "when")
	if source == "" {
		r.fail(n, "when is empty; write a condition, or leave it out")
	} else if len(source) > limits.Condition {
		r.refuse(fault.LimitExceeded, n, "the condition is %d bytes long; the limit is %d", len(source), limits.Condition)
	} else if r.lostNegation(n) {
		r.fail(n, "put quotes around a value that starts with !")
	}
	if r.err != nil {
		return
	}
	shared := maps.Clone(Catalogue[out.actions[0]].Attributes)
	for _, action := range out.actions {
		maps.DeleteFunc(shared, func(name string, kind Type) bool {
			other, has := Catalogue[action].Attributes[name]
			return !has || other != kind
		})
	}
	var err error
	if out.when, err = compile(source, shared, len(out.actions) > 1); err != nil {
		r.fail(n, "the condition of %s is invalid: %v", out.name, err)
		return
	}
	for _, steps := range out.when.steps {
		if r.steps += steps; r.steps > limits.PolicyPatternSteps {
			r.refuse(fault.LimitExceeded, n, "the policy's patterns have more than %d steps together", limits.PolicyPatternSteps)
		}
	}
}

// lostNegation finds "when: ! x", which YAML reads as x without a trace.
func (r *parser) lostNegation(n *yaml.Node) bool {
	if n.Alias != nil {
		n = n.Alias
	}
	if n.Line > len(r.lines) || n.Column > len(r.lines[n.Line-1]) {
		return false
	}
	rest := r.lines[n.Line-1][n.Column-1:]
	if n.Anchor != "" && rest[0] == '&' {
		rest = rest[min(len(rest), len(n.Anchor)+1):]
	}
	i := slices.IndexFunc(rest, func(c rune) bool { return !unicode.IsSpace(c) })
	return i >= 0 && rest[i] == '!'
}

func (r *parser) approval(n *yaml.Node, a approval) approval {
	f := r.fields(n, "approval", "expires", "not_owner")
	if f["expires"] != nil {
		a.expires = r.duration(f["expires"], "expires", limits.MaxApprovalSeconds*time.Second)
	}
	if f["not_owner"] != nil {
		a.notOwner = r.choice(f["not_owner"], "not_owner", "false", "true", "no", "yes")%2 == 1
	}
	return a
}

func (r *parser) rate(n *yaml.Node, tier Tier) *rate {
	f := r.fields(n, "rate", "max", "window", "per", "then")
	if f == nil {
		return nil
	} else if f["max"] == nil || f["window"] == nil || f["then"] == nil {
		r.fail(n, "a rate needs max, window and then, as in {max: 10, window: 1m, then: blocked}")
		return nil
	}
	out := &rate{window: r.duration(f["window"], "window", limits.RateSeconds*time.Second), per: "key", then: r.tier(f["then"], "then")}
	if out.max, _ = strconv.Atoi(r.text(f["max"], "max")); out.max < 1 || out.max > limits.RateMax {
		r.fail(f["max"], "max is a whole number from 1 to %d", limits.RateMax)
	}
	if scopes := []string{"sandbox", "key", "project", "org"}; f["per"] != nil {
		out.per = scopes[r.choice(f["per"], "per", scopes...)]
	}
	if out.then <= tier {
		r.fail(f["then"], "then must be stricter than the rule's tier, %s", tier)
	}
	return out
}
