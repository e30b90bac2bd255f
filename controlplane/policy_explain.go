package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// draft is a policy that stands in for the one at its place. Its zero value changes nothing.
type draft struct {
	place
	// policy is nil for a draft without a source, which stands for none.
	policy *policy.Policy
}

func (p *Plane) parseDraft(ctx context.Context, who Actor, m *hutchv1.Draft) (d draft, err error) {
	if m == nil {
		return d, nil
	} else if d.place, err = p.findPlace(ctx, who, m.Level, m.KeyId); err == nil && m.Source != "" {
		d.policy, err = p.parse(ctx, who, m.Source)
	}
	return d, err
}

// stackWith is stack with a draft, which has the version that it would get.
func (p *Plane) stackWith(ctx context.Context, org *orgPolicy, places []place, d draft) (stack policy.Stack, err error) {
	for _, at := range places {
		if at != d.place {
			own, err := p.stack(ctx, org, []place{at})
			if stack = append(stack, own...); err != nil {
				return nil, err
			}
		} else if d.policy != nil {
			stack = append(stack, policy.Layer{Level: at.Level, Subject: at.Subject, Version: org.inForce[at] + 1, Policy: d.policy})
		}
	}
	return stack, nil
}

func rulingMessage(r policy.Ruling) *hutchv1.Ruling {
	return &hutchv1.Ruling{Tier: r.Tier.String(), Rule: r.Rule, Reason: r.Reason, Action: r.Action}
}

// ExplainPolicy says what would be decided on an action, and by which rules.
func (p *Plane) ExplainPolicy(ctx context.Context, who Actor, req *hutchv1.ExplainPolicyRequest) (*hutchv1.ExplainPolicyResponse, error) {
	asked, invalidAction := parseAction(req.Action, req.Attributes.AsMap())
	res := &hutchv1.ExplainPolicyResponse{}
	return answer(res, p.perform(ctx, who, action{
		name: "policy.explain", needs: PolicyRead, inputs: details{"action": asked.Name}, invalid: invalidAction,
		act: func(ctx context.Context, _ details) error {
			d, err := p.parseDraft(ctx, who, req.Draft)
			if err != nil {
				return err
			}
			sandbox, err := p.facts(ctx, who.orgID, who.project, req.SandboxId)
			if err != nil {
				return err
			}
			key := cmp.Or(strings.TrimSpace(req.KeyId), strings.TrimSpace(req.Draft.GetKeyId()))
			if key != "" {
				if err := p.checkKey(ctx, who, key); err != nil {
					return err
				}
			}
			org, err := p.orgPolicy(ctx, who.orgID, latest)
			if err != nil {
				return err
			}
			stack, err := p.stackWith(ctx, org, placesOver(who.project, append(slices.Clone(sandbox.lineage), keyLink+key)), d)
			c := circumstances(KindKey, key, who.project, sandbox)
			if policy.Catalogue[asked.Name].OnNode {
				c = circumstances(kindSandbox, sandbox.id, who.project, sandbox)
			}
			decision := stack.Decide(c, asked)
			res.Decision, res.Policies = rulingMessage(decision.Ruling), versions(stack)
			for _, r := range stack.Explain(c, asked) {
				res.Rulings = append(res.Rulings, rulingMessage(r))
			}
			for _, rate := range decision.Rates {
				res.OverRates = append(res.OverRates, rulingMessage(rate.Over))
			}
			return err
		},
	}))
}

// parseAction takes each attribute in its own type, or as a command line writes that.
func parseAction(name string, given map[string]any) (policy.Action, error) {
	a := policy.Action{Name: strings.ToLower(strings.TrimSpace(name)), Attributes: given}
	spec, ok := policy.Catalogue[a.Name]
	if !ok {
		return a, invalid("no policy governs an action %.100q", name).Remedy("Use one that docs/policy.md lists.").On("action")
	}
	for name, value := range given {
		kind, ok := spec.Attributes[name]
		if !ok {
			return a, invalid("%s has no attribute %.100q", a.Name, name).On("attributes").
				Remedy("It has: %s.", cmp.Or(strings.Join(slices.Sorted(maps.Keys(spec.Attributes)), ", "), "none"))
		} else if given[name], ok = coerce(kind, value); !ok {
			return a, invalid("%s is not %s", name, map[policy.Type]string{
				policy.Text: "text", policy.Number: "a whole number", policy.Flag: "true or false", policy.Texts: "a list of texts", policy.Refs: "a list of refs",
			}[kind])
		}
	}
	for name, value := range given {
		if text, ok := value.(string); ok {
			given[name] = policy.Spelt(name, text)
		}
	}
	return judged(a), nil
}

func coerce(kind policy.Type, value any) (any, bool) {
	encoded, _ := json.Marshal(value)
	text, isText := value.(string)
	if kind == policy.Text {
		return text, isText && len(text) <= limits.Stdin
	} else if isText {
		encoded = []byte(text)
	}
	if list := kind == policy.Texts || kind == policy.Refs; list && isText && !strings.HasPrefix(text, "[") {
		var items []any
		for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }) {
			if items = append(items, item); kind == policy.Refs {
				items[len(items)-1] = policy.Ref{Name: policy.Spelt(policy.RefName, item)}
			}
		}
		encoded, _ = json.Marshal(items)
	}
	switch kind {
	case policy.Number:
		return decoded[int64](encoded)
	case policy.Flag:
		return decoded[bool](encoded)
	case policy.Texts:
		return decoded[[]string](encoded)
	}
	return decoded[[]policy.Ref](encoded)
}

func decoded[T any](encoded []byte) (value T, ok bool) {
	ok = json.Unmarshal(encoded, &value) == nil
	return value, ok
}
