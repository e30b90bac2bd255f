package controlplane

import (
	"maps"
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

// pushing returns what a node would see of the same push. The output has been checked.
func pushing(o *hutchv1.GitOutput, branch string) []policy.Action {
	address, _ := url.Parse(o.Remote)
	target, path := targetOf(address), strings.TrimSuffix(cleanPath("/"+address.Path), "/")
	all := []policy.Action{
		{Name: policy.GitPush, Attributes: details{"host": target.Host(), "repository": policy.Repository(path), "refs": []policy.Ref{{Name: "refs/heads/" + branch}}}},
		{Name: policy.EgressConnect, Attributes: details{"host": target.Host(), "port": target.Port, "protocol": "tcp"}},
		{Name: policy.EgressHTTP, Attributes: details{
			"host": target.Host(), "port": target.Port, "method": "POST", "path": path + "/git-receive-pack", "tls": address.Scheme == "https", "secrets": distinct(o.Secret),
		}},
	}
	return append(all, using(address.Host, distinct(o.Secret)...)...)
}

// judged returns an action's attributes as a policy has them: with the text that no record gets, and a template by its name alone.
func judged(a policy.Action) policy.Action {
	text, hidden := a.Attributes["command"].(unrecorded)
	template, _ := a.Attributes["template"].(string)
	if end := strings.IndexAny(template, ":@"); hidden || end >= 0 {
		if a.Attributes = maps.Clone(a.Attributes); hidden {
			a.Attributes["command"] = string(text)
		} else {
			a.Attributes["template"] = template[:end]
		}
	}
	return a
}
