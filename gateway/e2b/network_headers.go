package e2b

import (
	"maps"
	"slices"
	"strings"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/secret"
)

// hiddenValue is what a header's value looks like to all but the credential that gave it.
const hiddenValue = "[hidden by Hutch]"

// transforms are the rules of each host.
type transforms map[string][]transformRule

type transformRule struct {
	Transform *transform `json:"transform,omitempty"`
}

type transform struct {
	Headers map[string]string `json:"headers,omitempty"`
}

// native numbers a host's rules from 1. A host that has none is there as the group 0.
func (t transforms) native() (all []controlplane.HeaderRule, _ error) {
	seen := map[string]bool{}
	for _, text := range slices.Sorted(maps.Keys(t)) {
		host, ok := parseDomain(text)
		if !ok {
			return nil, invalid("rules has the invalid domain %.100q", text).Remedy("Write it as api.example.com or *.example.com.")
		} else if seen[host] {
			return nil, invalid("rules has the domain %s twice", host)
		}
		if seen[host] = true; len(t[text]) == 0 {
			all = append(all, controlplane.HeaderRule{Host: host})
		}
		for i, rule := range t[text] {
			headers := valueOr(rule.Transform, transform{}).Headers
			if len(headers) == 0 {
				all = append(all, controlplane.HeaderRule{Host: host, Group: i + 1})
			}
			for _, name := range slices.Sorted(maps.Keys(headers)) {
				r := controlplane.HeaderRule{Host: host, Group: i + 1, Name: name}
				if err := readHeader(&r, headers[name]); err != nil {
					return nil, err
				}
				all = append(all, r)
			}
		}
	}
	return all, nil
}

// readHeader gives a rule its value, and finds the placeholders in that. It never quotes it.
func readHeader(r *controlplane.HeaderRule, value string) error {
	value = strings.Trim(value, " \t")
	switch r.Value = secret.New(value); {
	case r.Name == "":
		return invalid("a rule for %s has a header without a name", r.Host)
	case value == hiddenValue:
		return invalid("a header for %s has the value that stands for a hidden one", r.Host).Because("Only the key that set a header can read it back.").Remedy("Give its value.")
	case strings.Contains(value, "${e2b.identity."):
		return unsupported("iam").Because("A header for %s asks for a workload identity token, and Hutch issues none.", r.Host)
	}
	for from := 0; ; {
		before, rest, found := strings.Cut(value[from:], placeholderStart)
		if !found {
			return nil
		}
		name, after, closed := strings.Cut(rest, placeholderEnd)
		if !closed || name == "" || name == randomPrefix {
			return invalid("a header for %s has a malformed placeholder", r.Host).Remedy("Write it as %sNAME%s.", placeholderStart, placeholderEnd)
		}
		span := controlplane.SecretSpan{From: from + len(before), To: len(value) - len(after)}
		if alias, random := strings.CutPrefix(name, randomPrefix); random {
			span.Alias, r.OnRequest = alias, true
		} else {
			span.Name = name
		}
		r.Secrets, from = append(r.Secrets, span), span.To
	}
}

// transformsOf leaves out a header that has a randomized placeholder, as E2B does.
func transformsOf(rules []controlplane.KnownHeaderRule) transforms {
	t := transforms{}
	for _, r := range rules {
		list := append([]transformRule{}, t[r.Host]...)
		if len(list) < r.Group {
			list = append(list, transformRule{})
		}
		if t[r.Host] = list; r.Name == "" {
			continue
		}
		last := &list[len(list)-1]
		if last.Transform == nil {
			last.Transform = &transform{map[string]string{}}
		}
		if r.Hidden && !r.OnRequest {
			last.Transform.Headers[r.Name] = hiddenValue
		} else if !r.OnRequest {
			last.Transform.Headers[r.Name] = r.Value.Reveal()
		}
	}
	return t
}
