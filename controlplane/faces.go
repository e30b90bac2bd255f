package controlplane

import (
	"cmp"
	"net/url"
	"strings"

	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/policy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// What an action does besides what its name says, so that it is no way round a rule on that.

// unrecorded is an input that a policy sees, and no record has.
type unrecorded string

func typing(input []byte) policy.Action {
	return policy.Action{Name: "process.stdin", Attributes: details{"bytes": len(input), "command": unrecorded(input)}}
}

func lending(loans ...*hutchv1.SecretLoan) (all []policy.Action) {
	for _, l := range loans {
		all = append(all, policy.Action{Name: "secret.lend", Attributes: details{"name": l.GetName()}})
	}
	return all
}

func using(host string, secrets ...string) (all []policy.Action) {
	if address, err := url.Parse("//" + host); err == nil {
		host = targetOf(address).Host()
	}
	for _, name := range secrets {
		all = append(all, policy.Action{Name: policy.SecretUse, Attributes: details{"name": name, "host": host}})
	}
	return all
}

// opening returns the mode and the entries that rules ask for, as they will be stored. A later mode replaces an earlier one.
func opening(all ...*hutchv1.NetworkRules) (mode string, allow []string) {
	for _, rules := range all {
		if l, err := compileRules(netpolicy.Sandbox, rules); l != nil && err == nil {
			if allow = append(allow, l.Rules.Allow...); strings.TrimSpace(rules.Mode) != "" {
				mode = l.Rules.Mode
			}
		}
	}
	return mode, allow
}

func widening(rules *hutchv1.NetworkRules) []policy.Action {
	mode, allow := opening(rules)
	if mode != netpolicy.Open && len(allow) == 0 {
		return nil
	}
	return []policy.Action{{Name: "network.update", Attributes: details{"mode": mode, "allow": allow}}}
}

// pushing is for an output that has been checked.
func pushing(o *hutchv1.GitOutput, branch string) []policy.Action {
	address, _ := url.Parse(o.Remote)
	push := policy.Action{Name: policy.GitPush, Attributes: details{
		"host":       targetOf(address).Host(),
		"repository": strings.TrimSuffix(strings.Trim(cleanPath(cmp.Or(address.Path, "/")), "/"), ".git"),
		"refs":       []map[string]any{{"name": "refs/heads/" + branch}},
	}}
	if o.Secret == "" {
		return []policy.Action{push}
	}
	return append([]policy.Action{push}, using(address.Host, o.Secret)...)
}
